"""Shares the talker's slots between requests. The engine's own queue is first come, first served."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

KEPT_FREE = 0.25  # of the slots, for first segments
SOON_SECONDS = 10


@dataclass(eq=False)
class Share:
    """What one client's request holds. The items of a batch have one between them."""

    held: int = 0
    has_begun: bool = False


@dataclass(frozen=True)
class _Waiter:
    share: Share
    needed_at: float | None

    def can_wait(self, now: float) -> bool:
        """Not if it holds none, as a listener may be waiting, nor if it is next in a stream that has kept up."""
        is_soon = self.needed_at is not None and now < self.needed_at <= now + SOON_SECONDS
        return self.share.held > (1 if is_soon else 0)


class Slots:
    """A request's first segment goes straight to the engine. Later ones wait here, and never fill it."""

    def __init__(self, count: int | None = None, *, stages_take_turns: bool = False) -> None:
        self._limit = math.inf if count is None else max(1, count - math.ceil(count * KEPT_FREE))
        # Stages that take turns set no time aside for a segment that starts early, so it only holds up new requests.
        self._starts_early = not stages_take_turns
        self._first = self._later = 0
        self._waiting: dict[asyncio.Event, _Waiter] = {}

    @asynccontextmanager
    async def slot(self, share: Share, needed_at: float | None = None) -> AsyncIterator[None]:
        is_first, turn = not share.has_begun, asyncio.Event()
        if is_first:
            share.has_begun = True
            self._count(share, +1, is_first)
        else:
            self._waiting[turn] = _Waiter(share, needed_at if self._starts_early else None)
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
        """Those that cannot wait go first, then whoever holds the fewest, then whoever has waited longest."""
        now = time.monotonic()
        while self._waiting:
            turn, waiter = min(self._waiting.items(), key=lambda item: (item[1].can_wait(now), item[1].share.held))
            # A flood of new requests counts only against those that can wait.
            if self._later + (self._first if waiter.can_wait(now) else 0) >= self._limit:
                return
            del self._waiting[turn]
            self._count(waiter.share, +1, is_first=False)
            turn.set()

    def _count(self, share: Share, step: int, is_first: bool) -> None:
        share.held += step
        self._first += step * is_first
        self._later += step * (not is_first)
