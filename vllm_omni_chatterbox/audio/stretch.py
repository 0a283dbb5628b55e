"""Changes the speed of a stream and keeps its pitch."""

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.filters import Filters, joined

FLUSH_SECONDS = 1
FRAME_SAMPLES = 512  # atempo holds back as much as it is given at a time


class Stretcher:
    """The pieces that it returns add up to exactly the input's length over `speed`."""

    def __init__(self, speed: float, rate: int) -> None:
        self._speed, self._rate = speed, rate
        self._read = self._written = 0
        self._held = np.empty(0, np.float32)
        # atempo goes no lower than 0.5, and skips samples above 2.
        tempos = [speed] if 0.5 <= speed <= 2 else [speed**0.5] * 2
        self._filters = Filters(rate, *(f"atempo={tempo}" for tempo in tempos), frame_samples=FRAME_SAMPLES)

    def feed(self, samples: Samples) -> Samples:
        self._read += len(samples)
        return self._release(samples)

    def finish(self) -> Samples:
        return self._release(np.zeros(int(FLUSH_SECONDS * self._rate), np.float32))

    def _release(self, given: Samples) -> Samples:
        samples = np.concatenate([self._held, joined(self._filters.feed(given))])
        due = round(self._read / self._speed) - self._written
        released, self._held = samples[:due], samples[due:]
        self._written += len(released)
        return released
