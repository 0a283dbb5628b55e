"""Speech that keeps to the times of a subtitle file."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.loudness import free_graphs
from vllm_omni_chatterbox.audio.stretch import Stretcher
from vllm_omni_chatterbox.book.takes import Take, shifted, silence_after
from vllm_omni_chatterbox.documents.contents import Chapter, Slot
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.text.documents import read_document
from vllm_omni_chatterbox.text.subtitles import clock

LATEST_HOUR = 24
TOLERANCE = 0.02  # seconds
QUIET = 0.01  # of the loudest sample: 40 dB down
MARGIN_SAMPLES = SAMPLE_RATE // 50  # of quiet, kept for a soft first or last sound

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,6})?"
_TIMES = re.compile(rf"[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME})(?:\s.*)?")
_ARROW_LINE = re.compile(r"(?m)^(?:[ \t]*\d+[ \t]*\n)?([ \t]*-?\d+:[^\n]*?-->.*)$")
_SPEAKER = re.compile(r"<v(?:\.[\w.-]*)? ([^<>\[\]]{1,100})>")


@dataclass(frozen=True)
class Misfit:
    """A subtitle whose speech is not within its times, even at the highest speed."""

    slot: Slot
    text: str
    late: float  # its start, in seconds
    over: float  # its end


def read_subtitles(text: str, *, speakers: bool = False) -> Chapter:
    """SubRip or WebVTT. With `speakers`, WebVTT's `<v NAME>` changes the voice."""
    pieces = _ARROW_LINE.split("\n".join(text.splitlines()))
    timed = []
    for line, below in zip(pieces[1::2], pieces[2::2], strict=True):
        if not (times := _TIMES.fullmatch(line)):
            raise ValueError(f"{line.strip()[:60]!r} is not a subtitle's times, such as 00:00:01,000 --> 00:00:03,000")
        start, end = map(_seconds, times.groups())
        if not start < end <= LATEST_HOUR * 3600:
            cause = "does not end after it starts" if end <= start else f"ends after the limit of {LATEST_HOUR} hours"
            raise ValueError(f"the subtitle at {clock(start)} {cause}")
        below = _SPEAKER.sub(r"[voice:\1]", below) if speakers else below
        timed.append((read_document(f"0:00.0 --> 0:01.0{below}".encode(), "one.srt"), (start, end)))
    if not timed:
        raise ValueError("--timed needs subtitles, and no line has times such as 00:00:01,000 --> 00:00:03,000")
    return Chapter("", "", tuple(sorted(timed, key=lambda cue: cue[1])))


def dubbed(takes: Iterable[Take], max_speed: float, report: Callable[[Misfit], None]) -> Iterator[Take]:
    """Nothing is cut off, and no two speak at once: what follows speech that overruns waits, and hurries."""
    position, last = 0, np.empty(0, np.float32)
    for slot, group in groupby(takes, lambda take: take.part.slot):
        assert slot is not None
        own = _trimmed(list(group))
        part, (start, end) = own[0].part, (round(seconds * SAMPLE_RATE) for seconds in slot)
        late = max(0, position - start)
        yield from (Take(part, block, []) for block in silence_after(last, max(0, start - position) / SAMPLE_RATE))
        position = start + late
        speed = min(max_speed, max(1, sum(len(take.samples) for take in own) / max(1, end - position)))
        for take in own:
            last = _stretched(take.samples, speed)
            yield Take(take.part, last, shifted(take.cues, 0, speed))
            position += len(last)
        if max(late, position - end) > TOLERANCE * SAMPLE_RATE:
            text = " ".join(cue.text for take in own for cue in take.cues)
            report(Misfit(slot, text, late / SAMPLE_RATE, max(0, position - end) / SAMPLE_RATE))
    if position:  # the track lasts as long as its subtitles
        yield from (Take(part, block, []) for block in silence_after(last, max(0, end - position) / SAMPLE_RATE))


def _trimmed(takes: list[Take]) -> list[Take]:
    """Without the quiet that the model leaves before its first word and after its last."""
    levels = np.abs(np.concatenate([take.samples for take in takes]))
    sounding = np.flatnonzero(levels > QUIET * levels.max(initial=0))
    if not len(sounding):
        return takes
    first, last, trimmed = int(sounding[0]) - MARGIN_SAMPLES, int(sounding[-1]) + MARGIN_SAMPLES, []
    for take in takes:
        samples = take.samples[max(0, first) : max(0, last)]
        cues = [
            replace(cue, start=max(0, cue.start), end=min(cue.end, len(samples) / SAMPLE_RATE))
            for cue in shifted(take.cues, -max(0, first) / SAMPLE_RATE)
        ]
        trimmed += [Take(take.part, samples, cues)] if len(samples) else []
        first, last = first - len(take.samples), last - len(take.samples)
    return trimmed


def _stretched(samples: Samples, speed: float) -> Samples:
    if speed == 1:
        return samples
    free_graphs()
    stretcher = Stretcher(speed, SAMPLE_RATE)
    return np.concatenate([stretcher.feed(samples), stretcher.finish()])


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.replace(",", ".").split(":"))))
