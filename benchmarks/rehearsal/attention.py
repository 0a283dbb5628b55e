"""vLLM's FlashAttention backend, with its two kernels in plain torch. Each is one operator, as a graph sees it."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from vllm.platforms import current_platform
from vllm.v1.attention.backends import flash_attn
from vllm.v1.attention.backends.registry import AttentionBackendEnum


def use_flash_attention_backend() -> None:
    current_platform.get_attn_backend_cls = lambda *_, **__: AttentionBackendEnum.FLASH_ATTN.get_path()
    flash_attn.get_flash_attn_version = lambda **_: 2
    flash_attn.reshape_and_cache_flash = lambda *arguments: store(*arguments[:5])
    flash_attn.flash_attn_varlen_func = _varlen


def _varlen(*, q: Tensor, k: Tensor, v: Tensor, out: Tensor, **rest: Any) -> None:
    attend(q, k, v, out, *(rest[name] for name in ("cu_seqlens_q", "seqused_k", "block_table", "softmax_scale")))


@torch.library.custom_op("rehearsal::store", mutates_args=("keys", "values"))
def store(key: Tensor, value: Tensor, keys: Tensor, values: Tensor, slots: Tensor) -> None:
    """A padded row's slot is -1."""
    (rows,) = (slots >= 0).nonzero(as_tuple=True)
    places = slots[rows] // keys.shape[1], slots[rows] % keys.shape[1]
    keys[places], values[places] = key[rows], value[rows]


@torch.library.custom_op("rehearsal::attend", mutates_args=("out",))
def attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    out: Tensor,
    starts: Tensor,
    lengths: Tensor,
    blocks: Tensor,
    scale: float,
) -> None:
    out.fill_(torch.nan)  # the kernel leaves padded rows as it finds them
    for (start, end), length, table in zip(pairwise(starts.tolist()), lengths.tolist(), blocks, strict=True):
        if start < end:
            used = table[: -(-length // keys.shape[1])]
            rows = query[start:end], keys[used].flatten(0, 1)[:length], values[used].flatten(0, 1)[:length]
            causal = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
            q, k, v = (each.transpose(0, 1) for each in rows)
            out[start:end] = scaled_dot_product_attention(q, k, v, causal, scale=scale).transpose(0, 1)
