"""Makes the finished files of a book from its takes: one with chapter marks, or one for each chapter."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import IO

from vllm_omni_chatterbox.audio.container import Labels, Mark
from vllm_omni_chatterbox.audio.encode import write_file
from vllm_omni_chatterbox.audio.formats import Encoding
from vllm_omni_chatterbox.audio.loudness import Meter, resampled
from vllm_omni_chatterbox.book.mastering import Master
from vllm_omni_chatterbox.book.takes import Part, Takes, shifted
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
_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"/\\|?*]')


@dataclass(frozen=True)
class Track:
    """One file."""

    parts: range
    labels: Labels
    name: str = ""  # in a folder, without its suffix

    def write(self, file: IO[bytes], takes: Takes, how: Encoding | Master) -> Meter | None:
        if isinstance(how, Master):
            return how.write(file, lambda: takes(self.parts), self.labels)
        blocks = (take.samples for take in takes(self.parts))
        write_file(file, resampled(blocks, SAMPLE_RATE, how.rate), how, self.labels)
        return None


@dataclass
class Survey:
    """Where everything falls. A file's header needs that before its first sample."""

    seconds: float = 0
    chapters: dict[int, tuple[float, float]] = field(default_factory=dict)
    cues: list[Cue] = field(default_factory=list)

    @classmethod
    def of(cls, parts: Sequence[Part], takes: Takes) -> "Survey":
        survey, position = cls(), 0
        for take in takes(range(len(parts))):
            survey.cues += shifted(take.cues, survey.seconds)
            start, _ = survey.chapters.get(take.part.chapter, (survey.seconds, 0))
            position += len(take.samples)
            survey.seconds = position / SAMPLE_RATE
            survey.chapters[take.part.chapter] = start, survey.seconds
        return survey


def whole_book(book: Book, parts: Sequence[Part], survey: Survey) -> Track:
    marks = [Mark(book.chapters[index].title, *times) for index, times in survey.chapters.items()]
    return Track(range(len(parts)), Labels(_tags(book), marks if all(mark.title for mark in marks) else (), book.cover))


def chapter_tracks(book: Book, parts: Sequence[Part]) -> Iterator[Track]:
    """Numbered as in the whole book, so that a few chapters that are made again take the place of the old ones."""
    count = len(book.chapters)
    for index, own in groupby(range(len(parts)), lambda at: parts[at].chapter):
        places, title = list(own), book.chapters[index].title
        tags = _tags(book) | {"track": f"{index + 1}/{count}"} | ({"title": title} if title else {})
        plain = " ".join(_NOT_IN_A_NAME.sub(" ", title).split()).encode()[:LONGEST_NAME_BYTES].decode(errors="ignore")
        name = f"{index + 1:0{max(2, len(str(count)))}} {plain}".rstrip(". ")
        yield Track(range(places[0], places[-1] + 1), Labels(tags, (), book.cover), name)


def _tags(book: Book) -> dict[str, str]:
    if not (book.title or book.author):
        return {}
    tags = {"title": book.title, "album": book.title, "artist": book.author, "album_artist": book.author}
    tags |= {"genre": "Audiobook", "language": _LANGUAGES.get(book.language or "")}
    return {name: value for name, value in tags.items() if value}
