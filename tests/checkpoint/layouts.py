"""Seeded files, laid out as people have them."""

import shutil

import torch
from safetensors.torch import load_file, save_file

from vllm_omni_chatterbox.checkpoint.locate import engine_folder, locate
from vllm_omni_chatterbox.checkpoint.variants import GRAPHEME_FILE, VARIANTS
from vllm_omni_chatterbox.checkpoint.vocabulary import load_tokenizer


def copy_of(folder, target, without=()):
    return shutil.copytree(folder, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*without))


def as_the_stages_see(checkpoint):
    return locate(engine_folder(checkpoint))


def save_talker(seeded, variant, path, text_rows=None):
    tensors = load_file(seeded(variant) / VARIANTS[variant].talker_file)
    if text_rows:
        generator = torch.Generator().manual_seed(0)
        tensors |= {f"text_{name}.weight": torch.randn(text_rows, 128, generator=generator) for name in ("emb", "head")}
    path.parent.mkdir(exist_ok=True)
    (save_file if path.suffix == ".safetensors" else torch.save)(tensors, path)
    return path


def save_tokenizer(checkpoint, path):
    load_tokenizer(checkpoint.variant, checkpoint.others)._tokenizer.save(str(path))


def save_pack(seeded, folder, talker_file):
    """No voice encoder, no built-in voice, and an S3Gen without the two tensors that can be computed."""
    save_talker(seeded, "multilingual", folder / talker_file)
    shutil.copy(seeded("multilingual") / GRAPHEME_FILE, folder)
    s3gen = torch.load(seeded("multilingual") / "s3gen.pt")
    del s3gen["tokenizer._mel_filters"], s3gen["tokenizer.window"]
    torch.save(s3gen, folder / "s3gen_v3.pt")
    return folder
