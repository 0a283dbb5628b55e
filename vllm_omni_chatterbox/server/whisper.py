"""The recogniser and the aligner that a server's flags ask for."""

from functools import cache
from typing import Any

from vllm_omni_chatterbox.quality.aligner import load_aligner
from vllm_omni_chatterbox.quality.verifier import load_verifier
from vllm_omni_chatterbox.server.config import ServerConfig


@cache
def verifier_and_aligner(config: ServerConfig) -> tuple[Any, Any]:
    """Either may be None. The command loads them before the engine, so that a GPU's memory plan counts them."""
    return load_verifier(config.recognizer, config.verify_tries), load_aligner(config.word_timestamps, config.aligner)
