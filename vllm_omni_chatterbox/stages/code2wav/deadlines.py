"""Which waiting chunks code2wav takes next. Streams that are playing come first, and new work waits for room."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND

SAFETY_SECONDS = 1.0  # a stream with less left to play ranks before all new work
SHARE_OF_SLACK = 0.5  # for a batch with new work in it; the rest is for the chunk of the stream that waits behind it
PACE_MEMORY = 0.7
BACKLOG_PATIENCE = 2  # what nobody is about to hear may also wait this many times as long as the waiting chunks take
MOST_PAUSED = 6  # each keeps its activations in memory


@dataclass(frozen=True)
class Chunk:
    tokens: int
    is_whole_file: bool
    frames: int  # what it costs the flow
    seconds: float  # of audio that it lets out


@dataclass(eq=False)
class Batch:
    chunks: dict[str, Chunk]
    spent: float = 0  # seconds so far


@dataclass
class Deadlines:
    _later: set[str] = field(default_factory=set)
    _due: dict[str, float] = field(default_factory=dict)
    _plays_until: dict[str, float] = field(default_factory=dict)
    _paused: list[Batch] = field(default_factory=list)
    _seconds_per_frame: float = 0

    def expect(self, request: str, *, is_stream: bool, is_later: bool) -> None:
        """The talker has been given it."""
        if is_later:
            self._later.add(request)

    def needed_at(self, request: str, when: float) -> None:
        """A listener will reach this later segment then. Where few streams keep up, it changes nothing."""

    def choose(self, arrived: Mapping[str, Chunk], max_frames: int, now: float) -> Batch:
        """The most urgent chunks that fit one batch, or the paused batch that holds the most urgent.

        It is empty if they would all break a stream that is playing.
        """
        paused_in = {request: batch for batch in self._paused for request in batch.chunks}
        waiting = {request: batch.chunks[request] for request, batch in paused_in.items()} | dict(arrived)
        backlog = self._seconds_per_frame * sum(chunk.frames for chunk in waiting.values())
        ranks = {request: self._rank(request, chunk, backlog, now) for request, chunk in waiting.items()}
        queue = {request: waiting[request] for request in sorted(waiting, key=ranks.__getitem__)}
        if not (chosen := self.fitting(queue, max_frames, now)):
            return Batch({})
        if chosen[0] in paused_in:
            return paused_in[chosen[0]]
        if len(self._paused) >= MOST_PAUSED:
            return self._paused[-1]
        return Batch({request: waiting[request] for request in chosen if request not in paused_in})

    def ran(self, batch: Batch, started: float, now: float, *, paused: bool) -> None:
        batch.spent += now - started
        self._paused = [other for other in self._paused if other is not batch] + [batch] * paused
        if not paused:
            self.delivered(batch, now)

    def forget(self, request: str) -> None:
        self._later.discard(request)
        self._due.pop(request, None)
        self._plays_until.pop(request, None)
        for batch in self._paused:
            batch.chunks.pop(request, None)
        self._paused = [batch for batch in self._paused if batch.chunks]

    def delivered(self, batch: Batch, now: float) -> None:
        for request, chunk in batch.chunks.items():
            self._plays_until[request] = max(self._plays_until.get(request, now), now) + chunk.seconds
            self._due.pop(request, None)
        if frames := sum(chunk.frames for chunk in batch.chunks.values()):
            pace = batch.spent / frames
            self._seconds_per_frame = PACE_MEMORY * (self._seconds_per_frame or pace) + (1 - PACE_MEMORY) * pace

    def _rank(self, request: str, chunk: Chunk, backlog: float, now: float) -> tuple[bool, float]:
        if request in self._plays_until:
            deadline = self._plays_until[request] - SAFETY_SECONDS
            return deadline > now, deadline
        # Nobody is listening to a whole file yet. It may wait as long as it lasts, but no longer.
        patience = chunk.tokens / TOKENS_PER_SECOND + (request in self._later) * BACKLOG_PATIENCE * backlog
        return True, self._due.setdefault(request, now + chunk.is_whole_file * patience)

    def protected(self) -> set[str]:
        """The streams that new work must not break."""
        return set(self._plays_until)

    def fitting(self, queue: dict[str, Chunk], max_frames: int, now: float) -> list[str]:
        ends = (self._plays_until[request] for request in self.protected())
        slack = min((until - now for until in ends if until > now), default=math.inf)
        chosen, frames = list[str](), 0
        for request, chunk in queue.items():
            with_it = frames + chunk.frames
            if chosen and with_it > max_frames:
                break
            seconds = with_it * self._seconds_per_frame
            if request in self._plays_until:
                fits = not chosen or not frames * self._seconds_per_frame <= slack < seconds
            else:
                fits = seconds <= SHARE_OF_SLACK * slack
            if fits:
                chosen.append(request)
                frames = with_it
        return chosen
