"""How the server ends: on a signal, or when its engine has died."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.server.http.queue import Queue
from vllm_omni_chatterbox.synthesis.engine import Engine

logger = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
LAST_WORDS_SECONDS = 2.0  # for requests to report a dead engine to their clients

# Why the server ended, if it was not asked to. vLLM-Omni's `main` does not pass that on, so the command looks here.
failures: list[str] = []


class Shutdown:
    def __init__(self, server: Any, queue: Queue, engine: Engine, drain_seconds: float) -> None:
        """`server` is uvicorn's."""
        self._server, self._queue, self._engine, self._drain_seconds = server, queue, engine, drain_seconds
        self._requested, self._now = asyncio.Event(), asyncio.Event()

    def on_signal(self) -> None:
        """The first begins a drain, and the second ends it."""
        (self._now if self._requested.is_set() else self._requested).set()

    async def watch_engine(self) -> None:
        while not self._server.should_exit:  # from then on the engine stops on purpose
            if await self._engine_has_died():
                self._requested.set()
                await asyncio.sleep(LAST_WORDS_SECONDS)
                self._now.set()
                return
            await asyncio.sleep(WATCH_SECONDS)

    async def drain(self, before_exit: Callable[[], Awaitable[None]] | None = None) -> None:
        """Waits for the word, lets the requests under way finish, and ends the server."""
        await self._requested.wait()
        queue, deadline = self._queue, time.monotonic() + self._drain_seconds
        queue.draining = True
        if not queue.empty.is_set():
            logger.info("Finishing the requests under way; a second signal stops at once")
        await _first_of(deadline, queue.empty, self._now)
        queue.cut_short()
        with suppress(TimeoutError):
            await asyncio.wait_for(queue.empty.wait(), LAST_WORDS_SECONDS)
        await asyncio.sleep(0.1)  # a request gives up its place before it sends its error
        await self._engine_has_died()  # its failed requests may have ended the drain before the watch noticed
        if before_exit:
            await before_exit()
        # uvicorn now ends with its last connection. A listener may not yet have taken the end of a finished stream.
        self._server.should_exit = True
        await asyncio.sleep(LAST_WORDS_SECONDS)
        await _first_of(deadline, self._now)
        self._server.force_exit = True

    async def _engine_has_died(self) -> bool:
        try:
            if not failures:
                await self._engine.check_health()
        except SynthesisError as error:
            failures.append(str(error))
        return bool(failures)


async def _first_of(deadline: float, *events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=max(0, deadline - time.monotonic()), return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
