"""How the Multilingual models read scripts that do not spell out their sounds."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import regex

_KANJI = regex.compile("[\u4e00-\u9fff]")


class MissingSupport(ValueError):
    """A language needs a package or a file that is not there."""


def japanese(text: str) -> str:
    """Phrases with kanji become hiragana."""
    phrases = []
    for phrase in _kakasi().convert(text):
        if not _KANJI.search(phrase["orig"]):
            phrases.append(phrase["orig"])
        else:
            # The space keeps a leading は or へ from being read as a particle.
            phrases.append((" " if phrase["hira"].startswith(("は", "へ")) else "") + phrase["hira"])
    return unicodedata.normalize("NFKD", "".join(phrases))


def chinese(text: str, cangjie_table: Path | None) -> str:
    """Words are set apart, and each character becomes the keys that type it in Cangjie."""
    if cangjie_table is None:
        raise MissingSupport("Chinese needs Cangjie5_TC.json from Resemble's repository in the model's folder")
    return " ".join(_word_cutter()(text)).translate(_cangjie_tags(cangjie_table))


@cache
def _kakasi() -> Any:
    return _import_extra("pykakasi", "Japanese", "ja").kakasi()


@cache
def _word_cutter() -> Callable[[str], list[str]]:
    # Resemble cuts with pkuseg, which downloads its model on first use. A request must not.
    if find_spec("spacy_pkuseg"):
        pkuseg = import_module("spacy_pkuseg")
        if Path(pkuseg.config.pkuseg_home, "spacy_ontonotes").is_dir():
            return pkuseg.pkuseg().cut
    jieba = _import_extra("rjieba", "Chinese", "zh")
    return lambda text: [word for word in jieba.cut(text) if not word.isspace()]


@cache
def _cangjie_tags(table: Path) -> dict[int, str]:
    glyphs_by_code = defaultdict(list)
    tags = {}
    for entry in json.loads(table.read_text(encoding="utf-8")):
        glyph, code = entry.split("\t")[:2]
        glyphs_by_code[code].append(glyph)
        if len(glyph) == 1 and unicodedata.category(glyph) == "Lo":
            rank = glyphs_by_code[code].index(glyph)
            tags[ord(glyph)] = "".join(f"[cj_{key}]" for key in f"{code}{rank or ''}.")
    return tags


def _import_extra(module: str, language: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingSupport(
            f"{language} needs the extra {extra!r}: run `./run setup --extra {extra}` in the clone, "
            f"or `pip install {module}`"
        ) from error
