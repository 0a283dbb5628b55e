"""What the routes share, and the server's life from warm-up to exit."""

import asyncio
import hashlib
import json
import logging
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastapi import FastAPI
from starlette.requests import HTTPConnection

from vllm_omni_chatterbox.checkpoint.digest import checkpoint_digest
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.host.patches import adapter_of
from vllm_omni_chatterbox.quality.aligner import load_aligner
from vllm_omni_chatterbox.quality.verifier import load_verifier
from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.http.queue import Queue
from vllm_omni_chatterbox.server.watchdog import watch_for_hangs
from vllm_omni_chatterbox.settings import audible
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.text.lexicon import Lexicon

if TYPE_CHECKING:
    from vllm_omni_chatterbox.host.adapter import ChatterboxAdapter

logger = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
LAST_WORDS_SECONDS = 2.0  # for requests to report a dead engine to their clients
TRIAL_SECONDS = 10.0

# vLLM-Omni's `main` returns normally whatever happened, so the command asks here for its exit code.
engine_died = threading.Event()


class Service:
    synthesizer: Synthesizer
    adapter: "ChatterboxAdapter"

    def __init__(self, config: ServerConfig) -> None:
        self.config = config
        self.queue = Queue(config.max_requests)
        self._stop_requested, self._stop_now = asyncio.Event(), asyncio.Event()
        self._trial: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        self.adapter = adapter_of(app.state)
        self.adapter.uploads_go_to_our_store = True
        self.synthesizer = self.adapter.synthesizer
        if self.config.lexicon:
            self.synthesizer.model.lexicon = Lexicon.read(Path(self.config.lexicon))
        self.synthesizer.logs_warnings = False
        self.synthesizer.aligner = load_aligner(self.config.word_timestamps, self.config.aligner)
        self.synthesizer.verifier = load_verifier(self.config.recognizer, self.config.verify_tries)
        for number in (signal.SIGTERM, signal.SIGINT):  # in place of vLLM-Omni's, which stop the engine first
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        tasks = [asyncio.create_task(work(app.state.server)) for work in (self._watch_engine, self._drain)]
        if self.config.watchdog_seconds:
            tasks.append(asyncio.create_task(watch_for_hangs(self.synthesizer, self.config.watchdog_seconds)))
        args = app.state.args
        address = f"[{args.host}]" if ":" in (args.host or "") else args.host
        logger.info("Ready at %s://%s:%s", "https" if args.ssl_certfile else "http", address, args.port)
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    @cached_property
    def fingerprint(self) -> str:
        """Of all on the server's side that shapes the sound. It reads the weights, which takes seconds."""
        model, settings = self.synthesizer.model, audible(self.adapter.settings.model_dump(exclude_defaults=True))
        parts = [checkpoint_digest(model.checkpoint), settings, dict(model.lexicon.entries)]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    async def check_health(self) -> None:
        engine = self.synthesizer.engine
        await engine.check_health()
        if self.queue.draining:
            raise SynthesisError("the server is shutting down")
        if engine.last_request_failed:  # that request's fault, or everyone's?
            if self._trial is None or self._trial.done():
                self._trial = asyncio.create_task(self.synthesizer.try_out())
            try:
                await asyncio.wait_for(asyncio.shield(self._trial), TRIAL_SECONDS)
            except TimeoutError:
                raise SynthesisError(f"a trial synthesis has not ended in {TRIAL_SECONDS:g} s") from None

    def _on_signal(self) -> None:
        (self._stop_now if self._stop_requested.is_set() else self._stop_requested).set()

    async def _watch_engine(self, server: Any) -> None:
        while not server.should_exit:  # from then on the engine stops on purpose
            if await self._has_died():
                self._stop_requested.set()
                await asyncio.sleep(LAST_WORDS_SECONDS)
                self._stop_now.set()
                return
            await asyncio.sleep(WATCH_SECONDS)

    async def _has_died(self) -> bool:
        try:
            if not engine_died.is_set():
                await self.synthesizer.engine.check_health()
        except SynthesisError as error:
            logger.error("Exiting: %s", error)
            engine_died.set()
        return engine_died.is_set()

    async def _drain(self, server: Any) -> None:
        await self._stop_requested.wait()
        self.queue.draining = True
        if not self.queue.empty.is_set():
            logger.info("Finishing the requests under way; a second signal stops at once")
        waits = [asyncio.create_task(event.wait()) for event in (self.queue.empty, self._stop_now)]
        await asyncio.wait(waits, timeout=self.config.drain_seconds, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        self.queue.cut_short()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.queue.empty.wait(), LAST_WORDS_SECONDS)
        await asyncio.sleep(0.1)  # a request gives up its place before it sends its error
        await self._has_died()  # its failed requests may have ended the drain before the watch noticed
        server.should_exit = True
        await asyncio.sleep(LAST_WORDS_SECONDS)  # the last bytes may still be in a socket's buffer
        server.force_exit = True


def service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.chatterbox
