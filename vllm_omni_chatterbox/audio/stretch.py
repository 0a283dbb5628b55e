"""Changes the speed of a stream and keeps its pitch."""

from fractions import Fraction

import av
import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples

FLUSH_SECONDS = 1
FRAME_SAMPLES = 512  # atempo holds back as much as it is given at a time


class Stretcher:
    """The pieces that it returns add up to exactly the input's length over `speed`."""

    def __init__(self, speed: float, rate: int) -> None:
        self._speed, self._rate = speed, rate
        self._read = self._written = 0
        self._held = np.empty(0, np.float32)
        self._graph = av.filter.Graph()
        self._graph.threads = 1  # a graph's own threads would stay until it is collected
        # atempo goes no lower than 0.5, and skips samples above 2.
        tempos = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
        self._graph.link_nodes(
            self._graph.add_abuffer(sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)),
            *(self._graph.add("atempo", str(tempo)) for tempo in tempos),
            self._graph.add("abuffersink"),
        ).configure()

    def feed(self, samples: Samples) -> Samples:
        self._push(samples)
        self._read += len(samples)
        return self._release()

    def finish(self) -> Samples:
        self._push(np.zeros(int(FLUSH_SECONDS * self._rate), np.float32))
        return self._release()

    def _push(self, samples: Samples) -> None:
        for start in range(0, len(samples), FRAME_SAMPLES):
            block = np.ascontiguousarray(samples[start : start + FRAME_SAMPLES])
            frame = av.AudioFrame.from_ndarray(block[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = self._rate, self._read + start
            self._graph.push(frame)

    def _release(self) -> Samples:
        parts = [self._held]
        try:
            while True:
                parts.append(self._graph.pull().to_ndarray()[0])
        except BlockingIOError:
            samples = np.concatenate(parts)
        due = round(self._read / self._speed) - self._written
        released, self._held = samples[:due], samples[due:]
        self._written += len(released)
        return released
