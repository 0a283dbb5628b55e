"""Speech that keeps to the times of a subtitle file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.filters import free_graphs
from vllm_omni_chatterbox.audio.stretch import Stretcher
from vllm_omni_chatterbox.book.parts import AudioBlock, shifted, silence_after
from vllm_omni_chatterbox.book.result import Problem
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

TOLERANCE = 0.02  # seconds
QUIET = 0.01  # of the loudest sample: 40 dB down
MARGIN_SAMPLES = SAMPLE_RATE // 50  # of quiet, kept for a soft first or last sound


def dubbed(blocks: Iterable[AudioBlock], max_speed: float, report: Callable[[Problem], None]) -> Iterator[AudioBlock]:
    """Nothing is cut off, and no two speak at once: what follows speech that overruns waits, and hurries."""
    position, last = 0, np.empty(0, np.float32)
    for slot, group in groupby(blocks, lambda block: block.part.slot):
        assert slot is not None
        own = _trimmed(list(group))
        part, (start, end) = own[0].part, (round(seconds * SAMPLE_RATE) for seconds in slot)
        late = max(0, position - start)
        yield from (
            AudioBlock(part, silence, []) for silence in silence_after(last, max(0, start - position) / SAMPLE_RATE)
        )
        position = start + late
        speed = min(max_speed, max(1, sum(len(block.samples) for block in own) / max(1, end - position)))
        for block in own:
            last = _stretched(block.samples, speed)
            yield AudioBlock(block.part, last, shifted(block.cues, 0, speed))
            position += len(last)
        if max(late, position - end) > TOLERANCE * SAMPLE_RATE:
            text = " ".join(cue.text for block in own for cue in block.cues)
            delays = {"starts": late / SAMPLE_RATE, "ends": (position - end) / SAMPLE_RATE}
            detail = ", ".join(f"{verb} {by:.2f} s late" for verb, by in delays.items() if by > 0)
            report(Problem("late", text, (start + late) / SAMPLE_RATE, position / SAMPLE_RATE, detail))
    if position:  # the track lasts as long as its subtitles
        yield from (
            AudioBlock(part, silence, []) for silence in silence_after(last, max(0, end - position) / SAMPLE_RATE)
        )


def _trimmed(blocks: list[AudioBlock]) -> list[AudioBlock]:
    """Without the quiet that the model leaves before its first word and after its last."""
    levels = np.abs(np.concatenate([block.samples for block in blocks]))
    sounding = np.flatnonzero(levels > QUIET * levels.max(initial=0))
    if not len(sounding):
        return blocks
    first, last, trimmed = int(sounding[0]) - MARGIN_SAMPLES, int(sounding[-1]) + MARGIN_SAMPLES, []
    for block in blocks:
        samples = block.samples[max(0, first) : max(0, last)]
        cues = [
            replace(cue, start=max(0, cue.start), end=min(cue.end, len(samples) / SAMPLE_RATE))
            for cue in shifted(block.cues, -max(0, first) / SAMPLE_RATE)
        ]
        trimmed += [AudioBlock(block.part, samples, cues)] if len(samples) else []
        first, last = first - len(block.samples), last - len(block.samples)
    return trimmed


def _stretched(samples: Samples, speed: float) -> Samples:
    if speed == 1:
        return samples
    free_graphs()
    stretcher = Stretcher(speed, SAMPLE_RATE)
    return np.concatenate([stretcher.feed(samples), stretcher.finish()])
