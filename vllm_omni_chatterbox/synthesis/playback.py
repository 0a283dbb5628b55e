"""Follows a listener who plays a stream as it comes, so that the engine can be told when each segment is needed."""

from dataclasses import dataclass

from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND
from vllm_omni_chatterbox.text.split import weigh

BRISK_WEIGHT_PER_SECOND = 20  # so that a guess errs on the early side


@dataclass
class Playback:
    speed: float
    _ends_at: float = 0

    def add(self, pause: float, seconds: float, now: float) -> float:
        """Returns when the listener reaches the pause, which is sent with the speech. One who ran dry waits now."""
        begins = max(self._ends_at, now)
        self._ends_at = begins + pause + seconds / self.speed
        return begins

    def correct(self, guessed: float, seconds: float) -> None:
        self._ends_at += (seconds - guessed) / self.speed


def guess_seconds(spoken: str, token_limit: int) -> float:
    return min(weigh(spoken) / BRISK_WEIGHT_PER_SECOND, token_limit / TOKENS_PER_SECOND)
