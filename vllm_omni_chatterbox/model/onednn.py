"""Matrix products through oneDNN. PyTorch's own go through MKL, which runs at half the speed on AMD."""

import torch
from torch import nn

from vllm_omni_chatterbox.model.layers import replace_linear_layers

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
    replace_linear_layers(network, PackedLinear)
