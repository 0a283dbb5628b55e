"""The Python API for ordinary programs: the async one, on a thread of its own."""

import asyncio
import os
import weakref
from collections.abc import Coroutine, Generator, Iterable
from typing import Any, Self, TypeVar, overload

from vllm_omni_chatterbox.api.async_api import AsyncChatterbox, LiveText
from vllm_omni_chatterbox.api.loop_thread import LoopThread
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
        self._loop = LoopThread("chatterbox")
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
                self._loop.start(close())

    def convert(
        self, source: str | os.PathLike[str] | bytes, voice: VoiceSource = None, *, seed: int | None = None
    ) -> Audio:
        """The speech in `source`, said by `voice`."""
        return self._wait(self._tts.convert(source, voice, seed=seed))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._closer.alive:
            work.close()
            raise SynthesisError("this Chatterbox is closed")
        return self._loop.run(work)


def _shut_down(tts: AsyncChatterbox, loop: LoopThread) -> None:
    async def cancel_requests() -> None:
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=CANCEL_SECONDS)

    try:
        loop.run(cancel_requests(), 2 * CANCEL_SECONDS)
    finally:
        tts._stop()
        loop.stop()
