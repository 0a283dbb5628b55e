"""Lays a book's parts out in files: one with chapter marks, or one for each chapter."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import IO

from vllm_omni_chatterbox.audio.container import Labels, Mark
from vllm_omni_chatterbox.audio.encode import write_file
from vllm_omni_chatterbox.audio.formats import MP4_FORMATS, Encoding
from vllm_omni_chatterbox.audio.loudness import Meter, resampled
from vllm_omni_chatterbox.book.mastering import Master
from vllm_omni_chatterbox.book.parts import AudioBlock, Blocks, Part, shifted
from vllm_omni_chatterbox.book.source import one_line
from vllm_omni_chatterbox.documents.contents import Book
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.result import Cue

LONGEST_NAME_BYTES = 120
# MP4 and ID3 name a language by three letters.
_LANGUAGES = (
    {"ar": "ara", "da": "dan", "de": "deu", "el": "ell", "en": "eng", "es": "spa", "fi": "fin", "fr": "fra"}
    | {"he": "heb", "hi": "hin", "it": "ita", "ja": "jpn", "ko": "kor", "ms": "msa", "nl": "nld", "no": "nor"}
    | {"pl": "pol", "pt": "por", "ru": "rus", "sv": "swe", "sw": "swa", "tr": "tur", "zh": "zho"}
)
_NOT_IN_A_NAME = re.compile(r'[<>:"/\\|?*]')


@dataclass(frozen=True)
class Track:
    """One file."""

    parts: range
    labels: Labels
    name: str = ""  # in a folder, without its suffix

    def write(self, file: IO[bytes], blocks: Blocks, how: Encoding | Master) -> Meter | None:
        if isinstance(how, Master):
            return how.write(file, lambda: blocks(self.parts), self.labels)
        samples = (block.samples for block in blocks(self.parts))
        write_file(file, resampled(samples, SAMPLE_RATE, how.rate), how, self.labels)
        return None


@dataclass
class Layout:
    """Where everything falls. A file's header needs that before its first sample."""

    seconds: float = 0
    chapters: dict[int, tuple[float, float]] = field(default_factory=dict)
    placed: list[tuple[Part, Cue]] = field(default_factory=list)

    @classmethod
    def of(cls, blocks: Iterator[AudioBlock]) -> "Layout":
        layout, position = cls(), 0
        for block in blocks:
            layout.placed += [(block.part, cue) for cue in shifted(block.cues, layout.seconds)]
            position += len(block.samples)
            layout.extend(block.part, position / SAMPLE_RATE)
        return layout

    def extend(self, part: Part, end: float) -> None:
        start, _ = self.chapters.get(part.chapter, (self.seconds, 0))
        self.chapters[part.chapter], self.seconds = (start, end), end


def chapter_marks(book: Book, times: Mapping[int, tuple[float, float]]) -> list[Mark]:
    """A text that is one chapter with no title has none."""
    if len(book.chapters) == 1 and not book.chapters[0].title:
        return []
    untitled = {0: book.title or "Opening"}
    return [
        Mark(book.chapters[index].title or untitled.get(index, str(index + 1)), *span) for index, span in times.items()
    ]


def chapter_tracks(book: Book, parts: Sequence[Part], format: str) -> Iterator[Track]:
    """Numbered as in the whole book, so that a few chapters that are made again take the place of the old ones."""
    count = len(book.chapters)
    for index, own in groupby(range(len(parts)), lambda at: parts[at].chapter):
        places, title = list(own), book.chapters[index].title
        tags = book_tags(book, format) | {"track": f"{index + 1}/{count}"} | ({"title": title} if title else {})
        plain = " ".join(_NOT_IN_A_NAME.sub(" ", title).split()).encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")
        name = f"{index + 1:0{max(2, len(str(count)))}} {plain}".rstrip(". ")
        yield Track(range(places[0], places[-1] + 1), Labels(tags, (), book.cover), name)


def book_tags(book: Book, format: str) -> dict[str, str]:
    """By FFmpeg's names."""
    if not (book.title or book.author):
        return {}
    tags = {"title": book.title, "album": book.title, "artist": book.author, "album_artist": book.author}
    tags |= {"genre": "Audiobook", "language": _LANGUAGES.get(book.language or "")}
    tags |= {"date": book.date, "description": book.description, "publisher": book.publisher}
    tags["grouping"] = book.series and " #".join(filter(None, [book.series, book.series_index]))
    if format in MP4_FORMATS:  # FFmpeg writes no publisher's tag there
        tags["comment"] = tags.pop("publisher")
    return {name: one_line(value) for name, value in tags.items() if value}
