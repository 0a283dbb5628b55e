"""`/v1/audio/speech/stream`: vLLM-Omni's WebSocket, for text that is still being written."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing, suppress
from itertools import count
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http import sockets
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.framing import Json, as_text, listed
from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.server.http.trace import Trace, trace_of
from vllm_omni_chatterbox.server.routes.openai.utterance import SocketConfig, SocketInput
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech.accept import accept_speech
from vllm_omni_chatterbox.server.speech.fields import unused
from vllm_omni_chatterbox.server.speech.request import read_json

router = APIRouter()

MOST_WAITING_UTTERANCES = 16  # then the socket is not read until one has been spoken


@router.websocket("/v1/audio/speech/stream")
async def speech_socket(websocket: WebSocket) -> None:
    await websocket.accept()
    with suppress(WebSocketDisconnect):
        await SpeechSession(websocket).run()


class SpeechSession:
    """One task reads and another speaks, so that text keeps arriving, and a client's leaving is seen at once."""

    def __init__(self, websocket: WebSocket) -> None:
        self._socket, self._service = websocket, service_of(websocket)
        self._config: SocketConfig | None = None
        self._open: SocketInput | None = None
        self._utterances: asyncio.Queue[SocketInput | None] = asyncio.Queue(MOST_WAITING_UTTERANCES)

    async def run(self) -> None:
        await sockets.until_one_ends(self._read(), self._speak_all())

    async def _read(self) -> None:
        async for message in sockets.messages(self._socket):
            try:
                await self._handle(read_json(message))
            except (InvalidRequest, Refusal) as error:
                await self._send_error(sockets.Failure(error))
                if self._config is None:
                    await self._utterances.put(None)

    async def _handle(self, message: Json) -> None:
        match message.pop("type", None):
            case "session.config":
                if self._open:
                    raise InvalidRequest(
                        "type", "session.config cannot come within an utterance; send input.done first"
                    )
                config = SocketConfig.parse(message)
                self._service.catalog.choose(config.request.model, None).synthesizer.check(config.request)
                self._config = config
            case "input.text":
                if not isinstance(text := message.get("text", ""), str):
                    raise InvalidRequest("text", "it must be a string")
                if text:
                    (utterance := await self._utterance()).text.add(text)
                    utterance.warnings = unused(message, ("text",), "input.text's ") or utterance.warnings
            case "input.done":
                (await self._utterance()).text.finish()
                self._open = None
            case "session.close":
                if self._open:
                    self._open.drop()
                await self._utterances.put(None)
            case other:
                raise InvalidRequest(
                    "type", f"{other!r:.60} is not session.config, input.text, input.done or session.close"
                )

    async def _utterance(self) -> SocketInput:
        if self._config is None:
            raise InvalidRequest("type", "the first message must be session.config")
        if self._open is None:
            self._open = SocketInput(self._config)
            await self._utterances.put(self._open)
        return self._open

    async def _speak_all(self) -> None:
        for index in count():
            if (utterance := await self._utterances.get()) is None:
                break
            await self._speak(utterance, index)
        await sockets.close(self._socket)

    async def _speak(self, utterance: SocketInput, index: int) -> None:
        trace, sentences = trace_of(self._socket).part(str(index)), 0
        try:
            async with sockets.queued(self._service.queue, trace):
                async for text in utterance.units(trace):
                    place = {"utterance_index": index, "sentence_index": sentences}
                    sentences += 1
                    await self._speak_unit(utterance, text, place, trace)
        except sockets.Failure as failure:
            await self._send_error(failure)
        await utterance.text.finished.wait()
        await self._send("session.done", utterance_index=index, total_sentences=sentences)

    async def _speak_unit(
        self, utterance: SocketInput, text: str | AsyncIterable[str], place: Json, trace: Trace
    ) -> None:
        request, sent, failed = utterance.config.request, 0, False
        start: Json = {
            "sentence_text": text if isinstance(text, str) else utterance.text.unread.strip(),
            "format": request.response_format,
        }
        start |= {"sample_rate": request.delivery().rate} | (
            {"word_timestamps": True} if request.word_timestamps else {}
        )
        await self._send("audio.start", **place, **start)
        try:
            output = await accept_speech(self._service, request, trace, utterance.config.warnings, text=text)
            async with aclosing(_frames(output, place)) as frames:
                async for frame, size in frames:
                    await sockets.send(self._socket, frame)
                    sent += size
            told = {"seed": output.speech.seed, "warnings": output.speech.warnings + utterance.warnings}
        except WebSocketDisconnect:
            raise
        except Exception as error:
            failed, told = True, {}
            await self._send_error(
                sockets.Failure(error, trace), **({"partial_audio": True, "action": "discard"} if sent else {})
            )
        await self._send("audio.done", **place, total_bytes=sent, error=failed, **told)

    async def _send_error(self, failure: sockets.Failure, **fields: Any) -> None:
        await self._send("error", message=failure.message, code=failure.code, **fields)

    async def _send(self, type: str, **fields: Any) -> None:
        await sockets.send(self._socket, {"type": type, **fields})


async def _frames(output: SpeechOutput, place: Json) -> AsyncGenerator[tuple[Json | bytes, int], None]:
    """Each message, and the bytes of audio in it. With word timings, vLLM-Omni's protocol wraps the audio in JSON."""
    delivery, sent, ids = output.delivery, 0, count()
    bytes_per_ms = delivery.rate * (2 if delivery.format == "pcm" else 1) / 1000

    def chunk(audio: bytes, start: int, timestamps: list[Json] | None) -> tuple[Json, int]:
        span = {"chunk_start_ms": round(start / bytes_per_ms), "chunk_end_ms": round(sent / bytes_per_ms)}
        fields = {"chunk_id": next(ids), "sample_rate": delivery.rate, "audio_b64": as_text(audio)}
        return {"type": "audio.chunk", **place, **span, **fields, "timestamps": timestamps}, len(audio)

    async with aclosing(output.parts()) as parts:
        if delivery.whole:
            file = b"".join([part async for part in parts if isinstance(part, bytes)])
            yield file, len(file)
            return
        async for part in parts:
            if isinstance(part, list):
                yield {"type": "audio.words", **place, "words": listed(part)}, 0
            else:
                sent += len(part)
                yield chunk(part, sent - len(part), None) if output.speech.timer else (part, len(part))
    if output.speech.timer:
        words = output.speech.words
        yield chunk(
            b"", 0, [{"word": w.word, "start_ms": round(1000 * w.start), "end_ms": round(1000 * w.end)} for w in words]
        )
