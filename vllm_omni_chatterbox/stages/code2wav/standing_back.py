"""Deadlines for stages that take turns. The talker works only while code2wav does not, so chunks also wait for it.

Streams that are gap-free come first, then a new request's first audio, and then the rest. Nothing waits past its due.
"""

from dataclasses import dataclass, field
from itertools import accumulate

from vllm_omni_chatterbox.stages.code2wav.deadlines import BACKLOG_PATIENCE, SAFETY_SECONDS, Batch, Chunk, Deadlines

MOST_BROKEN = 4  # with more, new streams would only lengthen everybody's gaps, so they wait to start
MOST_URGENT_TOKENS = 100  # in a batch for a new or gap-free stream, whose listener waits for all of it


@dataclass
class StandingBack(Deadlines):
    _unheard: dict[str, bool] = field(default_factory=dict)  # first segments with no audio yet: is each a stream?
    _broken: set[str] = field(default_factory=set)  # streams that have run dry

    def expect(self, request: str, *, is_stream: bool, is_later: bool) -> None:
        super().expect(request, is_stream=is_stream, is_later=is_later)
        if not is_later:
            self._unheard[request] = is_stream

    def forget(self, request: str) -> None:
        super().forget(request)
        self._unheard.pop(request, None)
        self._broken.discard(request)

    def delivered(self, batch: Batch, now: float) -> None:
        super().delivered(batch, now)
        for request in batch.chunks:
            self._unheard.pop(request, None)

    def protected(self) -> set[str]:
        return self._plays_until.keys() - self._broken

    def fitting(self, queue: dict[str, Chunk], max_frames: int, now: float) -> list[str]:
        self._broken.update(request for request, until in self._plays_until.items() if until < now)
        chosen = super().fitting({request: queue[request] for request in self._pressing(queue, now)}, max_frames, now)
        if chosen and (chosen[0] in self.protected() or self._unheard.get(chosen[0])):
            totals = accumulate(queue[request].tokens for request in chosen)
            return chosen[: max(1, sum(total <= MOST_URGENT_TOKENS for total in totals))]
        return chosen

    def _pressing(self, queue: dict[str, Chunk], now: float) -> list[str]:
        """Those that are more urgent than the talker's work, in their order."""
        intact = {request: self._plays_until[request] - SAFETY_SECONDS for request in self.protected()}
        owed = [deadline for request, deadline in intact.items() if request not in queue]  # by the talker
        backlog = self._seconds_per_frame * sum(queue[request].frames for request in queue.keys() & self._plays_until)
        in_danger = {request for request in queue.keys() & intact if intact[request] <= now + backlog}
        a_stream_is_new = any(self._unheard.values())

        def can_wait(request: str) -> bool:
            if self._unheard.get(request):
                return False
            if request in intact:
                is_outranked = bool(self._unheard) or any(deadline < intact[request] for deadline in owed)
                return is_outranked and request not in in_danger
            if request in self._broken:
                self._due.setdefault(request, now + queue[request].seconds + BACKLOG_PATIENCE * backlog)
                has_room = len(self._broken) <= MOST_BROKEN
                is_outranked = (a_stream_is_new and has_room) or any(deadline < now for deadline in owed)
            else:
                is_outranked = a_stream_is_new or bool(owed) or (request in self._later and bool(self._unheard))
            return is_outranked and self._due[request] > now

        return sorted((request for request in queue if not can_wait(request)), key=lambda each: each not in in_danger)
