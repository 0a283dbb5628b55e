"""How tokens pass from the talker to code2wav: in numbered pieces, through the stage config's connector.

vLLM-Omni would hand code2wav one piece a step. We fetch them all as they come, so that a turn can take several.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS
from vllm_omni_chatterbox.model.t3.sampling import NOT_FINITE
from vllm_omni_chatterbox.request.prompt import Information
from vllm_omni_chatterbox.settings import Settings

logger = logging.getLogger(__name__)

STAGES = ("0", "1")  # from and to


class Piece(TypedDict):
    tokens: list[int]
    last: bool
    seed: int  # as the talker has it: code2wav gets the prompt from before a missing one was chosen
    fault: str  # why the request fails, or nothing
    token_seconds: float  # the talker's pace for this request, or 0 until its second step


def piece_key(request_id: str, number: int | str) -> str:
    """As vLLM-Omni names a chunk."""
    return f"{request_id}_{STAGES[0]}_{number}"


def joins_pieces(information: Information, settings: Settings) -> bool:
    """Whether code2wav may render several as one chunk. With a seed it may not, or the audio would follow the load."""
    return settings.adaptive_chunks and information.get("any_chunking", False)


def unused_producer(*_: Any, **__: Any) -> None:
    """A pipeline with async chunks must name a function that makes them. The talker's scheduler sends ours."""


class Outbox:
    """The talker's side of one request."""

    def __init__(self, connector: Any, request_id: str, information: Information, settings: Settings) -> None:
        self._connector, self._request_id, self._information = connector, request_id, information
        self._settings, self._is_stream = settings, information["chunked"] and settings.chunking
        self._joins_pieces = joins_pieces(information, settings)
        self._pieces = self._sent = 0
        self._size = settings.chunk_tokens(0)  # of the next piece
        self._first_step: tuple[float, int] | None = None  # when it ended, and its tokens
        self._token_seconds = 0.0

    def send(self, generated: Sequence[int], *, ended: bool) -> None:
        """Sends every piece that `generated`, the request's tokens so far, has filled. At its end, also the rest."""
        now, count = time.monotonic(), len(generated)
        began, tokens = self._first_step = self._first_step or (now, count)
        self._token_seconds = (now - began) / max(1, count - tokens)
        while self._is_stream and self._sent + self._size <= count - ended:
            self._put(generated[self._sent : self._sent + self._size], last=False)
            if not self._joins_pieces:
                self._size = self._settings.chunk_tokens(self._pieces)
        if ended:
            self._put(generated[self._sent :], last=True)
            self._warn_at_limit(generated)

    def _put(self, tokens: Sequence[int], *, last: bool) -> None:
        piece = Piece(
            tokens=[token for token in tokens if token < AUDIO_TOKENS],
            last=last,
            seed=self._information["seed"],
            fault="the talker's logits are not finite" if NOT_FINITE in tokens else "",
            token_seconds=self._token_seconds,
        )
        if not self._connector.put(*STAGES, piece_key(self._request_id, self._pieces), piece)[0]:
            logger.error("The tokens of request %s could not be sent to code2wav", self._request_id)
        self._pieces, self._sent = self._pieces + 1, self._sent + len(tokens)

    def _warn_at_limit(self, generated: Sequence[int]) -> None:
        """vLLM-Omni's own ways in have only the log to say so."""
        cut_short = len(generated) > self._information["token_limit"] or generated[-1] < AUDIO_TOKENS
        if cut_short and "caller_warns" not in self._information:
            logger.warning("Request %s ended at its token limit, and may be cut short", self._request_id)


@dataclass
class _Awaited:
    name: str
    request_id: str
    number: int
    since: float


class Inbox:
    """Code2wav's side of all requests."""

    def __init__(self, connector: Any, timeout: float) -> None:
        """A request fails when no piece has come for `timeout` seconds, unless that is 0."""
        self._connector, self._timeout = connector, timeout
        self._awaited: dict[str, _Awaited] = {}  # by the key of its next piece

    def expect(self, name: str, request_id: str, number: int = 0) -> None:
        self._awaited[piece_key(request_id, number)] = _Awaited(name, request_id, number, time.monotonic())

    def forget(self, name: str) -> None:
        self._awaited = {key: awaited for key, awaited in self._awaited.items() if awaited.name != name}

    def fetch(self) -> Iterator[tuple[str, Piece]]:
        """All that have come, each with the name under which it was expected."""
        keys, arrived = list(self._awaited), getattr(self._connector, "arrived", list)
        while keys:
            looked_for, keys = arrived(keys), []
            for key in looked_for:
                if found := self._connector.get(*STAGES, key):
                    awaited, piece = self._awaited.pop(key), found[0]
                    if not piece["last"]:
                        self.expect(awaited.name, awaited.request_id, awaited.number + 1)
                        keys.append(piece_key(awaited.request_id, awaited.number + 1))
                    yield awaited.name, piece
        oldest = next(iter(self._awaited), None)
        if oldest and 0 < self._timeout < time.monotonic() - self._awaited[oldest].since:
            fault = f"no tokens came from the talker for {self._timeout:.0f} s"
            yield self._awaited.pop(oldest).name, Piece(tokens=[], last=True, seed=0, fault=fault, token_seconds=0)
