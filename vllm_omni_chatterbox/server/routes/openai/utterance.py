"""The text between two `input.done` messages of vLLM-Omni's WebSocket, and the units that it is spoken in."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.request.options import MAX_CHARACTERS
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.routes.openai.speech_request import SpeechRequest, parse_speech_request

GRANULARITIES = ("none", "sentence", "clause")
RAW_FORMATS = ("pcm", "mulaw", "alaw")
IDLE_SECONDS = 30
ONE_SHOT_SECONDS = 0.05  # text whose `input.done` comes within this is spoken as a whole text is


@dataclass(frozen=True)
class Config:
    request: SpeechRequest
    idle: list[str]
    granularity: str | None

    @classmethod
    def parse(cls, fields: Json) -> Self:
        granularity, streams = fields.pop("split_granularity", None), fields.pop("stream_audio", None) or False
        if granularity not in (None, *GRANULARITIES):
            raise InvalidRequest("split_granularity", f"it must be one of {', '.join(GRANULARITIES)}")
        fields.pop("stream_format", None)
        request, idle = parse_speech_request({"response_format": "wav"}, fields, {"input": "", "stream": streams})
        request.delivery()
        if request.word_timestamps and not (request.stream and request.response_format in RAW_FORMATS):
            raise InvalidRequest("word_timestamps", f"it needs stream_audio, and one of {', '.join(RAW_FORMATS)}")
        return cls(request, idle, granularity)


class Utterance:
    def __init__(self, config: Config) -> None:
        self.config, self.characters = config, 0
        self._pieces: list[str] = []
        self._news, self._finished = asyncio.Event(), asyncio.Event()
        self._is_dropped = False

    @property
    def so_far(self) -> str:
        return "".join(self._pieces).strip()

    def add(self, text: str) -> None:
        self.characters += len(text)
        if self.characters <= MAX_CHARACTERS:
            self._pieces.append(text)
        self._news.set()

    def finish(self) -> None:
        self._finished.set()
        self._news.set()

    def drop(self) -> None:
        """The session closes with no `input.done`, so text that is still held back is not spoken."""
        self._is_dropped = True
        self.finish()

    async def discard_the_rest(self) -> None:
        await self._finished.wait()

    async def units(self, splitter_for: Callable[[str], Any]) -> AsyncGenerator[str | AsyncIterable[str], None]:
        """Each is one request to synthesis. By default, streamed audio is one unit that begins before its text ends."""
        if self.config.granularity is None and self.config.request.stream:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._finished.wait(), ONE_SHOT_SECONDS)
            if not self._finished.is_set():
                yield self._arriving()
                return
        if self.config.granularity in (None, "none"):
            rest = ["".join([text async for text in self._arriving()]).strip()]
        else:
            splitter = splitter_for(self.config.granularity)
            async for text in self._arriving():
                for unit in splitter.feed(text):
                    yield unit
            rest = splitter.flush()
        for unit in [] if self._is_dropped else filter(None, rest):
            yield unit

    async def _arriving(self) -> AsyncGenerator[str, None]:
        read = 0
        while True:
            if self.characters > MAX_CHARACTERS:
                raise InvalidRequest("input", f"an utterance may have at most {MAX_CHARACTERS} characters")
            if read < len(self._pieces):
                text, read = "".join(self._pieces[read:]), len(self._pieces)
                yield text
            elif self._finished.is_set():
                return
            else:
                self._news.clear()
                try:
                    await asyncio.wait_for(self._news.wait(), IDLE_SECONDS)
                except TimeoutError:  # it holds a place in the queue
                    raise Refusal(408, "idle_timeout", f"no text and no input.done came for {IDLE_SECONDS} s") from None
