"""What a request gives back."""

import logging
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.encode import encode
from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.audio.formats import format_of
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.words import Word, WordTimer

logger = logging.getLogger(__name__)

T = TypeVar("T")

TOKEN_LIMIT_WARNING = "speech ended at its token limit"


@dataclass
class Cue:
    """A segment's text, and when it is heard, in seconds."""

    text: str
    start: float
    end: float
    verified: bool | None = None
    cut_short: bool = False  # the model did not stop within the segment's token budget, so it is not to be trusted


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float32 samples: a whole result, or one chunk of a stream."""

    samples: Samples
    sample_rate: int
    seed: int
    warnings: tuple[str, ...] = ()
    segments: tuple[Cue, ...] = ()
    words: tuple[Word, ...] = ()

    @property
    def duration(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: str | os.PathLike[str]) -> None:
        """The suffix picks the format: wav, mp3, flac, opus, ogg, aac or pcm."""
        data = encode(self.samples, format_of(Path(path)), self.sample_rate)
        with replacing(Path(path)) as file:
            file.write(data)


@dataclass
class Speech:
    """A request that has been accepted. Work starts when `chunks` is read, and stops when it is closed."""

    seed: int
    warnings: list[str] = field(default_factory=list)
    cues: list[Cue] = field(default_factory=list)
    input_tokens: int = 0
    logs_warnings: bool = True  # they may quote the text
    timer: WordTimer | None = None
    chunks: AsyncGenerator[Samples, None] = field(init=False)

    @property
    def words(self) -> list[Word]:
        return self.timer.words if self.timer else []

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            if self.logs_warnings:
                logger.warning("%s", message)

    def logged(self) -> Self:
        """Logs the warnings that it has, and from now on each new one."""
        for message in [] if self.logs_warnings else self.warnings:
            logger.warning("%s", message)
        self.logs_warnings = True
        return self

    def with_words(self, audio: AsyncGenerator[T, None]) -> AsyncGenerator[T | list[Word], None]:
        """`audio` is `chunks`, or made from them. If words were asked for, each segment's come between its parts."""
        return self.timer.along(audio) if self.timer else audio

    async def whole(self) -> Audio:
        async with aclosing(self.with_words(self.chunks)) as parts:
            chunks = [part async for part in parts if not isinstance(part, list)]
        samples = np.concatenate([np.empty(0, np.float32), *chunks])
        return Audio(samples, SAMPLE_RATE, self.seed, tuple(self.warnings), tuple(self.cues), tuple(self.words))
