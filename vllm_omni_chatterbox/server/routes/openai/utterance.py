"""The text between two `input.done` messages of vLLM-Omni's WebSocket, and the units that it is spoken in."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.http.live_text import IDLE_SECONDS, LiveText
from vllm_omni_chatterbox.server.http.trace import Trace
from vllm_omni_chatterbox.server.speech.fields import options_in
from vllm_omni_chatterbox.server.speech.request import SpeechRequest, parse_speech_request
from vllm_omni_chatterbox.text.units import UnitSplitter

GRANULARITIES = ("none", "sentence", "clause")
RAW_FORMATS = ("pcm", "mulaw", "alaw")
SET_BY_THE_PROTOCOL = ("input", "stream", "stream_format")
ONE_SHOT_SECONDS = 0.05  # text whose `input.done` comes within this is spoken as a whole text is


@dataclass(frozen=True)
class SocketConfig:
    request: SpeechRequest
    warnings: list[str]
    granularity: str | None

    @classmethod
    def parse(cls, fields: Json) -> Self:
        granularity, streams = fields.pop("split_granularity", None), fields.pop("stream_audio", None) or False
        if granularity not in (None, *GRANULARITIES):
            raise InvalidRequest("split_granularity", f"it must be one of {', '.join(GRANULARITIES)}")
        options, warnings = options_in(fields, SET_BY_THE_PROTOCOL)
        request, _ = parse_speech_request({"response_format": "wav"} | options | {"input": "", "stream": streams})
        request.delivery()
        if request.word_timestamps and not (request.stream and request.response_format in RAW_FORMATS):
            raise InvalidRequest("word_timestamps", f"it needs stream_audio, and one of {', '.join(RAW_FORMATS)}")
        return cls(request, warnings, granularity)


class SocketInput:
    def __init__(self, config: SocketConfig) -> None:
        self.config, self.text = config, LiveText()
        self.warnings: list[str] = []
        self._is_dropped = False

    def drop(self) -> None:
        """The session closes with no `input.done`, so text that is still held back is not spoken."""
        self._is_dropped = True
        self.text.finish()

    async def units(self, trace: Trace) -> AsyncGenerator[str | AsyncIterable[str], None]:
        """Each is one request to synthesis. By default, streamed audio is one unit that begins before its text ends."""
        if self.config.granularity is None and self.config.request.stream:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.text.finished.wait(), ONE_SHOT_SECONDS)
            if not self.text.finished.is_set():
                yield self._arriving(trace)
                return
        if self.config.granularity in (None, "none"):
            rest = ["".join([text async for text in self._arriving()]).strip()]
        else:
            splitter = UnitSplitter(self.config.request.language or "en", clauses=self.config.granularity == "clause")
            async for text in self._arriving():
                for unit in splitter.feed(text):
                    yield unit
            rest = [splitter.rest()]
        for unit in [] if self._is_dropped else filter(None, rest):
            yield unit

    async def _arriving(self, trace: Trace | None = None) -> AsyncGenerator[str, None]:
        async for piece in self.text.arriving(trace):
            yield str(piece)  # this protocol has no flush
        if not self.text.finished.is_set():
            raise Refusal(408, "idle_timeout", f"no text and no input.done came for {IDLE_SECONDS} s")
