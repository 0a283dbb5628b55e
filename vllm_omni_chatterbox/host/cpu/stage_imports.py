"""What a template process imports for the stages that are forked from it."""

import gc
from importlib import import_module

import setproctitle

setproctitle.getproctitle()  # it finds the title by the environment, which a stage changes before it names itself
for name in (
    "vllm_omni_chatterbox.host.stage_main",
    "vllm_omni.engine.stage_engine_core_proc",
    "vllm_omni_chatterbox.host.cpu.workers",
    "vllm_omni_chatterbox.stages.talker.model",
    "vllm_omni_chatterbox.stages.code2wav.model",
):
    import_module(name)
gc.freeze()  # a stage's collector would write to every object, and so get its own copy of each
