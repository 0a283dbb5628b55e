"""From a setup to a runtime on the engine that suits it."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vllm_omni_chatterbox.engines.omni.flags import flag_names
from vllm_omni_chatterbox.engines.omni.process import set_environment
from vllm_omni_chatterbox.runtime.setup import Setup
from vllm_omni_chatterbox.text.lexicon import Lexicon

if TYPE_CHECKING:
    from vllm_omni_chatterbox.runtime.runtime import Runtime

logger = logging.getLogger(__name__)


def open_runtime(
    setup: Setup, lexicon: Lexicon, *, name: str = "", is_shared: bool = False, engine_flags: Sequence[str] = ()
) -> "Runtime":
    """Downloads and checks the model's files, and starts no engine. `engine_flags` are those of `vllm serve`."""
    spans_machines = "omni-master-address" in flag_names(engine_flags)
    set_environment(verbose=setup.verbose, one_machine=not spans_machines)
    # Late: torch and vLLM read that environment as they are imported.
    from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
    from vllm_omni_chatterbox.engines.omni.launch import Launcher
    from vllm_omni_chatterbox.request.model import Model
    from vllm_omni_chatterbox.runtime.runtime import Runtime

    if setup.model != "demo":  # any other may take long
        logger.info("Loading the model %s", setup.model)
    model = Model(setup.model, setup.variant, setup.base, setup.voices_dir)
    model.lexicon, name = lexicon, name or model.name
    logger.info("%s", model.checkpoint.summary)
    launcher = Launcher(model.folder, setup, engine_flags, served_name=name if is_shared else None)
    return Runtime(model, OmniEngine(model, launcher), name=name, is_shared=is_shared)
