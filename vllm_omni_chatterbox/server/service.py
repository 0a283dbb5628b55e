"""What the routes share, and the server's life from warm-up to exit."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

from fastapi import FastAPI
from starlette.requests import HTTPConnection

from vllm_omni_chatterbox.documents.tables import read_lexicon
from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
from vllm_omni_chatterbox.engines.omni.gpu.start import encode_voices_on_gpu
from vllm_omni_chatterbox.engines.omni.process import collect_promptly
from vllm_omni_chatterbox.engines.omni.serving import Host
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.runtime.watchdog import watch_for_hangs
from vllm_omni_chatterbox.server.config import OTHERS_MODEL_PREFIXES, ServerConfig
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.queue import Queue
from vllm_omni_chatterbox.server.identity import Identity
from vllm_omni_chatterbox.server.shutdown import Shutdown, failures
from vllm_omni_chatterbox.server.unloading import UnloadingEngine
from vllm_omni_chatterbox.server.whisper import verifier_and_aligner
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.voices.library import Speaker

logger = logging.getLogger(__name__)

TRIAL_SECONDS = 10.0
WARM_UP_SECONDS = 600.0  # what vLLM-Omni allows for the start of the stages


class Service:
    """`synthesizer` wakes an unloaded engine when it runs a prompt, and only then."""

    synthesizer: Synthesizer
    host: Host
    served_names: Sequence[str] = ()
    unloading: UnloadingEngine | None = None

    def __init__(self, config: ServerConfig) -> None:
        self.config = config
        self.queue = Queue(config.max_requests)
        self._trial: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def lifespan(self, app: FastAPI) -> AsyncIterator[None]:
        """The server listens only once this has yielded, so a green `/health` means that synthesis has worked."""
        try:
            engine = await self._start(app.state)
        except Exception as error:
            failures.append(str(error))
            raise
        collect_promptly()
        shutdown = Shutdown(app.state.server, self.queue, engine, self.config.drain_seconds)
        for number in (signal.SIGTERM, signal.SIGINT):  # in place of vLLM-Omni's, which stop the engine first
            asyncio.get_running_loop().add_signal_handler(number, shutdown.on_signal)
        watches = [shutdown.watch_engine(), shutdown.drain(self.unloading.close if self.unloading else None)]
        if self.config.watchdog_seconds:
            watches.append(watch_for_hangs(engine, self.synthesizer.try_out, self.config.watchdog_seconds))
        tasks = [asyncio.create_task(watch) for watch in watches]
        args = app.state.args
        address = f"[{args.host}]" if ":" in (args.host or "") else args.host
        url = f"{'https' if args.ssl_certfile else 'http'}://{address}:{args.port}"
        logger.info("Ready at %s", f"unix:{args.uds}" if args.uds else url)
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _start(self, state: Any) -> OmniEngine:
        config, self.host = self.config, Host(state.engine_client)
        self.served_names, engine = state.args.served_model_name or (), self.host.engine
        if config.unload_after:
            self.unloading = UnloadingEngine(engine, partial(self.host.restart_engine, state), config.unload_after)
            engine = cast(OmniEngine, self.unloading)
        if config.lexicon:
            self.host.model.lexicon = read_lexicon(Path(config.lexicon))
        verifier, aligner = verifier_and_aligner(config)
        self.synthesizer = self.host.shared_synthesizer(engine, verifier=verifier, aligner=aligner, logs_warnings=False)
        await _ended_within(WARM_UP_SECONDS, self.synthesizer.try_out())
        await asyncio.to_thread(encode_voices_on_gpu, self.host.model.voices, state.engine_client)
        return engine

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
        """Raises `SynthesisError` if the server cannot speak, or is shutting down."""
        engine = self.synthesizer.engine
        await engine.check_health()
        if self.queue.draining:
            raise SynthesisError("the server is shutting down")
        if engine.last_request_failed:  # that request's fault, or everyone's?
            if self._trial is None or self._trial.done():
                self._trial = asyncio.create_task(self.synthesizer.try_out())
            await _ended_within(TRIAL_SECONDS, asyncio.shield(self._trial))


async def _ended_within(seconds: float, trial: Awaitable[None]) -> None:
    try:
        await asyncio.wait_for(trial, seconds)
    except TimeoutError:
        raise SynthesisError(f"a trial synthesis has not ended in {seconds:g} s") from None


def service_of(connection: HTTPConnection) -> Service:
    return connection.app.state.chatterbox
