"""Shares the talker's slots between requests. The engine's own queue is first come, first served."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

KEPT_FREE = 0.25  # of the slots, for first segments


@dataclass(eq=False)
class Share:
    """What one client's request holds. The items of a batch have one between them."""

    held: int = 0
    has_begun: bool = False


class Slots:
    """A request's first segment goes straight to the engine. Later ones wait here, and never fill it."""

    def __init__(self, count: int | None = None) -> None:
        self._limit = math.inf if count is None else max(1, count - math.ceil(count * KEPT_FREE))
        self._first = self._later = 0
        self._waiting: dict[asyncio.Event, Share] = {}

    @asynccontextmanager
    async def slot(self, share: Share) -> AsyncIterator[None]:
        is_first, turn = not share.has_begun, asyncio.Event()
        if is_first:
            share.has_begun = True
            self._count(share, +1, is_first)
        else:
            self._waiting[turn] = share
            self._admit()
        try:
            if not is_first:
                await turn.wait()
            yield
        finally:
            if self._waiting.pop(turn, None) is None:
                self._count(share, -1, is_first)
                self._admit()

    def _admit(self) -> None:
        """Whoever holds the fewest is next, and among equals whoever has waited longest."""
        while self._waiting:
            turn, share = min(self._waiting.items(), key=lambda waiter: waiter[1].held)
            # One that holds none may have a listener waiting, so a flood of new requests does not count against it.
            if self._later + (self._first if share.held else 0) >= self._limit:
                return
            del self._waiting[turn]
            self._count(share, +1, is_first=False)
            turn.set()

    def _count(self, share: Share, step: int, is_first: bool) -> None:
        share.held += step
        self._first += step * is_first
        self._later += step * (not is_first)
