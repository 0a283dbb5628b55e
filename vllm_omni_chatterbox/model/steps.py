"""Long work as a generator, which yields wherever it could be set aside for something more urgent."""

import math
import time
from collections.abc import Generator
from typing import Generic, TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]


class Task(Generic[T]):
    result: T  # once it is done

    def __init__(self, steps: Steps[T]) -> None:
        self._steps, self.done = steps, False

    def advance(self, seconds: float) -> None:
        """At least one step, and more until the time is up."""
        until = time.monotonic() + seconds
        while not self.done:
            try:
                next(self._steps)
            except StopIteration as end:
                self.result, self.done = end.value, True
            if time.monotonic() >= until:
                return


def finish(steps: Steps[T]) -> T:
    task = Task(steps)
    task.advance(math.inf)
    return task.result
