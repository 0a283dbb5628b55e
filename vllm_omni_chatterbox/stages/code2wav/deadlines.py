"""Which waiting chunks code2wav takes next. Streams that are playing come first, and new work waits for room."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND

SAFETY_SECONDS = 1.0  # a stream with less left to play ranks before all new work
SHARE_OF_SLACK = 0.5  # for a batch with new work in it; the rest is for the chunk of the stream that waits behind it
PACE_MEMORY = 0.7


@dataclass(frozen=True)
class Chunk:
    tokens: int
    is_whole_file: bool
    frames: int  # what it costs the flow
    seconds: float  # of audio that it lets out


@dataclass
class Deadlines:
    _arrived: dict[str, float] = field(default_factory=dict)
    _plays_until: dict[str, float] = field(default_factory=dict)
    _seconds_per_frame: float = 0

    def choose(self, waiting: Mapping[str, Chunk], max_frames: int, now: float) -> list[str]:
        """The most urgent chunks that fit one batch. It is empty if they would all break a stream that is playing."""
        slack = min((until - now for until in self._plays_until.values() if until > now), default=math.inf)
        chosen, frames = list[str](), 0
        ranks = {request: self._rank(request, chunk, now) for request, chunk in waiting.items()}
        for request in sorted(waiting, key=ranks.__getitem__):
            with_it = frames + waiting[request].frames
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

    def delivered(self, chunks: Mapping[str, Chunk], started: float, now: float) -> None:
        for request, chunk in chunks.items():
            self._plays_until[request] = max(self._plays_until.get(request, now), now) + chunk.seconds
        if frames := sum(chunk.frames for chunk in chunks.values()):
            pace = (now - started) / frames
            self._seconds_per_frame = PACE_MEMORY * (self._seconds_per_frame or pace) + (1 - PACE_MEMORY) * pace

    def forget(self, request: str) -> None:
        self._arrived.pop(request, None)
        self._plays_until.pop(request, None)

    def _rank(self, request: str, chunk: Chunk, now: float) -> tuple[bool, float]:
        if request in self._plays_until:
            deadline = self._plays_until[request] - SAFETY_SECONDS
            return deadline > now, deadline
        # Nobody is listening to a whole file yet. It may wait as long as it lasts, but no longer.
        return True, self._arrived.setdefault(request, now) + chunk.is_whole_file * chunk.tokens / TOKENS_PER_SECOND
