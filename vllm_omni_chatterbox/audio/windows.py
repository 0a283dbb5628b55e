"""Cuts a long recording into overlapping windows, at its quietest places."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples


@dataclass(frozen=True)
class Window:
    """`samples[start:end]` is this window's own part; the rest is context."""

    samples: Samples
    start: int
    end: int


def windows(blocks: Iterable[Samples], step: int, shortest: int, longest: int, context: int) -> Iterator[Window]:
    """Cuts fall on multiples of `step` samples. The other sizes are in steps."""
    pending, held, start = [np.empty(0, np.float32)], 0, 0
    for block in blocks:
        pending.append(block)
        held += len(block)
        while held >= (start + longest + 2 * context) * step:
            samples = np.concatenate(pending)
            candidates = samples[(start + shortest) * step - step // 2 :][: (longest - shortest) * step]
            end = start + shortest + int(np.square(candidates).reshape(-1, step).sum(1).argmin())
            yield Window(samples[: (end + context) * step], start * step, end * step)
            pending, start = [samples[(end - context) * step :]], context
            held = len(pending[0])
    yield Window(np.concatenate(pending), start * step, held)
