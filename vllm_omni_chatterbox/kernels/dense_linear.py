"""The flow's linear layers on AVX2, where our tiles are a fifth faster than oneDNN's. With AVX-512 they only tie."""

import torch
from torch import nn

from vllm_omni_chatterbox.checkpoint.memory import return_freed_memory
from vllm_omni_chatterbox.kernels.compiler import shares_threads
from vllm_omni_chatterbox.kernels.linear import Linear, fits
from vllm_omni_chatterbox.model.layers import replace_linear_layers


class TiledLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._product = Linear(layer.weight, layer.bias, 32)
        return_freed_memory()  # of the layer before, since tiles do not come from the heap

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = x.reshape(-1, x.shape[-1]).contiguous()
        return torch.from_numpy(self._product(rows.numpy())).unflatten(0, x.shape[:-1])


def use_in(network: nn.Module) -> None:
    if torch.backends.cpu.get_cpu_capability() == "AVX2" and shares_threads():
        replace_linear_layers(network, lambda layer: TiledLinear(layer) if fits(layer.weight) else layer)
