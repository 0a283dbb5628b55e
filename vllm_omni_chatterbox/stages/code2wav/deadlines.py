"""Which waiting chunks code2wav takes next: those whose listeners will be left in silence soonest."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND

SAFETY_SECONDS = 1.0  # a stream with less left to play ranks before a new one


@dataclass(frozen=True)
class Chunk:
    tokens: int
    tokens_before: int
    is_last: bool
    frames: int  # what it costs the flow


@dataclass
class Deadlines:
    _arrived: dict[str, float] = field(default_factory=dict)
    _playing_since: dict[str, float] = field(default_factory=dict)

    def choose(self, waiting: Mapping[str, Chunk], max_frames: int, now: float) -> list[str]:
        """The most urgent chunks that fit one batch, and always at least one."""
        chosen: list[str] = []
        deadlines = {request: self._deadline(request, chunk, now) for request, chunk in waiting.items()}
        for request in sorted(waiting, key=deadlines.__getitem__):
            if (max_frames := max_frames - waiting[request].frames) < 0 and chosen:
                break
            chosen.append(request)
        return chosen

    def delivered(self, request: str, now: float) -> None:
        self._playing_since.setdefault(request, now)

    def forget(self, request: str) -> None:
        self._arrived.pop(request, None)
        self._playing_since.pop(request, None)

    def _deadline(self, request: str, chunk: Chunk, now: float) -> float:
        if request in self._playing_since:
            return self._playing_since[request] + chunk.tokens_before / TOKENS_PER_SECOND - SAFETY_SECONDS
        # Nobody is listening to a whole file yet. It may wait as long as it lasts, but no longer.
        return self._arrived.setdefault(request, now) + (chunk.tokens / TOKENS_PER_SECOND if chunk.is_last else 0)
