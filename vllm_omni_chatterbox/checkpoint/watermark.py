"""Finds Perth's weights, which ship inside the resemble-perth distribution."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.weight_file import read_pickled_tensors
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.watermark import Perth

WEIGHTS = "perth/perth_net/pretrained/implicit/perth_net_250000.pth.tar"
PREFIX = "encoder.layers."


def load_watermark() -> Perth:
    try:
        path = Path(str(distribution("resemble-perth").locate_file(WEIGHTS)))
    except PackageNotFoundError as error:
        raise CheckpointError("the watermark needs its weights: pip install resemble-perth==1.0.1") from error
    tensors = read_pickled_tensors(path)["model"]
    perth = Perth().float()
    state = {name.removeprefix(PREFIX): tensor for name, tensor in tensors.items() if name.startswith(PREFIX)}
    perth.layers.load_state_dict(state)
    return perth.eval().requires_grad_(False)
