"""Text that a client is still sending, and the limits on it. Every protocol that takes text in pieces uses this."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import groupby

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.options import MAX_CHARACTERS
from vllm_omni_chatterbox.server.http.trace import Trace
from vllm_omni_chatterbox.synthesis.live import Flush

IDLE_SECONDS = 30  # a request holds a place in the queue while it waits for text
AFTER_A_FLUSH_SECONDS = 0.5  # some clients flush every sentence, and those should still be one request


class LiveText:
    """One task adds pieces, and another reads them as one request, or as several if the writer falls quiet."""

    def __init__(self) -> None:
        self.finished = asyncio.Event()
        self._unread: list[str | Flush] = []
        self._size = 0  # of the request under way, with what is unread
        self.has_words = False  # among what is unread
        self._is_too_long = False
        self._news, self._quiet_at = asyncio.Event(), time.monotonic() + IDLE_SECONDS

    @property
    def unread(self) -> str:
        return "".join(piece for piece in self._unread if isinstance(piece, str))

    def add(self, text: str) -> None:
        self._size += len(text)
        self._is_too_long |= self._size > MAX_CHARACTERS
        if text and not self._is_too_long:
            self._unread.append(text)
            self.has_words |= not text.isspace()
        self._announce(IDLE_SECONDS)

    def flush(self, extent: Flush = Flush.ALL) -> None:
        """Has the text so far spoken, without waiting for what follows it."""
        if not self._is_too_long:
            self._unread.append(extent)
        self._announce(AFTER_A_FLUSH_SECONDS if extent is Flush.ALL else IDLE_SECONDS)

    def finish(self) -> None:
        self.finished.set()
        self._news.set()

    async def has_more(self) -> bool:
        """Waits until there is something for another request to say, or until the text is finished."""
        while not (self.has_words or self._is_too_long or self.finished.is_set()):
            self._news.clear()
            await self._news.wait()
        return self.has_words or self._is_too_long

    async def arriving(self, trace: Trace | None = None) -> AsyncGenerator[str | Flush, None]:
        """One request's pieces. They end when the text is finished, or when its writer has fallen quiet.

        Args:
            trace: It counts their characters.

        Raises:
            InvalidRequest: They come to more characters than a request may have.
        """
        while True:
            self._news.clear()
            if self._is_too_long:
                raise InvalidRequest("input", f"it may have at most {MAX_CHARACTERS} characters")
            if self._unread:
                pieces, self._unread, self.has_words = self._unread, [], False
                for piece in _joined(pieces):
                    if trace and isinstance(piece, str):
                        trace.characters = (trace.characters or 0) + len(piece)
                    yield piece
            elif self.finished.is_set() or (patience := self._quiet_at - time.monotonic()) <= 0:
                self._size = 0
                return
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), patience)

    def _announce(self, patience: float) -> None:
        self._quiet_at = time.monotonic() + patience
        self._news.set()


def _joined(pieces: list[str | Flush]) -> list[str | Flush]:
    """Pieces that have piled up are read at one go."""
    joined: list[str | Flush] = []
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        alike = list(run)
        joined += ["".join(map(str, alike))] if is_text else alike
    return joined
