"""Measures loudness and limits peaks as ITU-R BS.1770 defines them, a block at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import soxr

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.filters import Filters, free_graphs, joined

SILENT = -70.0  # LUFS; what is quieter, or shorter than 0.4 s, has no loudness
OVERSAMPLING = 4
STEPS_A_SECOND = 10


class Meter:
    def __init__(self, rate: int, *, peaks: bool = False) -> None:
        self._filters = Filters(rate, f"ebur128=metadata=1:peak={'true' if peaks else 'none'}")
        self._step = rate // STEPS_A_SECOND
        self.loudness, self.true_peak = SILENT, -math.inf  # LUFS, and dB

    def add(self, samples: Samples) -> None:
        for frame in self._filters.feed(samples):
            self.loudness = float(frame.metadata.get("lavfi.r128.I", self.loudness))
            if peak := float(frame.metadata.get("lavfi.r128.true_peak", 0)):
                self.true_peak = 20 * math.log10(peak)

    def finish(self) -> None:
        self.add(np.zeros(self._step, np.float32))  # the filter reports only whole steps
        del self._filters


def measure(blocks: Iterable[Samples], rate: int) -> Meter:
    meter = Meter(rate, peaks=True)
    for block in blocks:
        meter.add(block)
    meter.finish()
    return meter


def clip_loudness(samples: Samples, rate: int) -> float:
    """In LUFS, or NaN for silence. As Resemble's pyloudnorm gives it, whose filters differ a little from `Meter`'s."""
    weighting = f"highshelf=g=4:f=1500:t=q:w={0.5**0.5}:r=f64", "highpass=f=38:t=q:w=0.5:r=f64", "aformat=flt"
    power, step = joined(Filters(rate, *weighting).feed(samples)).astype(float) ** 2, rate // STEPS_A_SECOND
    free_graphs()
    steps = np.pad(power, (0, step))[: round(len(power) / step) * step].reshape(-1, step).mean(1)
    blocks = np.convolve(steps, np.full(4, 1 / 4), "valid")
    if not len(audible := blocks[blocks > 10 ** ((SILENT + 0.691) / 10)]):
        return math.nan
    return 10 * math.log10(audible[audible > audible.mean() / 10].mean()) - 0.691


def limited(blocks: Iterable[Samples], rate: int, ceiling: float) -> Iterator[Samples]:
    """As many samples, turned down around each peak over `ceiling` dB. It sees the peaks between samples too."""
    limiter = f"alimiter=limit={10 ** (ceiling / 20)}:level=0:latency=1"
    filters = Filters(rate, f"aresample={OVERSAMPLING * rate}", limiter, f"aresample={rate}", "aformat=flt")
    for block in blocks:
        yield joined(filters.feed(block))
    yield joined(filters.finish())


def peaks_over(blocks: Iterable[Samples], rate: int, level: float) -> dict[int, float]:
    """For each tenth of a second whose true peak is over `level` dB, by how much."""
    excess: dict[int, float] = {}
    position, fine_rate = 0, OVERSAMPLING * rate
    for block in resampled(blocks, rate, fine_rate):
        for at in np.flatnonzero(np.abs(block) > 10 ** (level / 20)).tolist():
            step = (position + at) * STEPS_A_SECOND // fine_rate
            excess[step] = max(excess.get(step, 0), 20 * math.log10(abs(block[at])) - level)
        position += len(block)
    return excess


def ducked(blocks: Iterable[Samples], rate: int, dips: Mapping[int, float]) -> Iterator[Samples]:
    """Each of those tenths of a second is turned down by so many dB, with a slope before it and after."""
    position = 0
    for block in blocks:
        steps = (position + np.arange(len(block))) * (STEPS_A_SECOND / rate)
        position += len(block)
        edges = range(int(steps[0]), int(steps[-1]) + 2) if len(block) else range(0)
        depths = [max(dips.get(edge - 1, 0), dips.get(edge, 0)) for edge in edges]
        yield block * (10 ** (np.interp(steps, edges, depths) / -20)).astype(np.float32) if any(depths) else block


def resampled(blocks: Iterable[Samples], rate: int, new_rate: int) -> Iterator[Samples]:
    if rate == new_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate, new_rate, 1)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
