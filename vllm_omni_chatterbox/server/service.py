"""What the routes share, and the server's life from warm-up to exit."""

import asyncio
import logging
import signal
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fastapi import FastAPI
from starlette.requests import HTTPConnection

from vllm_omni_chatterbox.documents.tables import read_lexicon
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.host.cpu.stage_template import release_templates
from vllm_omni_chatterbox.host.launch import encode_voices_on_gpu
from vllm_omni_chatterbox.host.serving import Host
from vllm_omni_chatterbox.quality.aligner import load_aligner
from vllm_omni_chatterbox.quality.verifier import load_verifier
from vllm_omni_chatterbox.server.config import OTHERS_MODEL_PREFIXES, ServerConfig
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.queue import Queue
from vllm_omni_chatterbox.server.identity import Identity
from vllm_omni_chatterbox.server.watchdog import watch_for_hangs
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.voices.library import Speaker

logger = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
LAST_WORDS_SECONDS = 2.0  # for requests to report a dead engine to their clients
TRIAL_SECONDS = 10.0

# vLLM-Omni's `main` returns normally whatever happened, so the command asks here for its exit code.
engine_died = threading.Event()


class Service:
    synthesizer: Synthesizer
    host: Host
    served_names: Sequence[str] = ()

    def __init__(self, config: ServerConfig) -> None:
        self.config = config
        self.queue = Queue(config.max_requests)
        self._stop_requested, self._stop_now = asyncio.Event(), asyncio.Event()
        self._trial: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        release_templates()
        self.host = host = Host(app.state.engine_client)
        self.served_names = app.state.args.served_model_name or ()
        if self.config.lexicon:
            host.model.lexicon = read_lexicon(Path(self.config.lexicon))
        self.synthesizer = host.shared_synthesizer(
            verifier=load_verifier(self.config.recognizer, self.config.verify_tries),
            aligner=load_aligner(self.config.word_timestamps, self.config.aligner),
            logs_warnings=False,
        )
        await self.synthesizer.try_out()
        await asyncio.to_thread(encode_voices_on_gpu, host.model.voices, app.state.engine_client)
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

    @property
    def adapter(self) -> Any:
        """Until the sockets call `find_speaker` and `host` themselves."""
        return SimpleNamespace(find_speaker=self.find_speaker, text_splitter=self.host.text_splitter)

    async def find_speaker(self, voice: str | None, ref_audio: str | None = None) -> Speaker:
        """The voice that a request names, or that of its clip. Raises `InvalidRequest` if there is none."""
        voices = self.synthesizer.model.voices
        if ref_audio:
            return await voices.find_async(await self.host.fetch_reference(ref_audio), "ref_audio")
        return await voices.find_async(voice)

    def check_model(self, name: str | None, field: str = "model") -> None:
        """Raises a 404 unless `name` is empty or means the loaded model. `field` is where the client gave it."""
        model = self.synthesizer.model
        ours = [model.name, "chatterbox", f"chatterbox-{model.name}", *self.served_names]
        if name and name.lower() not in map(str.lower, ours) and not name.lower().startswith(OTHERS_MODEL_PREFIXES):
            message = f"this server has loaded the model {model.name}, not {name[:100]!r}"
            raise Refusal(404, "model_not_found", f"{field}: {message}; ask for {model.name}, or for tts-1", field)

    @cached_property
    def identity(self) -> Identity:
        return Identity(self.host)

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
