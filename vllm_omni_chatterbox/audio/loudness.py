"""Measures loudness and limits peaks as ITU-R BS.1770 defines them, a block at a time."""

import gc
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import soxr

from vllm_omni_chatterbox.audio.decode import Samples

SILENT = -70.0  # LUFS; what is quieter, or shorter than 0.4 s, has no loudness
OVERSAMPLING = 4
STEPS_A_SECOND = 10
FRAME_SAMPLES = 4800  # each filter keeps buffers many times the size of the largest frame that it was given


class Meter:
    def __init__(self, rate: int, *, peaks: bool = False) -> None:
        self._filters = _Filters(rate, f"ebur128=metadata=1:peak={'true' if peaks else 'none'}")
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


def limited(blocks: Iterable[Samples], rate: int, ceiling: float) -> Iterator[Samples]:
    """As many samples, turned down around each peak over `ceiling` dB. It sees the peaks between samples too."""
    limiter = f"alimiter=limit={10 ** (ceiling / 20)}:level=0:latency=1"
    filters = _Filters(rate, f"aresample={OVERSAMPLING * rate}", limiter, f"aresample={rate}", "aformat=flt")
    for block in blocks:
        yield _joined(filters.feed(block))
    yield _joined(filters.finish())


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


def free_graphs() -> None:
    """A filter graph that has ended holds megabytes in a reference cycle, and our commands collect garbage rarely.

    It looks only at young objects, which is quick, and misses a graph that was in use at an earlier call.
    """
    gc.collect(1)


class _Filters:
    """A chain of FFmpeg's filters, each as `name=arguments`."""

    def __init__(self, rate: int, *filters: str) -> None:
        self._rate, self._position, self._graph = rate, 0, av.filter.Graph()
        self._graph.threads = 1
        self._graph.link_nodes(
            self._graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)),
            *(self._graph.add(*each.split("=", 1)) for each in filters),
            self._graph.add("abuffersink"),
        ).configure()

    def feed(self, samples: Samples) -> list[av.AudioFrame]:
        frames = []
        for start in range(0, len(samples), FRAME_SAMPLES):
            block = np.ascontiguousarray(samples[start : start + FRAME_SAMPLES])
            frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._rate, self._position
            self._graph.push(frame)
            self._position += len(block)
            frames += self._ready()
        return frames

    def finish(self) -> list[av.AudioFrame]:
        self._graph.push(None)
        return self._ready()

    def _ready(self) -> list[av.AudioFrame]:
        frames = []
        with suppress(BlockingIOError, EOFError):
            while isinstance(frame := self._graph.pull(), av.AudioFrame):
                frames.append(frame)
        return frames


def _joined(frames: list[av.AudioFrame]) -> Samples:
    return np.concatenate([np.empty(0, np.float32), *(frame.to_ndarray()[0] for frame in frames)])
