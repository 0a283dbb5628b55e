"""The `vllm.general_plugins` entry point. It runs in every vLLM process, whatever model that serves."""

import logging

logger = logging.getLogger(__name__)


def register() -> None:
    """Registers names only. The code behind them loads when a Chatterbox model is asked for."""
    try:
        from vllm_omni_chatterbox.engines.omni.plugin.registration import register_names

        register_names()
    except Exception:  # vLLM does not catch it, so it would stop every other model too
        logger.exception("Chatterbox models are not available: their plugin could not be registered")
