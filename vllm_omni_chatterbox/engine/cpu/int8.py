"""Linear layers in int8. A CPU talker waits on memory, and these weights are a quarter of the size."""

import torch
from torch import nn
from vllm import _custom_ops as ops
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod

PRIMITIVE_CACHE_SIZE = 32


class Int8Method(UnquantizedLinearMethod):
    """A scale for each output channel and each token, so a request does not depend on its neighbours."""

    def process_weights_after_loading(self, layer: LinearBase) -> None:
        weight = layer.weight.data
        self._scales = (weight.abs().amax(1).float() / 127).clamp(min=1e-12)
        quantized = (weight / self._scales[:, None]).round().to(torch.int8)
        self._product = ops.create_onednn_scaled_mm(
            quantized.T, self._scales, weight.dtype, True, False, PRIMITIVE_CACHE_SIZE
        )
        layer.weight = nn.Parameter(torch.empty(0), requires_grad=False)

    def apply(self, layer: LinearBase, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        quantized, scales, _ = ops.onednn_scaled_int8_quant(x.reshape(-1, x.shape[-1]).contiguous(), None, None, True)
        output = x.new_empty(len(quantized), len(self._scales))
        ops.onednn_scaled_mm(self._product, quantized, output, scales, None, None, bias)
        return output.unflatten(0, x.shape[:-1])


def quantize(backbone: nn.Module) -> None:
    """Call it before the host's loader processes the weights."""
    layers: list[LinearBase] = [layer for layer in backbone.modules() if isinstance(layer, LinearBase)]
    for layer in layers:
        layer.quant_method = Int8Method()
