"""FFmpeg's audio filters on a stream of mono samples."""

import gc
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples

FRAME_SAMPLES = 4800  # each filter keeps buffers many times the size of the largest frame that it was given


class Filters:
    """A chain of them, each as `name=arguments`."""

    def __init__(self, rate: int, *filters: str, frame_samples: int = FRAME_SAMPLES) -> None:
        self._rate, self._frame_samples, self._position, self._graph = rate, frame_samples, 0, av.filter.Graph()
        self._graph.threads = 1  # a graph's own threads would stay until it is collected
        self._graph.link_nodes(
            self._graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)),
            *(self._graph.add(*each.split("=", 1)) for each in filters),
            self._graph.add("abuffersink"),
        ).configure()

    def feed(self, samples: Samples) -> list[av.AudioFrame]:
        frames = []
        for start in range(0, len(samples), self._frame_samples):
            block = np.ascontiguousarray(samples[start : start + self._frame_samples])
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


def joined(frames: list[av.AudioFrame]) -> Samples:
    return np.concatenate([np.empty(0, np.float32), *(frame.to_ndarray()[0] for frame in frames)])


def free_graphs() -> None:
    """A filter graph that has ended holds megabytes in a reference cycle, and our commands collect garbage rarely.

    It looks only at young objects, which is quick, and misses a graph that was in use at an earlier call.
    """
    gc.collect(1)
