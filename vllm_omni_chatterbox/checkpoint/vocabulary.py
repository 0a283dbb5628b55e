"""Picks the files of a model's text tokenizer, and loads it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from vllm_omni_chatterbox.checkpoint.sources import FileSource
from vllm_omni_chatterbox.checkpoint.variants import (
    GPT2_FILES,
    GRAPHEME_FILE,
    MULTILINGUAL,
    MULTILINGUAL_V1,
    ORIGINAL,
    TOKENIZER_FILE,
    Variant,
)
from vllm_omni_chatterbox.errors import CheckpointError

if TYPE_CHECKING:
    from vllm_omni_chatterbox.text.tokenizer import TextTokenizer

ADDED_TOKENS_FILE = GPT2_FILES[-1]


def load_tokenizer(variant: Variant, files: Mapping[str, Path]) -> "TextTokenizer":
    from vllm_omni_chatterbox.text.tokenizer import TOKENIZERS, MultilingualV1Tokenizer

    with _reading(*(path for path in files.values() if path.suffix != ".pt")):
        return (MultilingualV1Tokenizer if variant is MULTILINGUAL_V1 else TOKENIZERS[variant.text_scheme])(files)


def tokenizer_files(source: FileSource, variant: Variant, rows: int | None = None) -> dict[str, Path]:
    """By the names that the tokenizer knows them by; none if `source` lacks one. The talker has `rows` text ids."""
    held = [names for names in variant.tokenizer_file_sets if all(name in source.names for name in names)]
    files = {name: source.fetch(name) for name in (held[0] if held else ())}
    if ADDED_TOKENS_FILE in files and held[1:] and _adds_more(source.fetch(TOKENIZER_FILE), files[ADDED_TOKENS_FILE]):
        return {TOKENIZER_FILE: source.fetch(TOKENIZER_FILE)}
    may_borrow = variant is ORIGINAL and rows == MULTILINGUAL.talker_size.text_vocabulary
    if may_borrow and GRAPHEME_FILE in source.names and (not files or count_ids(files) != rows):
        return {TOKENIZER_FILE: source.fetch(GRAPHEME_FILE)}
    return files


def count_ids(files: Mapping[str, Path]) -> int:
    vocabularies = [read_vocabulary(path, name) for name, path in files.items() if name.endswith(".json")]
    return 1 + max((id for vocabulary in vocabularies for id in vocabulary.values()), default=-1)


def read_vocabulary(path: Path, name: str = TOKENIZER_FILE) -> dict[str, int]:
    from tokenizers import Tokenizer

    with _reading(path):
        if name in GPT2_FILES:
            return {piece: int(id) for piece, id in json.loads(path.read_bytes()).items()}
        return Tokenizer.from_file(str(path)).get_vocab()


def _adds_more(tokenizer: Path, added_tokens: Path) -> bool:
    """Transformers 5 saves an extended tokenizer as `tokenizer.json` alone, and leaves the older files as they were."""
    older = read_vocabulary(added_tokens, ADDED_TOKENS_FILE)
    with _reading(tokenizer):
        added: Sequence[dict] = json.loads(tokenizer.read_bytes())["added_tokens"]
        return any(older.get(token["content"]) != token["id"] for token in added if token["content"] != "<|endoftext|>")


@contextmanager
def _reading(*paths: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the tokenizers library raises plain exceptions
        raise CheckpointError(f"the tokenizer cannot be read from {', '.join(map(str, paths))} ({error})") from error
