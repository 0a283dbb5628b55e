"""Where a request's tokens are cut into chunks."""

from dataclasses import dataclass

from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND
from vllm_omni_chatterbox.settings import Settings

# How long before its listener runs dry a chunk must leave, when the talker is idle and when it is full.
LEAD_SECONDS_IDLE, LEAD_SECONDS_FULL = 0.1, 0.3
TOKENS_THAT_DOUBLE_THE_LEAD = 100


@dataclass
class ChunkSizes:
    """Fixed sizes depend on the request alone, so a seed gives the same audio under any load.

    Adaptive ones wait for as long as the listener has audio left, since each chunk pays for the voice prompt again.
    """

    settings: Settings
    adaptive: bool
    _chunks: int = 0
    _sent: int = 0
    _playing_since: float = 0

    @property
    def must_cut_at(self) -> int:
        """The count of tokens that the chunk under way may not pass."""
        is_fixed = not self.adaptive or self._chunks == 0
        return self._sent + (self._fixed_size if is_fixed else self.settings.largest_chunk_tokens)

    def is_due(self, tokens: int, now: float, load: float) -> bool:
        """`load` is the share of the talker's slots that are in use."""
        if tokens >= self.must_cut_at:
            return True
        if not self.adaptive or self._chunks == 0:
            return False
        waiting = tokens - self._sent
        slack = self._playing_since + (self._sent - self.settings.held_back_tokens) / TOKENS_PER_SECOND - now
        lead = LEAD_SECONDS_IDLE + load * (LEAD_SECONDS_FULL - LEAD_SECONDS_IDLE)
        # A stream that is late anyway would only be slowed by small chunks.
        least = self.settings.first_chunk_tokens if slack > 0 else self._fixed_size
        return waiting >= least and slack <= lead * (1 + waiting / TOKENS_THAT_DOUBLE_THE_LEAD)

    def cut(self, tokens: int, now: float) -> None:
        if self._chunks == 0:
            self._playing_since = now
        self._chunks, self._sent = self._chunks + 1, tokens

    @property
    def _fixed_size(self) -> int:
        return self.settings.chunk_tokens(self._chunks)
