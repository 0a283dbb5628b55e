"""Word timings. A segment is aligned once all of it has been made, beside the audio and never in its way."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.ordered import merged
from vllm_omni_chatterbox.text.script import Segment
from vllm_omni_chatterbox.text.split import weigh

logger = logging.getLogger(__name__)

T = TypeVar("T")

FRAMES_PER_SECOND = 50
QUIET = 0.03  # of the loudest frame


class Aligner(Protocol):
    async def align(
        self, samples: Samples, rate: int, words: Sequence[str], language: str
    ) -> list[tuple[float, float]]: ...


class EstimatingAligner:
    """An aligner without a model: the words share the time that is not silent, by their lengths."""

    async def align(
        self, samples: Samples, rate: int, words: Sequence[str], language: str
    ) -> list[tuple[float, float]]:
        size = rate // FRAMES_PER_SECOND
        loudness = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size).std(axis=1)
        sounding = np.flatnonzero(loudness >= QUIET * loudness.max())
        weights = np.cumsum([0, *(weigh(word) or 1 for word in words)])
        edges = np.round(weights / max(1, weights[-1]) * len(sounding)).astype(int)
        starts, ends = np.append(sounding, sounding[-1] + 1)[edges[:-1]], np.append(0, sounding + 1)[edges[1:]]
        frames = np.column_stack([starts, np.maximum(starts, ends)])
        spans = (frames / FRAMES_PER_SECOND).clip(max=len(samples) / rate)
        return [(start, end) for start, end in spans.tolist()]


@dataclass(frozen=True)
class Word:
    """A word as it was written, and when it is heard, in seconds."""

    word: str
    start: float
    end: float


@dataclass(frozen=True)
class Said:
    """A segment has ended, and these were its samples."""

    segment: Segment
    language: str
    chunks: Sequence[Samples]


class WordTimer:
    """One request's. It has one segment at the aligner at a time, so a long text keeps no other waiting."""

    def __init__(self, aligner: Aligner, warn: Callable[[str], None]) -> None:
        self._aligner, self._warn = aligner, warn
        self._waiting: asyncio.Queue[tuple[Said, float, float] | None] = asyncio.Queue()
        self.words: list[Word] = []

    def add(self, said: Said, start: float, speed: float) -> None:
        self._waiting.put_nowait((said, start, speed))

    def along(self, audio: AsyncGenerator[T, None]) -> AsyncGenerator[T | list[Word], None]:
        async def to_its_end() -> AsyncGenerator[T, None]:
            async with aclosing(audio):
                async for part in audio:
                    yield part
            self._waiting.put_nowait(None)

        return merged(to_its_end(), self._segments())

    async def _segments(self) -> AsyncGenerator[list[Word], None]:
        while (waiting := await self._waiting.get()) is not None:
            try:
                words = await self._time(*waiting)
            except Exception:  # the audio is worth having without them
                logger.exception("The aligner failed")
                self._warn("a segment has no word timings, since the aligner failed; see the log")
            else:
                self.words += words
                yield words

    async def _time(self, said: Said, offset: float, speed: float) -> list[Word]:
        written, spoken = _words_of(said.segment)
        spans = await self._aligner.align(np.concatenate(said.chunks), SAMPLE_RATE, spoken, said.language)
        return [
            Word(word, round(offset + start / speed, 3), round(offset + end / speed, 3))
            for word, (start, end) in zip(written, spans, strict=True)
        ]


def _words_of(segment: Segment) -> tuple[list[str], list[str]]:
    """Each word as it was written, and all that is said for it, with the space before that."""
    spans: list[tuple[int, int]] = []
    spoken: list[str] = []
    position = 0
    for word in segment.words:
        end = segment.spoken.index(word.spoken, position) + len(word.spoken)
        said, position = segment.spoken[position:end] if position else f" {word.spoken}", end
        if spans and (word.start < spans[-1][1] or word.start == word.end):
            spans[-1] = (spans[-1][0], max(spans[-1][1], word.end))
            spoken[-1] += said
        else:
            spans.append((word.start, word.end))
            spoken.append(said)
    return _with_punctuation(segment.text, spans), spoken


def _with_punctuation(text: str, spans: list[tuple[int, int]]) -> list[str]:
    """A word takes the marks that touch it."""
    words, taken = [], 0
    for index, (start, end) in enumerate(spans):
        following = spans[index + 1][0] if index + 1 < len(spans) else len(text)
        before, after = text[taken:start].rpartition(" ")[2], text[end:following].partition(" ")[0]
        words.append(before + text[start:end] + after)
        taken = end + len(after)
    return words
