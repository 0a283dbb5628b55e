"""`--unload-after`: an engine whose stages end while nobody needs them."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
from vllm_omni_chatterbox.engines.omni.replicas import Look
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.request.prompt import Prompt
from vllm_omni_chatterbox.server.http.errors import Refusal

logger = logging.getLogger(__name__)


class UnloadingEngine:
    """Stands in for an `OmniEngine`. Only `run` loads it, and all else is answered by the one that ran last."""

    def __init__(self, engine: OmniEngine, start: Callable[[], OmniEngine], idle_seconds: float) -> None:
        self._engine, self._start, self._idle_seconds = engine, start, idle_seconds
        self.is_loaded = True
        self._users = 0
        self._timer: asyncio.TimerHandle | None = None
        self._unloading: asyncio.Task[None] | None = None
        self._loading: asyncio.Task[None] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    @property
    def last_request_failed(self) -> bool:
        return self.is_loaded and self._engine.last_request_failed

    @property
    def silent_since(self) -> float | None:
        return self._engine.silent_since if self.is_loaded else None

    def look_at_replicas(self, *, engine_is_silent: bool) -> list[Look]:
        return self._engine.look_at_replicas(engine_is_silent=engine_is_silent) if self.is_loaded else []

    async def check_health(self) -> None:
        if self.is_loaded:
            await self._engine.check_health()

    async def run(self, prompt: Prompt) -> AsyncGenerator[Samples, None]:
        """Waits for the engine. Raises a 503 if it cannot be loaded; the next request then tries again."""
        self._users += 1
        try:
            if not self.is_loaded:
                self._loading = self._loading or asyncio.create_task(self._load())
                await asyncio.shield(self._loading)  # others may wait for it too
            async with aclosing(self._engine.run(prompt)) as chunks:
                async for samples in chunks:
                    yield samples
        finally:
            self._users -= 1
            self.restart_clock()

    def restart_clock(self) -> None:
        """The idle time begins now."""
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._unload_if_idle)

    async def close(self) -> None:
        """Ends the stages, also those that are still starting."""
        while self._loading:
            self._engine.give_up("the server is shutting down")  # which kills every stage of this process
            await asyncio.wait([self._loading], timeout=0.1)
        self._unload()
        if self._unloading:
            await self._unloading

    def _unload_if_idle(self) -> None:
        if self.is_loaded and not self._users:
            logger.info("Unloading the engine after %g s without work", self._idle_seconds)
            self._unload()

    def _unload(self) -> None:
        """It does not wait between the check and the change, so no request gets an engine that is about to end."""
        if self.is_loaded:
            self.is_loaded = False
            self._unloading = asyncio.create_task(self._engine.stop())

    async def _load(self) -> None:
        logger.info("Loading the engine")
        started = time.monotonic()
        try:
            if self._unloading:
                await asyncio.wait([self._unloading])
            self._engine, self.is_loaded = await asyncio.to_thread(self._start), True
        except Exception as error:
            logger.error("The engine could not be loaded: %s", error)
            reason = error if isinstance(error, SynthesisError) else "a stage failed to start"
            raise Refusal(503, "engine_unavailable", f"the engine could not be loaded: {reason}") from error
        finally:
            self._loading = None
        logger.info("Loaded in %.0f s", time.monotonic() - started)
        self.restart_clock()  # whoever asked for it may have left
