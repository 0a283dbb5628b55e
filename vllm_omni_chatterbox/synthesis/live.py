"""Gathers text that arrives piece by piece into passages that can be spoken."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from concurrent.futures import Future
from enum import Enum, auto
from threading import Thread
from typing import Any

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.live import LiveSplitter

STALL_SECONDS = 0.3

_END: Any = object()


class Flush(Enum):
    """Among the pieces, it asks for the text before it to be spoken without waiting for more."""

    SENTENCES = auto()
    ALL = auto()


async def passages(
    pieces: AsyncIterable[str | Flush], language: str, *, normalize: bool = True, lexicon: Lexicon | None = None
) -> AsyncGenerator[str, None]:
    splitter, source = LiveSplitter(language, normalize=normalize, lexicon=lexicon), aiter(pieces)
    while True:
        arrival = asyncio.ensure_future(anext(source, _END))
        try:
            if not (await asyncio.wait([arrival], timeout=STALL_SECONDS))[0] and (passage := splitter.pause()):
                yield passage
            piece = await arrival
        finally:
            arrival.cancel()
        if piece is _END:
            break
        if isinstance(piece, Flush):
            passage = splitter.flush() if piece is Flush.ALL else splitter.pause()
        elif isinstance(piece, str | None):  # a chat stream's last delta is None
            passage = splitter.feed(piece or "")
        else:
            raise InvalidRequest("input", f"the pieces must be strings, not {type(piece).__name__}")
        if passage.strip():
            yield passage
    if (passage := splitter.finish()).strip():
        yield passage


async def off_loop(pieces: Iterable[str]) -> AsyncGenerator[str, None]:
    """Reads a blocking iterator on daemon threads, so that one that never returns cannot hold up an exit."""
    source = iter(pieces)

    def read(result: Future[str]) -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(next(source, _END))
            except Exception as error:
                result.set_exception(error)

    while True:
        result: Future[str] = Future()
        Thread(target=read, args=(result,), daemon=True).start()
        if (piece := await asyncio.wrap_future(result)) is _END:
            return
        yield piece
