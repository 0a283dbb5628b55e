"""Writes the trained parts to WORK/checkpoint, in Chatterbox Original's layout and in fp16."""

import shutil
import tempfile
from pathlib import Path

import safetensors.torch
import soundfile
import torch
from chatterbox.models.s3gen import S3Gen
from chatterbox.models.voice_encoder import VoiceEncoder
from chatterbox.tts import ChatterboxTTS
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

from demo_recipe import vocoder
from demo_recipe.flow import SoundFlow
from demo_recipe.signals import SAMPLE_RATE
from demo_recipe.t3 import FactoredT3
from demo_recipe.teacher import Teacher
from demo_recipe.tokens import CHARACTERS, TEXT_SPACE, TEXT_START, TEXT_STOP, TEXT_UNKNOWN, SpeechCode
from demo_recipe.training import restore
from demo_recipe.workspace import DIMENSIONS, Workspace, step_parser

PROMPT_TEXT = "Hello there."
SPECIAL_TOKENS = {"[STOP]": TEXT_STOP, "[UNK]": TEXT_UNKNOWN, "[SPACE]": TEXT_SPACE, "[START]": TEXT_START}
# Characters that training never sees borrow the embedding of one that it does.
TWINS = {c.upper(): c for c in CHARACTERS if c.isalpha()} | {"-": " ", '"': "'"}


def save(module: nn.Module, file: Path) -> None:
    tensors = {
        name: (tensor.half() if tensor.is_floating_point() else tensor).contiguous()
        for name, tensor in module.state_dict().items()
        if name not in S3Gen.ignore_state_dict_missing  # computed at load time, and absent from Original's files
    }
    file.write_bytes(safetensors.torch.save(tensors))


def export_tokenizer(work: Workspace) -> dict[str, int]:
    vocabulary = SPECIAL_TOKENS | {c: i for c, i in CHARACTERS.items() if c != " "}
    vocabulary |= {c: i for i, c in enumerate(TWINS, max(CHARACTERS.values()) + 1)}
    vocabulary |= {f"[UNUSED{i}]": i for i in range(TEXT_START) if i not in vocabulary.values()}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    tokenizer.save(str(work.checkpoint / "tokenizer.json"))
    return vocabulary


def export_t3(work: Workspace, sound_count: int, vocabulary: dict[str, int]) -> None:
    model = FactoredT3(sound_count)
    restore(model, work.state("t3"))
    t3 = model.export()
    table = t3.text_emb.weight.data
    for twin, original in (TWINS | {"[UNK]": " "}).items():
        table[vocabulary[twin]] = table[CHARACTERS[original]]
    save(t3, work.checkpoint / "t3_cfg.safetensors")


def export_audio_side(work: Workspace, sound_count: int) -> None:
    hift, f0_predictor = vocoder.build()
    restore(hift, work.state("hift"))
    restore(f0_predictor, work.state("f0"))
    s3gen = S3Gen()
    vocoder.export_into(s3gen.mel2wav, hift, f0_predictor)
    flow = SoundFlow(sound_count)
    restore(flow, work.state("flow"))
    s3gen.flow = flow.export()
    # Pinning the top three ternary digits keeps every clip's tokens at or above FIRST_PROMPT_ID.
    digits = s3gen.tokenizer.quantizer._codebook.project_down
    digits.weight.data[5:], digits.bias.data[5:] = 0, 5
    save(s3gen, work.checkpoint / "s3gen.safetensors")
    save(VoiceEncoder(), work.checkpoint / "ve.safetensors")


def export_voice(work: Workspace) -> None:
    model = ChatterboxTTS.from_local(work.checkpoint, "cpu")
    with tempfile.NamedTemporaryFile(suffix=".wav") as file, torch.no_grad():
        soundfile.write(file.name, Teacher(work).speak(PROMPT_TEXT), SAMPLE_RATE)
        model.prepare_conditionals(file.name)
    model.conds.save(work.checkpoint / "conds.pt")


def run(work: Workspace) -> None:
    sound_count = len(SpeechCode(work).sounds)
    work.checkpoint.mkdir(exist_ok=True)
    shutil.copyfile(DIMENSIONS, work.checkpoint / DIMENSIONS.name)
    export_t3(work, sound_count, export_tokenizer(work))
    export_audio_side(work, sound_count)
    export_voice(work)
    print(f"export: {work.checkpoint}", flush=True)


if __name__ == "__main__":
    run(step_parser(__doc__).parse_args().work)
