"""Finds Perth's weights, which ship inside the resemble-perth distribution."""

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import TypeVar

from torch import nn

from vllm_omni_chatterbox.checkpoint.weight_file import read_pickled_tensors
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.s3gen.watermark import Perth, PerthDetector

WEIGHTS = "perth/perth_net/pretrained/implicit/perth_net_250000.pth.tar"

PerthNetwork = TypeVar("PerthNetwork", bound=nn.Module)


def load_watermark() -> Perth:
    return _load(Perth(), "encoder.")


def load_detector() -> PerthDetector:
    return _load(PerthDetector(), "decoder.")


def _load(network: PerthNetwork, prefix: str) -> PerthNetwork:
    try:
        path = Path(str(distribution("resemble-perth").locate_file(WEIGHTS)))
    except PackageNotFoundError as error:
        raise CheckpointError("the watermark needs its weights: pip install resemble-perth==1.0.1") from error
    tensors = read_pickled_tensors(path)["model"]
    state = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    network.load_state_dict(state | dict(network.named_buffers()))
    return network.eval().requires_grad_(False)
