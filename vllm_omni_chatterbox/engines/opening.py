"""From a setup to a runtime on the engine that suits it."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from vllm_omni_chatterbox.engines.omni.flags import flag_names
from vllm_omni_chatterbox.engines.omni.process import set_environment
from vllm_omni_chatterbox.engines.threads import set_thread_settings
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.extras import omni_device, require_omni, require_speech
from vllm_omni_chatterbox.runtime.setup import Setup
from vllm_omni_chatterbox.text.lexicon import Lexicon

if TYPE_CHECKING:
    from vllm_omni_chatterbox.runtime.runtime import Runtime

logger = logging.getLogger(__name__)


def open_runtime(
    setup: Setup,
    lexicon: Lexicon,
    *,
    name: str = "",
    is_shared: bool = False,
    is_brief: bool = False,
    engine_flags: Sequence[str] = (),
) -> "Runtime":
    """Downloads and checks the model's files, and starts no engine.

    `is_shared` is for a server, and `is_brief` for work that would not repay vLLM's start on a GPU. `engine_flags` are
    those of `vllm serve`.
    """
    choice = choose_engine(setup, is_shared=is_shared, is_brief=is_brief, engine_flags=engine_flags)
    set_thread_settings()
    if choice != "embedded":
        set_environment(verbose=setup.verbose, one_machine="omni-master-address" not in flag_names(engine_flags))
    # Late: torch and vLLM read that environment as they are imported.
    from vllm_omni_chatterbox.request.model import Model
    from vllm_omni_chatterbox.runtime.runtime import Runtime

    if setup.model != "demo":  # any other may take long
        logger.info("Loading the model %s", setup.model)
    model = Model(setup.model, setup.variant, setup.base, setup.voices_dir)
    model.lexicon, name = lexicon, name or model.name
    logger.info("%s", model.checkpoint.summary)
    if choice != "embedded":
        from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
        from vllm_omni_chatterbox.engines.omni.launch import Launcher

        launcher = Launcher(model.folder, setup, engine_flags, served_name=name if is_shared else None)
        if choice == "omni" or launcher.runs_on_gpu():
            return Runtime(model, OmniEngine(model, launcher), name=name, is_shared=is_shared)
    from vllm_omni_chatterbox.engines.embedded.engine import EmbeddedEngine

    return Runtime(model, EmbeddedEngine(model, setup), name=name, is_shared=is_shared)


def choose_engine(
    setup: Setup, *, is_shared: bool, is_brief: bool, engine_flags: Sequence[str] = ()
) -> Literal["omni", "embedded", "omni if the GPU can run it"]:
    """Refuses what no installed engine can do."""
    flags = [f"--{name}" for name in sorted(flag_names(engine_flags))]
    needs_omni = next(iter(["a stage config"] * (setup.stage_config is not None) + flags), None)
    if needs_omni and setup.engine == "embedded":
        raise InvalidRequest("engine", f"{needs_omni} is for vLLM-Omni, and has no effect on the embedded engine")
    built_for = omni_device()
    suits_device = built_for is not None and setup.device in ("auto", built_for)
    if needs_omni or setup.engine == "omni":
        require_omni(needs_omni or "the engine `omni`")
        if not suits_device:
            problem = f"the installed vLLM runs on {built_for}, and a stage config picks its cards"
            raise InvalidRequest("device", f"{problem}; for {setup.device}, use the embedded engine")
        return "omni"
    require_speech()
    if setup.engine == "embedded" or not suits_device:
        return "embedded"
    return "omni" if is_shared else "omni if the GPU can run it" if built_for == "cuda" and not is_brief else "embedded"
