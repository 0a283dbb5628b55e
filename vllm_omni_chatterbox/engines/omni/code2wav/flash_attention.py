"""vLLM's FlashAttention for the flow's estimator. It takes each row's length, where PyTorch's takes a mask."""

from collections.abc import Callable
from functools import partial

import torch

from vllm_omni_chatterbox.model.s3gen.estimator import Attend, AttentionKernel

Varlen = Callable[..., torch.Tensor]


def load_attention() -> AttentionKernel:
    """FlashAttention 4 is left aside, as it compiles at run time."""
    from vllm import vllm_flash_attn as flash

    if flash.is_fa_version_supported(3):
        return partial(version_3, flash.flash_attn_varlen_func)
    if flash.is_fa_version_supported(2):
        return partial(version_2, flash.flash_attn_varlen_func)
    raise RuntimeError(flash.fa_version_unsupported_reason(2))


def version_3(varlen: Varlen, lengths: torch.Tensor, frames: int) -> Attend:
    starts, used = _row_starts(lengths, frames), lengths.int()

    def attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int) -> torch.Tensor:
        q, k, v = (x.unflatten(-1, (heads, -1)) for x in (query, key, value))
        mixed = varlen(q.flatten(0, 1), k, v, frames, starts, frames, seqused_k=used, fa_version=3, num_splits=1)
        return mixed.reshape(query.shape)

    return attend


def version_2(varlen: Varlen, lengths: torch.Tensor, frames: int) -> Attend:
    """Given `seqused_k` and no pages, it would read offsets that vLLM never sets. So padding is a sequence too."""
    starts = _row_starts(lengths, frames)
    cuts = torch.cat([starts[:1], torch.stack([starts[:-1] + lengths.int(), starts[1:]], dim=1).flatten()])

    def attend(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int) -> torch.Tensor:
        q, k, v = (x.unflatten(-1, (heads, -1)).flatten(0, 1) for x in (query, key, value))
        return varlen(q, k, v, frames, cuts, frames, cu_seqlens_k=cuts, fa_version=2).reshape(query.shape)

    return attend


def _row_starts(lengths: torch.Tensor, frames: int) -> torch.Tensor:
    return torch.arange(len(lengths) + 1, dtype=torch.int32, device=lengths.device) * frames
