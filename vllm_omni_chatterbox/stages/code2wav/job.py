"""A request as code2wav's order sees it: its listener, the tokens that wait, and the work that they take."""

import math
from dataclasses import dataclass, field, replace

from vllm_omni_chatterbox.model.constants import FRAMES_PER_TOKEN, TOKENS_PER_SECOND
from vllm_omni_chatterbox.request.prompt import SHORT_TOKENS
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.synthesis.playback import Playback

# Work is counted in frames of the flow. Vocoding a token costs 7 of Turbo's on an H100, and 1 of Original's.
TOKEN_WORK = FRAMES_PER_TOKEN + 4
PIECES_FORESEEN = 3  # by then they have stopped growing
GUESSED_SHARE = 0.8  # of a text's real length, as the guess errs on the short side
LARGEST_SIZE = 750  # in tokens; all texts of 30 s or more count as equally long


def chunk_work(given_tokens: int, new_tokens: int) -> int:
    """The flow also goes over the tokens that it is given: the voice's, and those before the chunk."""
    return FRAMES_PER_TOKEN * given_tokens + TOKEN_WORK * new_tokens


@dataclass
class Tally:
    """A batch as jobs join it. Their first chunks are one round, their second ones another; each has an overhead."""

    overhead: int
    rounds: int = 1
    work: float = 0

    def add(self, work: float, rounds: int) -> float:
        """Returns all of its work so far."""
        self.work, self.rounds = self.work + work, max(self.rounds, rounds)
        return self.work + self.rounds * self.overhead


