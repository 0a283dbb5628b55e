"""Matrix products through oneDNN. PyTorch's own go through MKL, which runs at half the speed on AMD."""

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
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Linear):
                parent.register_module(name, PackedLinear(layer))
