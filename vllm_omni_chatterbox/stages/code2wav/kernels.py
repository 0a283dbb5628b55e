"""Loads the kernels that only a GPU runs. The renderer checks each, and does without one that fails."""

from functools import partial

from vllm_omni_chatterbox.model.s3gen.estimator import AttentionKernel
from vllm_omni_chatterbox.model.s3gen.hift import SnakeKernel
from vllm_omni_chatterbox.stages.code2wav.flash_attention import version_2, version_3


def load_attention() -> AttentionKernel:
    """FlashAttention 4 is left aside, as it compiles at run time."""
    from vllm import vllm_flash_attn as flash

    if flash.is_fa_version_supported(3):
        return partial(version_3, flash.flash_attn_varlen_func)
    if flash.is_fa_version_supported(2):
        return partial(version_2, flash.flash_attn_varlen_func)
    raise RuntimeError(flash.fa_version_unsupported_reason(2))


def load_snake() -> SnakeKernel:
    from vllm_omni_chatterbox.stages.code2wav.snake_kernel import fused_snake  # imports Triton

    return fused_snake