@dataclass(eq=False)
class Job:
    """It begins before its first tokens arrive. The talker sends them in pieces, and a turn takes those that wait."""

    name: str
    settings: Settings
    since: float
    voice_tokens: int
    expected_tokens: int  # a guess; for a text's first segment, of the whole text
    text_began: float = 0  # the same for all segments of a text, and less for an older text
    is_later: bool = False  # not its text's first segment
    is_stream: bool = False
    joins_pieces: bool = False  # into one chunk; otherwise each piece is a chunk
    speed: float = 1
    playback: Playback = field(default_factory=Playback)

    def __post_init__(self) -> None:
        self.is_long = self.is_later or self.expected_tokens > SHORT_TOKENS
        self.pieces: list[int] = []  # the lengths of those that wait
        self.has_ended = False
        self.rendered = 0  # tokens
        self.is_under_way = False  # its turn has begun, so pieces that arrive wait for the next
        self.safe_start = -math.inf  # a new stream that began sooner would catch up with the talker
        self._plan_turn()

    def arrive(self, tokens: int, *, last: bool, now: float = 0, token_seconds: float = 0) -> None:
        """`token_seconds` is the talker's pace for this request, if it is known."""
        self.pieces.append(tokens)
        self.has_ended = last
        self.safe_start = now + self._talkers_lag(token_seconds)
        if not self.is_under_way:
            self._plan_turn()

    def end_turn(self, now: float) -> None:
        self.playback.receive(self.turn_seconds(), now)
        self.rendered, self.is_under_way = self.rendered + sum(self.chunks), False
        del self.pieces[: self._pieces_in_turn]
        self.safe_start = -math.inf
        self._plan_turn()

    def following(self, now: float) -> "Job | None":
        """A guess of its text's next segment, if this turn is its only one. It has the same listener."""
        left = self.expected_tokens - sum(self.chunks)
        if not (self.is_new_stream and self.ends_with_its_turn and left > 0):
            return None
        return replace(self, since=now, is_later=True, expected_tokens=left)

    def place_in_line(self, patience: float) -> float:
        """Until when others may overtake it: `patience` seconds for each token, and for a file as long as it lasts."""
        return self.since + self.size * (patience if self.is_stream else patience + 1 / TOKENS_PER_SECOND)

    def turn_seconds(self) -> float:
        """For how long the listener plays what the turn makes."""
        tokens = sum(self.chunks) - (0 if self.rendered else self.settings.held_back_tokens)
        return max(0, tokens) / TOKENS_PER_SECOND / self.speed

    def is_ripe(self, *, can_wait: bool) -> bool:
        """Whether the pieces that have arrived should be rendered now.

        Each chunk processes the voice prompt again, so few large chunks are cheaper. With `can_wait` the listener still
        has audio, and pieces are gathered up to the largest chunk. Otherwise, up to twice what has been rendered.
        """
        if not self.chunks or not self.joins_pieces or self.has_ended or self.is_under_way:
            return bool(self.chunks)
        largest = self.settings.largest_chunk_tokens
        return sum(self.pieces) >= (largest if can_wait else min(2 * self.rendered, largest))

    def after_first_turn(self) -> tuple[int, int]:
        """A guess of the work and the chunks: a short stream's next turn, or the start of a long one's next segment."""
        if self.is_long:
            chunks, tokens = self._chunks_in_a_full_turn, self.settings.largest_chunk_tokens
        else:
            chunks, tokens = max(1, self._chunks_in_a_full_turn - len(self.chunks)), self.settings.chunk_tokens(1)
        return chunk_work(self.voice_tokens * chunks, tokens), chunks

    def _talkers_lag(self, token_seconds: float) -> float:
        """By how long a coming piece would be late for a listener who began now, or -inf if waiting is no use."""
        heard_seconds, lag = 1 / TOKENS_PER_SECOND / self.speed, -math.inf  # for a token
        if not self.is_new_stream or self.has_ended or not 0 < token_seconds < heard_seconds:
            return lag
        made = in_hand = sum(self.pieces)
        for number in range(len(self.pieces), len(self.pieces) + PIECES_FORESEEN):
            size = self.settings.chunk_tokens(0 if self.joins_pieces else number)
            lasts = (in_hand - self.settings.held_back_tokens) * heard_seconds
            lag, in_hand = max(lag, (in_hand + size - made) * token_seconds - lasts), in_hand + size
            if in_hand > self.expected_tokens / GUESSED_SHARE:
                break
        return lag

    @property
    def _chunks_in_a_full_turn(self) -> int:
        return 3 if self.is_stream and not self.joins_pieces and not self.rendered else 1  # 20, 50 and 125 tokens

    def _plan_turn(self) -> None:
        """Sets the tokens in each of the next turn's `chunks`, and what they take. While none wait, that is a guess."""
        settings, taken = self.settings, self.pieces[:1]
        for tokens in self.pieces[1:]:
            if sum(taken) + tokens > settings.largest_chunk_tokens:
                break
            taken.append(tokens)
        self._pieces_in_turn = len(taken)
        self.chunks = [sum(taken)] if taken and self.joins_pieces else taken
        self.ends_with_its_turn = self.has_ended and len(taken) == len(self.pieces)
        self.is_new_stream = self.is_stream and not self.is_later and not self.rendered
        # For the fair order. What nobody is waiting to hear yet counts as longer than all else.
        known = self.rendered + sum(self.pieces)
        self.size = 2 * LARGEST_SIZE if self.is_later else min(max(self.expected_tokens, known), LARGEST_SIZE)

        most = settings.largest_chunk_tokens if self.is_stream else LARGEST_SIZE
        if self.is_stream and not self.is_later:
            most = min(most, 2 * self.rendered + settings.first_chunk_tokens)
        guess, given = min(self.expected_tokens, most), self.voice_tokens + settings.context_tokens
        self.frames = FRAMES_PER_TOKEN * (given + max(self.chunks or [guess]))  # its share of `max_batch_frames`
        self.work = sum(chunk_work(given, tokens) for tokens in self.chunks or [guess])
        # What the turn may have grown to by the time that it comes.
        chunks = self._chunks_in_a_full_turn if self.is_later and not self.has_ended else 1
        self.owed = self.work if self.has_ended else max(self.work, chunk_work(given * chunks, guess))
        self.owed_chunks = max(len(self.chunks), chunks)
