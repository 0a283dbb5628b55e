"""The bound on work that the server holds. vLLM-Omni's own queue has none."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from vllm_omni_chatterbox.server.errors import Refusal
from vllm_omni_chatterbox.server.metrics import QUEUE_DEPTH


class Queue:
    def __init__(self, capacity: int) -> None:
        self._capacity, self._depth = capacity, 0
        self.draining = False
        self.empty = asyncio.Event()
        self.empty.set()

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.draining:
            raise Refusal(503, "shutting_down", "the server is shutting down")
        if self._depth >= self._capacity:
            raise Refusal(429, "queue_full", f"the server already holds {self._capacity} requests; try again shortly")
        self._change(+1)
        try:
            yield
        finally:
            self._change(-1)

    def _change(self, step: int) -> None:
        self._depth += step
        QUEUE_DEPTH.set(self._depth)
        (self.empty.clear if self._depth else self.empty.set)()
