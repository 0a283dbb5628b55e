"""Lays segments and pauses end to end, at the speed asked for."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.stretch import Stretcher
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.result import Cue
from vllm_omni_chatterbox.text.script import Pause

RELEASE_SAMPLES = 120


@dataclass(frozen=True)
class Opening:
    """The samples that follow belong to a new segment."""

    text: str
    pause_before: float
    verified: bool | None = None


Event = Opening | Pause | Samples


async def lay_out(events: AsyncGenerator[Event, None], cues: list[Cue], speed: float) -> AsyncGenerator[Samples, None]:
    """Keeps `cues` up to date with the chunks that it has yielded."""
    stretcher = None if speed == 1 else Stretcher(speed, SAMPLE_RATE)
    position, last_sample = 0, 0.0
    async with aclosing(events):
        async for event in events:
            blocks: Iterator[Samples]
            if isinstance(event, np.ndarray):
                blocks = iter([event])
                cues[-1].end = (position + len(event)) / SAMPLE_RATE / speed
            else:
                # A pause lasts as long as it says at any speed.
                seconds = event.seconds if isinstance(event, Pause) else event.pause_before
                blocks = silence(round(seconds * speed * SAMPLE_RATE), last_sample)
            for block in blocks:
                position, last_sample = position + len(block), float(block[-1])
                if len(block := stretcher.feed(block) if stretcher else block):
                    yield block
            if isinstance(event, Opening):
                start = position / SAMPLE_RATE / speed
                cues.append(Cue(event.text, start, start, event.verified))
    if stretcher and len(rest := stretcher.finish()):
        yield rest


def silence(length: int, last_sample: float) -> Iterator[Samples]:
    """In blocks of a second. It begins by letting the last sample down, which would otherwise click."""
    for start in range(0, length, SAMPLE_RATE):
        block = np.zeros(min(SAMPLE_RATE, length - start), np.float32)
        if start == 0:
            release = min(RELEASE_SAMPLES, len(block))
            block[:release] = np.linspace(last_sample, 0, release)
        yield block
