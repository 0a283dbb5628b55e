"""Shares the talker's slots between requests. The engine's own queue is first come, first served."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

KEPT_FREE = 0.25  # of the slots, from segments that can wait
SOON_SECONDS = 10

NeededIn = Callable[[float], float | None]  # from the time, the seconds until a listener reaches a segment


def no_listener(now: float) -> None:
    return None


@dataclass(eq=False)
class Share:
    """What one client's request holds. The items of a batch have one between them."""

    held: int = 0
    has_begun: bool = False


@dataclass(eq=False)
class SlotClaim:
    """One segment's claim to a slot."""

    share: Share
    is_first: bool
    needed_in: NeededIn
    on_turn: Callable[[], None]


class Slots:
    """A request's first segment goes straight to the engine. Later ones wait here."""

    def __init__(self, count: int | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.resize(count)
        self._first = self._later = 0
        self._waiting: dict[Share, deque[SlotClaim]] = {}

    def resize(self, count: int | None) -> None:
        """None is no limit."""
        self._count = count or math.inf
        self._limit = math.inf if count is None else max(1, count - math.ceil(count * KEPT_FREE))

    @asynccontextmanager
    async def slot(self, share: Share, needed_in: NeededIn = no_listener) -> AsyncIterator[None]:
        turn = asyncio.Event()
        claim, share.has_begun = SlotClaim(share, not share.has_begun, needed_in, turn.set), True
        self.enter(claim)
        try:
            await turn.wait()
            yield
        finally:
            self.leave(claim)

    def enter(self, claim: SlotClaim) -> None:
        if claim.is_first:
            self._hold(claim)
        else:
            self._waiting.setdefault(claim.share, deque()).append(claim)
            self._admit()

    def leave(self, claim: SlotClaim) -> None:
        """Whether or not its turn has come."""
        if claim in self._waiting.get(claim.share, ()):
            self._stop_waiting(claim)
        else:
            self._count_in(claim, -1)
            self._admit()

    def _admit(self) -> None:
        """Slots may be held by segments that only wait for code2wav, so a listener with none never waits for one."""
        now = self._clock()
        for share, claims in list(self._waiting.items()):
            if not share.held and self._rank(claim := claims[0], now)[1] <= SOON_SECONDS:
                self._stop_waiting(claim)
                self._hold(claim)
        while self._waiting and self._later < self._count:
            ranks = {claims[0]: self._rank(claims[0], now) for claims in self._waiting.values()}
            claim = min(ranks, key=ranks.__getitem__)
            can_wait = ranks[claim][0] > 0
            if can_wait and self._first + self._later >= self._limit:
                return
            self._stop_waiting(claim)
            self._hold(claim)

    @staticmethod
    def _rank(claim: SlotClaim, now: float) -> tuple[int, float]:
        """Those that a listener reaches soon, and those whose requests hold none; then whoever holds the fewest."""
        needed_in = math.inf if (seconds := claim.needed_in(now)) is None else seconds
        return 0 if needed_in <= SOON_SECONDS else claim.share.held, needed_in

    def _stop_waiting(self, claim: SlotClaim) -> None:
        """Its request goes to the back, so that equals take turns."""
        (claims := self._waiting.pop(claim.share)).remove(claim)
        if claims:
            self._waiting[claim.share] = claims

    def _hold(self, claim: SlotClaim) -> None:
        self._count_in(claim, +1)
        claim.on_turn()

    def _count_in(self, claim: SlotClaim, step: int) -> None:
        claim.share.held += step
        self._first += step * claim.is_first
        self._later += step * (not claim.is_first)
