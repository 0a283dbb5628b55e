"""Linear layers in int8. A CPU talker waits on memory, and these weights are a quarter of the size.

There is a scale for each output channel and each token, so a request does not depend on its neighbours.
"""

import torch
from torch import nn
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod

from vllm_omni_chatterbox.host.patches import cpu_kernels

ops = cpu_kernels()

PRIMITIVE_CACHE_SIZE = 32
LEAST_SCALE = 1e-12


class Int8Method(UnquantizedLinearMethod):
    """Through oneDNN. On an x86 without VNNI its sums overflow, and it is slower than float32."""

    def process_weights_after_loading(self, layer: LinearBase) -> None:
        dtype = layer.weight.dtype
        quantized, self._scales = take_weight(layer, largest=127)
        self._product = ops.create_onednn_scaled_mm(quantized.T, self._scales, dtype, True, False, PRIMITIVE_CACHE_SIZE)

    def apply(self, layer: LinearBase, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        quantized, scales, _ = ops.onednn_scaled_int8_quant(x.reshape(-1, x.shape[-1]).contiguous(), None, None, True)
        output = x.new_empty(len(quantized), len(self._scales))
        ops.onednn_scaled_mm(self._product, quantized, output, scales, None, None, bias)
        return output.unflatten(0, x.shape[:-1])


def take_weight(layer: LinearBase, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    weight, layer.weight = layer.weight.data, nn.Parameter(torch.empty(0), requires_grad=False)
    scales = (weight.abs().amax(1).float() / largest).clamp(min=LEAST_SCALE)
    return (weight / scales[:, None]).round().to(torch.int8), scales
