"""The Python API for programs that have an event loop."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from vllm_omni_chatterbox.api.startup import Setup
from vllm_omni_chatterbox.checkpoint.locate import DEFAULT_MODEL, ModelName
from vllm_omni_chatterbox.errors import InvalidRequest, SynthesisError
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.synthesis.conversion import convert
from vllm_omni_chatterbox.synthesis.live import off_loop
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.result import Audio, Speech
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.voices.library import Speaker, VoiceSource
from vllm_omni_chatterbox.voices.store import VoiceStore

LiveText = str | Iterable[str] | AsyncIterable[str]


class AsyncChatterbox:
    """`async with AsyncChatterbox("turbo") as tts:` starts the engine, and stops it at the end."""

    sample_rate = SAMPLE_RATE

    def __init__(self, model: ModelName = DEFAULT_MODEL, **setup: Any) -> None:
        self._setup = Setup(model, **setup)
        self.voices = VoiceStore(self._setup.voices_dir)
        self._running: tuple[Synthesizer, Callable[[], None]] | None = None

    async def __aenter__(self) -> Self:
        worker = ThreadPoolExecutor(1, "chatterbox-start")
        try:
            await asyncio.wrap_future(worker.submit(self._start))
        except asyncio.CancelledError:
            # A start cannot be broken off. The stop follows it on its thread, even if this wait is cancelled too.
            await asyncio.shield(asyncio.wrap_future(worker.submit(self._stop)))
            raise
        finally:
            worker.shutdown(wait=False)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._stop)

    @overload
    async def generate(self, text: str, voice: VoiceSource = None, **options: Any) -> Audio: ...

    @overload
    async def generate(
        self, text: list[str] | tuple[str, ...], voice: VoiceSource = None, **options: Any
    ) -> list[Audio]: ...

    async def generate(
        self, text: str | Iterable[str], voice: VoiceSource = None, **options: Any
    ) -> Audio | list[Audio]:
        """Several texts run as one batch, and each sounds as it would alone."""
        synthesizer, parsed, speaker = self._synthesizer, Options.parse(options), await self._speaker(voice)
        texts = [text] if isinstance(text, str) or not isinstance(text, Iterable) else list(text)
        if strays := [item for item in texts if not isinstance(item, str)]:
            raise InvalidRequest("input", f"give a string or a list of strings, not {type(strays[0]).__name__}")
        speeches = [await synthesizer.speak(item, speaker, parsed, stream=False) for item in texts]

        async def job(speech: Speech) -> AsyncGenerator[Audio, None]:
            yield await speech.whole()

        async with aclosing(in_order(from_iterable(map(job, speeches)), 2 * synthesizer.ahead)) as finished:
            results = [audio async for audio in finished]
        return results[0] if isinstance(text, str) else results

    async def stream(self, text: LiveText, voice: VoiceSource = None, **options: Any) -> AsyncGenerator[Audio, None]:
        """Chunks as they are made. `text` may itself still be arriving, as an iterator of pieces."""
        pieces = text if isinstance(text, str | AsyncIterable) else off_loop(text)
        speech = await self._synthesizer.speak(pieces, await self._speaker(voice), Options.parse(options), stream=True)
        async with aclosing(speech.with_words(speech.chunks)) as parts:
            async for part in parts:
                samples, words = (np.empty(0, np.float32), tuple(part)) if isinstance(part, list) else (part, ())
                yield Audio(samples, SAMPLE_RATE, speech.seed, tuple(speech.warnings), tuple(speech.cues[-1:]), words)

    async def convert(
        self, source: str | os.PathLike[str] | bytes, voice: VoiceSource = None, *, seed: int | None = None
    ) -> Audio:
        """The speech in `source`, said by `voice`."""
        recording = source if isinstance(source, bytes) else Path(source).expanduser()
        return await (await convert(self._synthesizer, recording, await self._speaker(voice), seed)).whole()

    @property
    def _synthesizer(self) -> Synthesizer:
        if self._running is None:
            raise SynthesisError("the engine is not running: use this object inside its `with` block")
        return self._running[0]

    async def _speaker(self, voice: VoiceSource) -> Speaker:
        voices = self._synthesizer.model.voices
        return await voices.find_async(voices.path_or_name(voice))

    def _start(self) -> None:
        self._running = self._running or self._setup.start()

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running[1]()
