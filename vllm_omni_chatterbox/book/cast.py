"""A cast: which voice speaks for each name in a script."""

import csv
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import regex

from vllm_omni_chatterbox.documents.contents import Book, Chapter
from vllm_omni_chatterbox.documents.headings import HEADING
from vllm_omni_chatterbox.text.files import decode_text
from vllm_omni_chatterbox.voices.store import CLIP_SUFFIXES

_NAME_HEADS = {"name", "names", "character", "characters", "role", "speaker", "part"}
_VOICE_HEADS = {"voice", "voices", "clip", "file", "path", "audio"}
# "ALICE: Hello." and "**Alice:** Hello."
_LABEL = regex.compile(r"(?m)^[ \t]*[*_]{0,2}(?P<name>\w[\w .'’-]{0,59}?)[*_]{0,2} ?(?::[*_]{0,2}(?:[ \t]+|$)|：)")
_LIKE_A_NAME = regex.compile(r"\p{Lu}[\w.'’-]*(?: [\p{Lu}\d][\w.'’-]*){0,2}")


@dataclass(frozen=True)
class Cast:
    voices: dict[str, str | Path] = field(default_factory=dict)  # a saved voice's name or a clip, by `name_key`

    @classmethod
    def read(cls, path: Path) -> Self:
        """JSON, or two columns. A clip's path counts from the file's own folder."""
        text = decode_text(path.read_bytes()).strip()
        voices: dict[str, str | Path] = {}
        for name, given in _json_pairs(text) if text.startswith(("{", "[")) else _table_pairs(text):
            clip = path.parent / Path(given).expanduser()
            is_clip = "/" in given or (clip.suffix.lower() in CLIP_SUFFIXES and clip.is_file())
            if is_clip and not clip.is_file():
                raise ValueError(f"the clip for {name!r}, {clip}, does not exist")
            voice = clip if is_clip else given
            if voices.setdefault(name_key(name), voice) != voice:
                raise ValueError(f"{name!r} is given two voices")
        if not voices:
            raise ValueError("it names no one; it needs two columns, a name and its voice")
        return cls(voices)

    def voice_of(self, name: str) -> str | Path:
        """A name that is not in the cast is that of a saved voice, and never a path."""
        return self.voices.get(name_key(name), name)

    def tagged(self, book: Book) -> Book:
        """Lines that begin with a name from the cast and a colon, as in a play, begin with its tag instead."""
        texts = (text for chapter in book.chapters for text, _ in chapter.pieces())
        if not any(name_key(label["name"]) in self.voices for text in texts for label in _LABEL.finditer(text)):
            return book
        return replace(book, chapters=list(map(self._tagged_chapter, book.chapters)))

    def _tagged_chapter(self, chapter: Chapter) -> Chapter:
        timed = tuple((_LABEL.sub(self._tag, text), slot) for text, slot in chapter.timed)
        return Chapter(chapter.title, _LABEL.sub(self._tag, chapter.text), timed)

    def _tag(self, label: regex.Match[str]) -> str:
        name = label["name"]
        if name_key(name) in self.voices:
            return f"\n[voice:{name}] "
        if _LIKE_A_NAME.fullmatch(name) and not HEADING.fullmatch(name):
            raise ValueError(f'a line begins with "{name}:", who is not in the cast; add the name, or reword the line')
        return label[0]


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _json_pairs(text: str) -> Iterator[tuple[str, str]]:
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from error
    if not isinstance(pairs, tuple) or not all(isinstance(voice, str) and voice.strip() for _, voice in pairs):
        raise ValueError('the JSON must be one object of names and voices, such as {"Alice": "ada"}')
    return ((name, voice.strip()) for name, voice in pairs)


def _table_pairs(text: str) -> Iterator[tuple[str, str]]:
    """The separator is the one that gives the most rows of two cells. A title and a header may stand above them."""
    try:
        rows = max(
            (_rows(text, separator) for separator in "\t;,=:|"), key=lambda rows: sum(len(row) == 2 for row in rows)
        )
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from error
    head = next((at for at, row in enumerate(rows) if _is_head(row) or _is_head(row[::-1])), None)
    first = next((at for at, row in enumerate(rows) if len(row) > 1), len(rows)) if head is None else head + 1
    for row in rows[first:]:
        if len(row) != 2:
            raise ValueError(f"the row of {row[0][:40]!r} has {len(row)} filled cells, not a name and its voice")
        yield (row[0], row[1]) if head is None or _is_head(rows[head]) else (row[1], row[0])


def _rows(text: str, separator: str) -> list[list[str]]:
    rows = csv.reader(re.split(r"\r\n|\r|\n", text), delimiter=separator, skipinitialspace=True)
    filled = ([cell.strip() for cell in row if cell.strip()] for row in rows)
    return [row for row in filled if row and not row[0].startswith(("#", "sep="))]


def _is_head(row: list[str]) -> bool:
    return len(row) == 2 and row[0].lower() in _NAME_HEADS and row[1].lower() in _VOICE_HEADS
