"""The bound on work that the server holds. vLLM-Omni's own queue has none."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.metrics import QUEUE_DEPTH


class Ticket:
    """One request's places in the queue, and the way to end it from outside."""

    def __init__(self, queue: "Queue", deadline: asyncio.Timeout) -> None:
        self._queue, self._deadline = queue, deadline
        self.places = 0
        self.reason: Exception | None = None

    def take(self, places: int = 1) -> None:
        """From now on it holds that many."""
        self._queue.check(places - self.places)
        self._queue.change(places - self.places)
        self.places = places

    def end(self, reason: Exception) -> None:
        """Stops the request wherever it is. Its `async with` then raises `reason`."""
        if self.reason is None:
            self.reason = reason
            self._deadline.reschedule(0)


class Queue:
    def __init__(self, capacity: int) -> None:
        self.capacity, self._depth = capacity, 0
        self._tickets: set[Ticket] = set()
        self.draining = False
        self.empty = asyncio.Event()
        self.empty.set()

    @asynccontextmanager
    async def ticket(self) -> AsyncIterator[Ticket]:
        """It holds no place yet."""
        ticket = Ticket(self, deadline := asyncio.timeout(None))
        self._tickets.add(ticket)
        try:
            async with deadline:
                yield ticket
        except TimeoutError:
            if ticket.reason is None:
                raise
            raise ticket.reason from None
        finally:
            ticket.reason = None  # its traceback leads back here, and the cycle would keep the request's audio
            self._tickets.discard(ticket)
            self.change(-ticket.places)

    def check(self, places: int = 1) -> None:
        if self.draining:
            raise Refusal(503, "shutting_down", "the server is shutting down")
        if self._depth + places > self.capacity:
            raise Refusal(429, "queue_full", f"the server holds at most {self.capacity} requests; try again shortly")

    def change(self, step: int) -> None:
        self._depth += step
        QUEUE_DEPTH.set(self._depth)
        (self.empty.clear if self._depth else self.empty.set)()

    def cut_short(self) -> None:
        for ticket in self._tickets:
            ticket.end(Refusal(503, "shutting_down", "the server shut down before the request was done"))
