"""A book as it is given to be read."""

from collections.abc import Sequence
from dataclasses import dataclass

from vllm_omni_chatterbox.audio.container import Cover

Slot = tuple[float, float]  # a start and an end, in seconds


@dataclass(frozen=True)
class Chapter:
    title: str
    text: str  # as a request's input, with its heading
    timed: tuple[tuple[str, Slot], ...] = ()  # in place of `text`: subtitles, each to be said in its time

    def pieces(self) -> Sequence[tuple[str, Slot | None]]:
        return self.timed or [(self.text, None)]


@dataclass(frozen=True)
class Book:
    chapters: list[Chapter]
    title: str | None = None
    author: str | None = None
    language: str | None = None  # as the book gives it, such as en-GB
    cover: Cover | None = None
