"""Loads a Whisper model, for the recogniser and the aligner alike."""

from typing import Any
from weakref import WeakSet

from vllm_omni_chatterbox.errors import CheckpointError

_loaded: WeakSet[Any] = WeakSet()


def load_whisper(name: str, role: str) -> tuple[Any, Any]:
    """Its processor and its network, on the GPU if there is one. `role` names it in an error."""
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        processor = WhisperProcessor.from_pretrained(name)
        network = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise CheckpointError(f"the {role} {name} cannot be loaded ({reason})") from error
    _loaded.add(network)
    return processor, network.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def gpu_bytes() -> int:
    """What the weights of this process's Whisper models take on the first GPU."""
    return sum(weight.nbytes for network in _loaded for weight in network.parameters() if weight.is_cuda)
