"""Checkpoints of random weights in the published layout, for tests and benchmarks. They speak noise.

The values are chosen so that a mistake in any layer shows in the output, which the networks' own
initialisation would hide: it leaves biases at zero, norms at the identity and the pitch under 1 Hz.
"""

import hashlib
import math
import re
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.seeded_tokenizers import TOKENIZER_WRITERS
from vllm_omni_chatterbox.checkpoint.variants import BUILT_IN_VOICE_FILE, Variant
from vllm_omni_chatterbox.checkpoint.weight_file import Shapes
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.constants import (
    ANALYSIS_SAMPLE_RATE,
    AUDIO_TOKENS,
    FRAMES_PER_TOKEN,
    MEL_BANDS,
    SPEAKER_SIZE,
    TOKENS_PER_SECOND,
    XVECTOR_SIZE,
)
from vllm_omni_chatterbox.model.dimensions import DecoderDimensions
from vllm_omni_chatterbox.model.features import mel_filters
from vllm_omni_chatterbox.model.short_stft import BINS

TINY_DECODER = DecoderDimensions(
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
FLOW_PROMPT_TOKENS = 157  # as in the published built-in voice

UNIT_NORMAL = re.compile(r"(_emb|\.emb|embedding|embed_tokens|wte|wpe)\.weight$|pre_attention_query$")
SCALES = {
    r"resblocks\..*original0$": 0.4,
    r"conv_post\..*original0$": 0.25,
    r"classifier\.weight$": 100.0,
    r"l_linear\.weight$": 5.0,
    r"speech_head\.weight$": 3.0,
    r"^lstm\.weight": 2.0,
}


def make_checkpoint(folder: Path, variant: Variant, *, tiny: bool = True, seed: int = 0) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CheckpointError(f"{folder} is in the way; give a new or empty folder, so that no model is overwritten")
    folder.mkdir(parents=True, exist_ok=True)
    talker, decoder = variant.talker_size, variant.decoder_size
    if tiny:
        talker = replace(talker, width=128, mlp_width=128 * (4 if talker.backbone == "gpt2" else 2), layers=2)
        decoder = replace(TINY_DECODER, meanflow=decoder.meanflow)
    decoder_shapes = layout.decoder_layout(decoder)
    if variant.decoder_files[0] == "s3gen.safetensors":
        del decoder_shapes["tokenizer.window"]  # the published file has none
    _write(folder / variant.talker_file, layout.talker_layout(talker), seed)
    _write(folder / variant.decoder_files[0], decoder_shapes, seed)
    _write(folder / variant.voice_encoder_files[0], layout.voice_encoder_layout(), seed)
    TOKENIZER_WRITERS[variant.text_scheme](folder, variant)
    torch.save(_built_in_voice(variant, seed), folder / BUILT_IN_VOICE_FILE)


def _write(path: Path, shapes: Shapes, seed: int) -> None:
    tensors = {name: _tensor(name, shape, seed) for name, shape in shapes.items()}
    if path.suffix == ".safetensors":
        save_file(tensors, path)
    else:
        torch.save(tensors, path)


def _tensor(name: str, shape: tuple[int, ...], seed: int) -> torch.Tensor:
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name == "tokenizer._mel_filters":
        return mel_filters(ANALYSIS_SAMPLE_RATE, 400, shape[0]).T.contiguous()
    if name == "tokenizer.window":
        return torch.hann_window(shape[0])
    tensor = _draw(name, shape, _generator(name, seed))
    for pattern, scale in SCALES.items():
        if re.search(pattern, name):
            tensor *= scale
    if name.startswith("speaker_encoder.") and len(shape) > 1:
        tensor *= 1.2
    if name.endswith("conv_post.bias"):
        tensor[:BINS] -= 1  # keeps the waveform from clipping
    if name.startswith("speech_head."):
        # A trained model all but never picks these ids. Here they score 0, far below the likely ones,
        # so that the makers' package and this one agree, and a request runs to its token limit.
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


def _built_in_voice(variant: Variant, seed: int) -> dict[str, dict[str, torch.Tensor | None]]:
    generator = _generator(BUILT_IN_VOICE_FILE, seed)
    talker_tokens = variant.talker_prompt_seconds * TOKENS_PER_SECOND
    return {
        "t3": {
            "speaker_emb": torch.nn.functional.normalize(torch.rand(1, SPEAKER_SIZE, generator=generator)),
            "clap_emb": None,
            "cond_prompt_speech_tokens": torch.randint(AUDIO_TOKENS, (1, talker_tokens), generator=generator),
            "cond_prompt_speech_emb": None,
            "emotion_adv": torch.full((1, 1, 1), 0.5),
        },
        "gen": {
            "prompt_token": torch.randint(AUDIO_TOKENS, (1, FLOW_PROMPT_TOKENS), generator=generator),
            "prompt_token_len": torch.tensor([FLOW_PROMPT_TOKENS]),
            "prompt_feat": torch.randn(1, FRAMES_PER_TOKEN * FLOW_PROMPT_TOKENS, MEL_BANDS, generator=generator) - 5,
            "prompt_feat_len": None,
            "embedding": torch.randn(1, XVECTOR_SIZE, generator=generator),
        },
    }


def _generator(name: str, seed: int) -> torch.Generator:
    digest = hashlib.sha256(f"{seed} {name}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:8], "little"))
