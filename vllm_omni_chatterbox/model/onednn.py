"""Matrix products through oneDNN. PyTorch's own go through MKL, which runs at half the speed on AMD."""

from typing import cast

import torch
from torch import nn

TYPICAL_ROWS = 1024


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, TYPICAL_ROWS)
        self._bias = layer.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


def use_onednn(network: nn.Module) -> None:
    """For a float32 network that stays on the CPU."""
    capability = torch.backends.cpu.get_cpu_capability()
    if not torch.backends.mkldnn.is_available() or not capability.startswith("AVX"):
        return
    # By name, so that each layer is freed as its packed copy is made.
    for name in [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]:
        network.set_submodule(name, PackedLinear(cast(nn.Linear, network.get_submodule(name))))
