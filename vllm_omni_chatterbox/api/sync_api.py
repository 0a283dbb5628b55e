"""The Python API for ordinary programs: the async one, on a thread of its own."""

import asyncio
import os
import threading
import weakref
from collections.abc import Coroutine, Generator, Iterable
from typing import Any, Self, TypeVar, overload

from vllm_omni_chatterbox.api.async_api import AsyncChatterbox, LiveText
from vllm_omni_chatterbox.checkpoint.locate import DEFAULT_MODEL, ModelName
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.synthesis.result import Audio
from vllm_omni_chatterbox.voices.library import VoiceSource

T = TypeVar("T")

CANCEL_SECONDS = 5


class Chatterbox:
    """Starts the engine. It stops on `close()`, at the end of a `with` block, or when Python exits."""

    sample_rate = AsyncChatterbox.sample_rate

    def __init__(self, model: ModelName = DEFAULT_MODEL, **setup: Any) -> None:
        self._tts = AsyncChatterbox(model, **setup)
        self._tts._start()
        self.voices = self._tts.voices
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="chatterbox", daemon=True).start()
        self._closer = weakref.finalize(self, _shut_down, self._tts, self._loop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closer()

    @overload
    def generate(self, text: str, voice: VoiceSource = None, **options: Any) -> Audio: ...

    @overload
    def generate(self, text: list[str] | tuple[str, ...], voice: VoiceSource = None, **options: Any) -> list[Audio]: ...

    def generate(self, text: str | Iterable[str], voice: VoiceSource = None, **options: Any) -> Audio | list[Audio]:
        """Several texts run as one batch, and each sounds as it would alone."""
        return self._wait(self._tts.generate(text, voice, **options))  # type: ignore[arg-type]

    def stream(self, text: LiveText, voice: VoiceSource = None, **options: Any) -> Generator[Audio, None, None]:
        """Chunks as they are made. `text` may itself still be arriving, as an iterator of pieces."""
        chunks = self._tts.stream(text, voice, **options)
        turn = asyncio.Lock()  # after Ctrl-C, a cancelled read must unwind before the stream can close

        async def read() -> Audio | None:
            async with turn:
                return await anext(chunks, None)

        async def close() -> None:
            async with turn:
                await chunks.aclose()

        try:
            while (chunk := self._wait(read())) is not None:
                yield chunk
        finally:
            if self._closer.alive:
                asyncio.run_coroutine_threadsafe(close(), self._loop)

    def convert(
        self, source: str | os.PathLike[str] | bytes, voice: VoiceSource = None, *, seed: int | None = None
    ) -> Audio:
        """The speech in `source`, said by `voice`."""
        return self._wait(self._tts.convert(source, voice, seed=seed))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._closer.alive:
            work.close()
            raise SynthesisError("this Chatterbox is closed")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()


def _shut_down(tts: AsyncChatterbox, loop: asyncio.AbstractEventLoop) -> None:
    async def cancel_requests() -> None:
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=CANCEL_SECONDS)

    try:
        asyncio.run_coroutine_threadsafe(cancel_requests(), loop).result(2 * CANCEL_SECONDS)
    finally:
        tts._stop()
        loop.call_soon_threadsafe(loop.stop)
