"""Brings every voice to one loudness, with the true peak under -3 dB in the file as a player decodes it."""

import io
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from vllm_omni_chatterbox.audio.container import Labels
from vllm_omni_chatterbox.audio.decode import Samples, decode_blocks
from vllm_omni_chatterbox.audio.encode import write_file
from vllm_omni_chatterbox.audio.filters import free_graphs
from vllm_omni_chatterbox.audio.formats import Encoding
from vllm_omni_chatterbox.audio.loudness import SILENT, Meter, ducked, limited, measure, peaks_over, resampled
from vllm_omni_chatterbox.book.parts import AudioBlock
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

logger = logging.getLogger(__name__)

TRUE_PEAK = -3.0
LOUDNESS_TOLERANCE = 1.0
HEADROOM, LOSSY_HEADROOM = 0.5, 1.5  # dB; a lossy codec's peaks are higher than those that it was given
LOWEST_CEILING = -24.0  # the limiter's
DIP_MARGIN = 1.5  # dB
MOST_WRITES = 5
EXCERPT_SAMPLES, MOST_EXCERPTS = 3 * SAMPLE_RATE, 20
MOST_TRIALS, LEAST_SLOPE = 8, 0.2
CLOSE_ENOUGH, MOST_MAKE_UP = 0.1, 12.0  # dB


@dataclass(frozen=True)
class Master:
    encoding: Encoding
    gains: dict[str | None, float]  # in dB, by voice
    ceiling: float

    def write(self, file: IO[bytes], blocks: Callable[[], Iterable[AudioBlock]], labels: Labels) -> Meter:
        """`file` is on disk. It is measured, and written again if a peak is too high."""
        master, dips = self, dict[int, float]()
        for _ in range(MOST_WRITES):
            file.seek(0)
            file.truncate()
            meter = master._write_once(file, (master._gain(block) * block.samples for block in blocks()), labels, dips)
            if meter.true_peak < TRUE_PEAK - CLOSE_ENOUGH:
                break
            # A codec's worst peaks are few, and a lower ceiling for their sake would cost the whole book its loudness.
            rate = self.encoding.rate
            places = peaks_over(_decoded(file, rate), rate, TRUE_PEAK - HEADROOM) if self.encoding.is_lossy else {}
            dips |= {step: dips.get(step, 0) + excess + DIP_MARGIN for step, excess in places.items()}
            master = master if places else master._lowered(meter.true_peak)
        return meter

    def _gain(self, block: AudioBlock) -> np.float32:
        return _factor(self.gains.get(block.part.voice, 0))

    def _write_once(self, file: IO[bytes], blocks: Iterable[Samples], labels: Labels, dips: dict[int, float]) -> Meter:
        free_graphs()
        rate = self.encoding.rate
        blocks = limited(resampled(blocks, SAMPLE_RATE, rate), rate, self.ceiling)
        blocks = ducked(blocks, rate, dips) if dips else blocks
        if self.encoding.is_lossy:
            write_file(file, blocks, self.encoding, labels)
            return measure(_decoded(file, rate), rate)
        meter = Meter(rate, peaks=True)
        write_file(file, _through(meter, blocks), self.encoding, labels)
        return meter

    def _with_voice(self, voice: str | None, excerpts: Samples, gain: float) -> "Master":
        """By trial on the excerpts: more gain for what the limiter and the codec take, and room for their peaks."""
        own = measure([excerpts], SAMPLE_RATE).loudness
        master, extra, slope, last = self, 0.0, 1.0, None
        for _ in range(MOST_TRIALS if own > SILENT else 0):
            trial = master._write_once(io.BytesIO(), [_factor(gain + extra) * excerpts], Labels(), {})
            lost = own + gain - trial.loudness
            if trial.true_peak > TRUE_PEAK - HEADROOM / 2:
                master, last = master._lowered(trial.true_peak), None
                continue
            if abs(lost) < CLOSE_ENOUGH or (lost > 0 and extra == MOST_MAKE_UP):
                break
            if last:  # the harder the limiter works, the less a further dB brings
                slope = min(1, max(LEAST_SLOPE, (last[1] - lost) / (extra - last[0])))
            last, extra = (extra, lost), min(MOST_MAKE_UP, extra + lost / slope)
        return replace(master, gains=self.gains | {voice: gain + extra})

    def _lowered(self, peak: float) -> "Master":
        return replace(self, ceiling=max(LOWEST_CEILING, self.ceiling - (peak - TRUE_PEAK) - HEADROOM))


def calibrate(blocks: Iterable[AudioBlock], loudness: float, encoding: Encoding) -> Master:
    """Each voice has one gain for the whole book, so a whisper stays softer than a shout."""
    voices: dict[str | None, _VoiceLevel] = defaultdict(_VoiceLevel)
    for block in blocks:
        voices[block.part.voice].add(block.samples)
    master = Master(encoding, {}, TRUE_PEAK - (LOSSY_HEADROOM if encoding.is_lossy else HEADROOM))
    for voice, level in voices.items():
        level.meter.finish()
        if level.meter.loudness > SILENT:
            master = master._with_voice(voice, np.concatenate(level.excerpts), loudness - level.meter.loudness)
    return master


def report_levels(meters: Sequence[Meter], wanted: float) -> None:
    if not (levels := sorted(meter.loudness for meter in meters if meter.loudness > SILENT)):
        logger.warning("The audio is too short or too quiet to have a loudness")
        return
    peak = max(meter.true_peak for meter in meters)
    span = " to ".join(dict.fromkeys(f"{level:.1f}" for level in (levels[0], levels[-1])))
    logger.info("Loudness %s LUFS, true peak %.1f dB", span, peak)
    if peak >= TRUE_PEAK or abs(levels[len(levels) // 2] - wanted) > LOUDNESS_TOLERANCE:
        logger.warning("That misses %g LUFS under %g dB; try a lower loudness or a higher bit rate", wanted, TRUE_PEAK)


class _VoiceLevel:
    """One voice's loudness, and up to a minute of it from all over the book."""

    def __init__(self) -> None:
        self.meter, self.excerpts = Meter(SAMPLE_RATE), list[Samples]()
        self._heard, self._stride = 0, 1

    def add(self, samples: Samples) -> None:
        self.meter.add(samples)
        for start in range(0, len(samples), EXCERPT_SAMPLES):
            excerpt = samples[start : start + EXCERPT_SAMPLES]
            if np.count_nonzero(excerpt) < len(excerpt) / 10 and self.excerpts:  # a pause
                continue
            if self._heard % self._stride == 0:
                self.excerpts.append(excerpt.copy())
            self._heard += 1
            if len(self.excerpts) > MOST_EXCERPTS:
                self.excerpts, self._stride = self.excerpts[::2], 2 * self._stride


def _decoded(file: IO[bytes], rate: int) -> Iterator[Samples]:
    file.flush()
    return decode_blocks(file.getvalue() if isinstance(file, io.BytesIO) else Path(file.name), rate, None)


def _through(meter: Meter, blocks: Iterable[Samples]) -> Iterator[Samples]:
    for block in blocks:
        meter.add(block)
        yield block
    meter.finish()


def _factor(decibels: float) -> np.float32:
    return np.float32(10 ** (decibels / 20))
