"""Sends a request's audio: whole, as a byte stream, or as server-sent events."""

import asyncio
import base64
import json
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict, dataclass
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import soxr
from fastapi import Response
from starlette.types import Receive, Scope, Send

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.encode import Encoder, Pipe
from vllm_omni_chatterbox.audio.formats import FORMATS
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE, SAMPLES_PER_TOKEN
from vllm_omni_chatterbox.server.errors import describe, error_response
from vllm_omni_chatterbox.server.metrics import measured
from vllm_omni_chatterbox.synthesis.result import Speech

WARNINGS_HEADER_BYTES = 3000  # proxies commonly refuse over 4 kB of headers
FILE_BYTES_IN_MEMORY = 4 * 2**20
BLOCK_BYTES = 2**18
EVENT_SAMPLES = SAMPLE_RATE  # some clients refuse a long line
STALLED_CLIENT_SECONDS = 600


@dataclass(frozen=True)
class Delivery:
    format: str
    whole: bool = False
    events: bool = False
    rate: int = SAMPLE_RATE


class BrokenStream(Exception):
    """Leaves the app in mid-response, which makes the server cut the connection."""


class SpeechResponse(Response):
    """The headers wait for the first audio, so that an early failure still gets its status."""

    def __init__(self, speech: Speech, delivery: Delivery) -> None:
        super().__init__()
        self._speech, self._delivery = speech, delivery
        self._length: int | None = None
        self._samples = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def client_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        tasks = [asyncio.create_task(self._send(scope, receive, send)), asyncio.create_task(client_leaves())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)
        if not tasks[0].cancelled():
            tasks[0].result()

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_body(part: bytes, more: bool = True) -> None:
            async with asyncio.timeout(STALLED_CLIENT_SECONDS):
                await send({"type": "http.response.body", "body": part, "more_body": more})

        delivery = self._delivery
        chunks = self._at_rate(measured(self._speech.chunks, scope["state"]["arrival"]))
        body = (
            self._events(chunks) if delivery.events else self._file(chunks) if delivery.whole else self._bytes(chunks)
        )
        async with aclosing(chunks), aclosing(body):
            try:
                first = await anext(body, b"")
            except Exception as error:
                await error_response(error)(scope, receive, send)
                return
            await send({"type": "http.response.start", "status": 200, "headers": self._headers_now()})
            await send_body(first)
            try:
                async for part in body:
                    await send_body(part)
            except TimeoutError:
                raise BrokenStream("the client stopped reading") from None
            except Exception as error:
                _, failure = describe(error)
                if delivery.events:
                    await send_body(_event("speech.audio.error", error=failure))
                raise BrokenStream(failure["message"]) from None  # a clean end would look like success
        await send_body(b"", more=False)

    def _headers_now(self) -> list[tuple[bytes, bytes]]:
        delivery, warnings = self._delivery, self._speech.warnings
        headers = {
            "content-type": "text/event-stream" if delivery.events else FORMATS[delivery.format].media_type,
            "cache-control": "no-store",
            "x-accel-buffering": "no",  # asks nginx to pass chunks on
            "access-control-expose-headers": "X-Seed, X-Request-Id, X-Warnings",
            "x-seed": str(self._speech.seed),
            "x-request-id": f"req_{uuid.uuid4().hex}",
        }
        if self._length is not None:
            headers["content-length"] = str(self._length)
        shown = min(len(warnings), 50)
        while len(json.dumps(warnings[:shown])) > WARNINGS_HEADER_BYTES:
            shown -= 1
        if warnings:
            rest = [f"and {len(warnings) - shown} more"] if warnings[shown:] else []
            headers["x-warnings"] = json.dumps(warnings[:shown] + rest).replace("\x7f", "")
        return [(name.encode(), value.encode()) for name, value in headers.items()]

    async def _at_rate(self, chunks: AsyncGenerator[Samples, None]) -> AsyncGenerator[Samples, None]:
        rate = self._delivery.rate
        resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(SAMPLE_RATE, rate, 1)
        async with aclosing(chunks):
            async for chunk in chunks:
                self._samples += len(chunk)
                yield resampler.resample_chunk(chunk) if resampler else chunk
        if resampler:
            yield resampler.resample_chunk(np.empty(0, np.float32), last=True)

    async def _bytes(self, chunks: AsyncGenerator[Samples, None]) -> AsyncGenerator[bytes, None]:
        pipe = Pipe()
        encoder = Encoder(pipe, self._delivery.format, self._delivery.rate)
        async for chunk in chunks:
            for start in range(0, len(chunk), EVENT_SAMPLES):
                await asyncio.to_thread(encoder.write, chunk[start : start + EVENT_SAMPLES])
                if part := pipe.take():
                    yield part
        encoder.close()
        if part := pipe.take():
            yield part

    async def _file(self, chunks: AsyncGenerator[Samples, None]) -> AsyncGenerator[bytes, None]:
        with SpooledTemporaryFile(FILE_BYTES_IN_MEMORY) as file:
            encoder = Encoder(file, self._delivery.format, self._delivery.rate)
            async for chunk in chunks:
                await asyncio.to_thread(encoder.write, chunk)
            encoder.close()
            self._length = file.seek(0, 2)
            file.seek(0)
            while part := file.read(BLOCK_BYTES):
                yield part

    async def _events(self, chunks: AsyncGenerator[Samples, None]) -> AsyncGenerator[bytes, None]:
        speech, announced = self._speech, 0
        async with aclosing(self._bytes(chunks)) as parts:
            async for part in parts:
                begun = [{"text": cue.text, "start": cue.start} for cue in speech.cues[announced:]]
                announced += len(begun)
                audio = base64.b64encode(part).decode()
                yield _event("speech.audio.delta", audio=audio, **({"segments": begun} if begun else {}))
        yield _event(
            "speech.audio.done",
            usage=usage(speech, self._samples),
            seed=speech.seed,
            warnings=speech.warnings,
            segments=[asdict(cue) for cue in speech.cues],
        )


def usage(speech: Speech, samples: int) -> dict[str, int]:
    spoken = samples // SAMPLES_PER_TOKEN
    return {"input_tokens": speech.input_tokens, "output_tokens": spoken, "total_tokens": speech.input_tokens + spoken}


def _event(type: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': type, **fields})}\n\n".encode()
