"""Character-level tokenizers for seeded checkpoints, with the published sizes and control ids."""

import json
import string
from collections.abc import Iterable
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

from vllm_omni_chatterbox.checkpoint.variants import CANGJIE_FILE, Variant
from vllm_omni_chatterbox.text.languages import LANGUAGES

CONTROL_IDS = {"[STOP]": 0, "[UNK]": 1, "[SPACE]": 2, "[START]": 255}
PRINTABLE = string.ascii_letters + string.digits + string.punctuation
# Combining accents, Greek and Cyrillic, Hebrew and Arabic, Devanagari, jamo, kana.
SCRIPT_RANGES = ((0xA1, 0x180), (0x300, 0x460), (0x5B0, 0x700), (0x900, 0x980), (0x1100, 0x1200), (0x3001, 0x3100))
GPT2_END_OF_TEXT = "<|endoftext|>"


def _write_english(folder: Path, variant: Variant) -> None:
    _write_characters(folder, variant, PRINTABLE, [])


def _write_multilingual(folder: Path, variant: Variant) -> None:
    characters = [*PRINTABLE, *(chr(code) for low, high in SCRIPT_RANGES for code in range(low, high))]
    tags = [f"[{code}]" for code in LANGUAGES] + [f"[cj_{key}]" for key in string.ascii_lowercase + string.digits + "."]
    _write_characters(folder, variant, characters, tags)
    _write_json(folder / CANGJIE_FILE, ["日\ta", "曰\ta", "月\tb", "明\tab"])


def _write_characters(folder: Path, variant: Variant, characters: Iterable[str], tags: list[str]) -> None:
    free_ids = [id for id in range(variant.talker_size.text_vocabulary) if id not in CONTROL_IDS.values()]
    pieces = [*characters, *tags]
    pieces += [f"[UNUSED{number}]" for number in range(len(free_ids) - len(pieces))]
    tokenizer = Tokenizer(models.BPE(CONTROL_IDS | dict(zip(pieces, free_ids, strict=True)), [], unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([*CONTROL_IDS, *tags])
    tokenizer.save(str(folder / variant.tokenizer_file_sets[0][0]))


def _write_gpt2(folder: Path, variant: Variant) -> None:
    tags = variant.tags
    first_tag = variant.talker_size.text_vocabulary - len(tags)
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces += [f"unused{number}" for number in range(len(pieces), first_tag - 1)] + [GPT2_END_OF_TEXT]
    _write_json(folder / "vocab.json", {piece: id for id, piece in enumerate(pieces)})
    _write_json(folder / "added_tokens.json", {tag: id for id, tag in enumerate(tags, first_tag)})
    (folder / "merges.txt").write_text("#version: 0.2\n")
    # Only Resemble's package reads this one.
    _write_json(folder / "tokenizer_config.json", {"tokenizer_class": "GPT2Tokenizer", "pad_token": GPT2_END_OF_TEXT})


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False), encoding="utf-8")


TOKENIZER_WRITERS = {"english": _write_english, "multilingual": _write_multilingual, "gpt2": _write_gpt2}
