"""`/v1/realtime`: the part of OpenAI's Realtime protocol that clients use for text-to-speech."""

import asyncio
import base64
import json
import time
import uuid
from contextlib import ExitStack, aclosing, suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from vllm_omni_chatterbox.audio.encode import to_pcm
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.server.delivery import EVENT_SAMPLES, usage
from vllm_omni_chatterbox.server.errors import Refusal, describe
from vllm_omni_chatterbox.server.metrics import measured
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech import accept_speech
from vllm_omni_chatterbox.server.speech_request import parse_speech_request, read_json

router = APIRouter()

PCM = {"type": "audio/pcm", "rate": SAMPLE_RATE}
Json = dict[str, Any]


@router.websocket("/v1/realtime")
async def realtime(websocket: WebSocket) -> None:
    await websocket.accept()
    with suppress(WebSocketDisconnect):
        await Session(websocket).run()


class Session:
    def __init__(self, websocket: WebSocket) -> None:
        self._socket, self._service = websocket, service_of(websocket)
        self._id = _new_id("sess")
        self._output: Json = {"format": PCM, "voice": "default", "speed": 1.0}
        self._responses: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        await self._send_session("session.created")
        try:
            while (message := await self._socket.receive())["type"] != "websocket.disconnect":
                event: Json = {}
                try:
                    event = read_json(message.get("text") or message.get("bytes") or "")
                    await self._handle(event)
                except (InvalidRequest, Refusal) as error:
                    await self._send("error", error=describe(error)[1] | {"event_id": event.get("event_id")})
        finally:
            for task in self._responses.values():
                task.cancel()
            if self._responses:
                await asyncio.wait(list(self._responses.values()))

    async def _handle(self, event: Json) -> None:
        match event.get("type"):
            case "session.update":
                output = self._output_of(_object(event, "session"))
                request, _ = parse_speech_request({"input": "", "voice": output["voice"], "speed": output["speed"]})
                await self._service.find_speaker(request.voice, None)
                self._output = output
                await self._send_session("session.updated")
            case "response.create":
                await self._create(event)
            case "response.cancel":
                wanted = event.get("response_id")
                if not (tasks := [task for id, task in self._responses.items() if wanted in (None, id)]):
                    raise Refusal(400, "response_cancel_not_active", "there is no such response under way")
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
            case other:
                raise InvalidRequest(
                    "type", f"{other!r:.60} is not served; only session.update, response.create and response.cancel are"
                )

    async def _create(self, event: Json) -> None:
        asked = _object(event, "response")
        output = self._output_of(asked)
        fields = {"input": _text_of(asked), "voice": output["voice"], "speed": output["speed"], "stream": True}
        fields["extra_params"] = asked.get("extra_params")
        response: Json = {"id": _new_id("resp"), "object": "realtime.response", "metadata": asked.get("metadata")}
        place = ExitStack()
        place.enter_context(self._service.queue.place())
        task = self._responses[response["id"]] = asyncio.create_task(self._respond(response, fields, event))
        task.add_done_callback(lambda _: place.close())
        await asyncio.sleep(0)  # it must have begun before a cancel can reach it

    async def _respond(self, response: Json, fields: Json, event: Json) -> None:
        arrival, samples = time.monotonic(), 0
        part = {"response_id": response["id"], "item_id": _new_id("item"), "output_index": 0, "content_index": 0}
        try:
            await self._send("response.created", response=response | {"status": "in_progress", "output": []})
            speech, _ = await accept_speech(self._service, fields)
            async with aclosing(measured(speech.chunks, arrival)) as chunks:
                async for chunk in chunks:
                    samples += len(chunk)
                    for start in range(0, len(chunk), EVENT_SAMPLES):
                        delta = base64.b64encode(to_pcm(chunk[start : start + EVENT_SAMPLES])).decode()
                        await self._send("response.output_audio.delta", delta=delta, **part)
            await self._send("response.output_audio.done", **part)
            end = {"status": "completed", "usage": usage(speech, samples), "seed": speech.seed}
            end["warnings"] = speech.warnings
        except asyncio.CancelledError:
            end = {"status": "cancelled", "status_details": {"type": "cancelled", "reason": "client_cancelled"}}
        except WebSocketDisconnect:
            return
        except Exception as error:
            failure = describe(error)[1]
            end = {"status": "failed", "status_details": {"type": "failed", "error": failure}}
            with suppress(WebSocketDisconnect):
                await self._send("error", error=failure | {"event_id": event.get("event_id")})
        finally:
            del self._responses[response["id"]]
        with suppress(WebSocketDisconnect):
            await self._send("response.done", response=response | {"output": []} | end)

    def _output_of(self, settings: Json) -> Json:
        """The session's output settings, with those in `settings` laid over them."""
        given = _object(_object(settings, "audio"), "output")
        if {name: value for name, value in _object(given, "format").items() if value != PCM.get(name)}:
            raise InvalidRequest("format", f"the only output format is audio/pcm at {SAMPLE_RATE} Hz")
        if settings.get("output_modalities") not in (None, ["audio"]):
            raise InvalidRequest("output_modalities", 'the only modality is ["audio"]')
        return self._output | {name: given[name] for name in ("voice", "speed") if given.get(name) is not None}

    async def _send_session(self, type: str) -> None:
        session = {"id": self._id, "object": "realtime.session", "type": "realtime", "output_modalities": ["audio"]}
        await self._send(type, session=session | {"audio": {"output": self._output}})

    async def _send(self, type: str, **fields: Any) -> None:
        """It waits while the client is not reading, which holds back synthesis too."""
        try:
            await self._socket.send_text(json.dumps({"type": type, "event_id": _new_id("event"), **fields}))
        except RuntimeError as error:  # what a send raises once the socket has closed
            raise WebSocketDisconnect from error


def _text_of(response: Json) -> str:
    try:
        return "\n\n".join(part["text"] for item in response["input"] for part in item["content"])
    except (KeyError, TypeError) as error:
        raise InvalidRequest("input", "give the text to speak as response.input[0].content[0].text") from error


def _object(parent: Json, name: str) -> Json:
    if not isinstance(value := parent.get(name) or {}, dict):
        raise InvalidRequest(name, "it must be a JSON object")
    return value


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"
