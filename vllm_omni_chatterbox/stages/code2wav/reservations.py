"""Deadlines for a GPU. Time is set aside for every stream's next chunk, and new work gets only what is left."""

import math
from dataclasses import dataclass, field

from vllm_omni_chatterbox.model.s3gen.shapes import FLOW_OVERHEAD
from vllm_omni_chatterbox.stages.code2wav.deadlines import PACE_MEMORY, Batch, Chunk, Deadlines

# Work is counted in frames of the flow. Vocoding a token costs 7 of Turbo's on an H100, and 1 of Original's.
TOKEN_WORK = 4
LARGEST_WORK = 1750  # 200 tokens in a voice of 10 s
FORGETTING = 0.98
MARGIN = 1.5  # for padding, and for the talker's turns on the card
URGENT_SECONDS = 0.6  # chunks due this soon share a batch in any case: one by one they would all be later

Owed = list[tuple[float, float]]  # when each chunk is due, and its work


@dataclass
class Reservations(Deadlines):
    _seconds_per_work: float = 0
    _unseen_work: float = LARGEST_WORK  # of a chunk that has not come: about the largest recent second chunk
    _just_begun: set[str] = field(default_factory=set)

    def needed_at(self, request: str, when: float) -> None:
        self._plays_until[request] = when

    def forget(self, request: str) -> None:
        super().forget(request)
        self._just_begun.discard(request)

    def delivered(self, batch: Batch, now: float) -> None:
        for request, chunk in batch.chunks.items():
            if request in self._just_begun:
                self._just_begun.remove(request)
                self._unseen_work = max(_work(chunk), FORGETTING * self._unseen_work)
            elif request not in self._plays_until:
                self._just_begun.add(request)
        pace = batch.spent / (FLOW_OVERHEAD + sum(map(_work, batch.chunks.values())))
        self._seconds_per_work = PACE_MEMORY * (self._seconds_per_work or pace) + (1 - PACE_MEMORY) * pace
        super().delivered(batch, now)

    def fitting(self, queue: dict[str, Chunk], max_frames: int, now: float) -> list[str]:
        chosen: dict[str, Chunk] = {}
        frames, spare, admitting = 0, self._time_to_spare({}, queue, now), True
        for request, chunk in queue.items():
            if chosen and frames + chunk.frames > max_frames:
                break
            if (until := self._plays_until.get(request)) is None and not admitting:
                continue
            with_it = self._time_to_spare(chosen | {request: chunk}, queue, now)
            if until is None:  # in their order, or a long file would wait for ever
                takes = admitting = with_it >= 0 or (not chosen and spare == math.inf)
            else:
                takes = with_it >= min(0, spare) or until <= now + URGENT_SECONDS
            if takes:
                chosen[request], frames, spare = chunk, frames + chunk.frames, with_it
        return list(chosen)

    def _time_to_spare(self, batch: dict[str, Chunk], queue: dict[str, Chunk], now: float) -> float:
        """The least for any stream that has not run dry, if the next chunks follow this batch by their deadlines."""
        end = now + self._seconds(sum(map(_work, batch.values())))
        spare, owed = math.inf, Owed()
        for request, until in self._plays_until.items():
            if until > now and request in batch:
                spare = min(spare, until - end)
            elif until > now:
                owed.append((until, _work(queue[request]) if request in queue else self._unseen_work))
        for request, chunk in batch.items():
            if not chunk.is_whole_file:
                owed.append((max(end, self._plays_until.get(request, end)) + chunk.seconds, self._unseen_work))
        total = 0.0
        for until, work in sorted(owed):
            total += work
            spare = min(spare, until - end - self._seconds(total))
        return spare

    def _seconds(self, work: float) -> float:
        return MARGIN * self._seconds_per_work * (FLOW_OVERHEAD + work)


def _work(chunk: Chunk) -> int:
    return chunk.frames + TOKEN_WORK * chunk.tokens
