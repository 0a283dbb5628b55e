"""Random tensors, seeded by their names.

The values are chosen so that a mistake in any layer shows in the output, which the networks' own
initialisation would hide: it leaves biases at zero, norms at the identity and the pitch under 1 Hz.
"""

import hashlib
import math
import re

import torch

from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.model.constants import (
    ANALYSIS_SAMPLE_RATE,
    AUDIO_TOKENS,
)
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.s3gen.short_stft import BINS
from vllm_omni_chatterbox.model.speaker.features import mel_filters

TINY_S3GEN = S3GenDimensions(
    encoder_width=64,
    encoder_heads=2,
    encoder_mlp_width=128,
    encoder_layers=2,
    estimator_width=32,
    estimator_heads=2,
    estimator_head_size=layout.TINY_ESTIMATOR_HEAD_SIZE,
    estimator_blocks=1,
    estimator_mid_groups=2,
    vocoder_width=32,
    f0_width=32,
    campplus_growth=4,
    campplus_width=16,
    tokenizer_width=128,
    tokenizer_layers=2,
)
UNIT_NORMAL = re.compile(r"(_emb|\.emb|embedding|embed_tokens|wte|wpe)\.weight$|pre_attention_query$")
SCALES = {
    r"resblocks\..*original0$": 0.4,
    r"conv_post\..*original0$": 0.25,
    r"classifier\.weight$": 100.0,
    r"l_linear\.weight$": 5.0,
    r"speech_head\.weight$": 3.0,
    r"^lstm\.weight": 2.0,
}


def seeded_tensor(name: str, shape: tuple[int, ...], seed: int) -> torch.Tensor:
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name == "tokenizer._mel_filters":
        return mel_filters(ANALYSIS_SAMPLE_RATE, 400, shape[0]).T.contiguous()
    if name == "tokenizer.window":
        return torch.hann_window(shape[0])
    tensor = _draw(name, shape, seeded_generator(name, seed))
    for pattern, scale in SCALES.items():
        if re.search(pattern, name):
            tensor *= scale
    if name.startswith("speaker_encoder.") and len(shape) > 1:
        tensor *= 1.2
    if name.endswith("conv_post.bias"):
        tensor[:BINS] -= 1  # keeps the waveform from clipping
    if name.startswith("speech_head."):
        # A trained model all but never picks these ids. Here they score 0, far below the likely ones,
        # so that Resemble's package and this one agree, and a request runs to its token limit.
        tensor[AUDIO_TOKENS:] = 0
    return tensor


def _draw(name: str, shape: tuple[int, ...], generator: torch.Generator) -> torch.Tensor:
    if name.endswith(("running_var", "alpha", layout.GAIN)):
        return 0.5 + torch.rand(shape, generator=generator)
    normal = torch.randn(shape, generator=generator)
    if UNIT_NORMAL.search(name):
        return normal
    if "pos_bias_" in name:
        return 0.5 * normal
    if len(shape) > 1:
        return normal.div_(math.sqrt(shape[0] if name.startswith("tfmr.h.") else math.prod(shape[1:])))
    return 1 + 0.1 * normal if name.endswith("weight") else 0.1 * normal


def seeded_generator(name: str, seed: int) -> torch.Generator:
    digest = hashlib.sha256(f"{seed} {name}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:8], "little"))
