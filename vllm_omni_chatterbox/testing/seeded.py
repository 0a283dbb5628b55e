"""Checkpoints of random weights in the published layout, for tests and benchmarks. They speak noise."""

from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file

from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.variants import BUILT_IN_VOICE_FILE, Variant
from vllm_omni_chatterbox.checkpoint.weight_file import Shapes
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.constants import (
    AUDIO_TOKENS,
    FRAMES_PER_TOKEN,
    MEL_BANDS,
    SPEAKER_SIZE,
    TOKENS_PER_SECOND,
    XVECTOR_SIZE,
)
from vllm_omni_chatterbox.testing.seeded_tensors import TINY_S3GEN, seeded_generator, seeded_tensor
from vllm_omni_chatterbox.testing.seeded_tokenizers import TOKENIZER_WRITERS

FLOW_PROMPT_TOKENS = 157  # as in the published built-in voice


def make_checkpoint(folder: Path, variant: Variant, *, tiny: bool = True, seed: int = 0) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CheckpointError(f"{folder} is in the way; give a new or empty folder, so that no model is overwritten")
    folder.mkdir(parents=True, exist_ok=True)
    talker, s3gen = variant.talker_size, variant.s3gen_size
    if tiny:
        talker = replace(talker, width=128, mlp_width=128 * (4 if talker.backbone == "gpt2" else 2), layers=2)
        s3gen = replace(TINY_S3GEN, meanflow=s3gen.meanflow)
    s3gen_shapes = layout.s3gen_layout(s3gen)
    if variant.s3gen_files[0] == "s3gen.safetensors":
        del s3gen_shapes["tokenizer.window"]  # the published file has none
    _write(folder / variant.talker_file, layout.talker_layout(talker), seed)
    _write(folder / variant.s3gen_files[0], s3gen_shapes, seed)
    _write(folder / variant.voice_encoder_files[0], layout.voice_encoder_layout(), seed)
    TOKENIZER_WRITERS[variant.text_scheme](folder, variant)
    torch.save(_built_in_voice(variant, seed), folder / BUILT_IN_VOICE_FILE)


def _write(path: Path, shapes: Shapes, seed: int) -> None:
    tensors = {name: seeded_tensor(name, shape, seed) for name, shape in shapes.items()}
    if path.suffix == ".safetensors":
        save_file(tensors, path)
    else:
        torch.save(tensors, path)


def _built_in_voice(variant: Variant, seed: int) -> dict[str, dict[str, torch.Tensor | None]]:
    generator = seeded_generator(BUILT_IN_VOICE_FILE, seed)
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
