"""Matrix products through oneDNN. PyTorch's own go through MKL, which runs at half the speed on AMD."""

from pathlib import Path

import torch
from torch import nn

from vllm_omni_chatterbox.model.layers import attend, split_heads

TYPICAL_ROWS = 1024
FRAMES_FASTER_BY_HEAD = range(400, 1200)  # below, the calls cost too much; above, the scores leave the cache


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.data, TYPICAL_ROWS)
        self._bias = layer.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return linear(x, self._weight, self._bias)


def attend_by_head(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int, mask: torch.Tensor | None = None
) -> torch.Tensor:
    if key.shape[1] not in FRAMES_FASTER_BY_HEAD:
        return attend(query, key, value, heads, mask)
    query, key, value = (split_heads(x, heads) for x in (query, key, value))
    query, key, value = (query * query.shape[-1] ** -0.5).contiguous(), key.contiguous(), value.mT.contiguous()
    rows = []
    for row in range(len(query)):
        bias = None if mask is None else mask[row].flatten()
        parts = zip(query[row], key[row], value[row], strict=True)
        rows.append(torch.cat([linear(linear(q, k, bias).softmax(-1), v, None) for q, k, v in parts], dim=-1))
    return torch.stack(rows)


def use_onednn(network: nn.Module) -> None:
    """For a float32 network that stays on the CPU."""
    capability = torch.backends.cpu.get_cpu_capability()
    if not torch.backends.mkldnn.is_available() or not capability.startswith("AVX"):
        return
    is_amd = (cpuinfo := Path("/proc/cpuinfo")).exists() and "AuthenticAMD" in cpuinfo.read_text()
    for parent in list(network.modules()):
        # It gains only by the wide registers that MKL leaves unused. With AVX2 it takes twice as long.
        if is_amd and capability == "AVX512" and getattr(parent, "attend", None) is attend:
            parent.attend = attend_by_head  # type: ignore[assignment]
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Linear):
                parent.register_module(name, PackedLinear(layer))


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
