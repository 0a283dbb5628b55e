"""Chooses how the talker's linear layers run on this CPU."""

import torch
from torch import nn
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod

from vllm_omni_chatterbox.host.cpu.int8 import Int8Method

CACHED_BELOW_BYTES = 64 * 2**20  # a smaller talker does not wait on memory


def speed_up_linear_layers(backbone: nn.Module, *, int8: bool) -> None:
    """Call it before vLLM-Omni's loader processes the weights."""
    layers: list[LinearBase] = [layer for layer in backbone.modules() if isinstance(layer, LinearBase)]
    if method := int8_method() if int8 else _exact_method([layer.weight for layer in layers]):
        for layer in layers:
            layer.quant_method = method()


def int8_method() -> type[UnquantizedLinearMethod]:
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not is_x86 or torch.cpu._is_vnni_supported():
        return Int8Method
    from vllm_omni_chatterbox.host.cpu.int7 import Int7Method

    return Int7Method


def _exact_method(weights: list[torch.Tensor]) -> type[UnquantizedLinearMethod] | None:
    if torch.backends.cpu.get_cpu_capability() != "AVX2" or sum(each.nbytes for each in weights) < CACHED_BELOW_BYTES:
        return None
    from vllm_omni_chatterbox.host.cpu.few_rows import STREAMS, FewRowsMethod, start_threads

    suits = all(weight.dtype == torch.float32 and len(weight) % STREAMS == 0 for weight in weights)
    return FewRowsMethod if suits and start_threads() else None
