"""`/v1/realtime`: the part of OpenAI's Realtime protocol that clients use for text-to-speech."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http import sockets
from vllm_omni_chatterbox.server.http.errors import Refusal, describe
from vllm_omni_chatterbox.server.http.framing import Json, as_text, listed, words_field
from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.server.http.trace import Trace, trace_of
from vllm_omni_chatterbox.server.routes.realtime.conversation import Conversation, new_id
from vllm_omni_chatterbox.server.routes.realtime.settings import RealtimeSettings
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech.accept import accept_speech, preview_speech
from vllm_omni_chatterbox.server.speech.fields import object_in
from vllm_omni_chatterbox.server.speech.request import read_json

router = APIRouter()

SERVED = "session.update, conversation.item.create, .delete and .truncate, response.create and response.cancel"
RESPONSE_FIELDS = ("input", "metadata", "conversation")
BETA_EVENTS = {
    "conversation.item.added": "conversation.item.created",
    "response.output_audio.delta": "response.audio.delta",
    "response.output_audio.done": "response.audio.done",
}


@router.websocket("/v1/realtime")
async def realtime(websocket: WebSocket) -> None:
    # A browser, and openai-node, drop the connection unless one of the subprotocols that they offered is chosen.
    await websocket.accept("realtime" if "realtime" in websocket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        await RealtimeSession(websocket).run()


class RealtimeSession:
    def __init__(self, websocket: WebSocket) -> None:
        self._socket, self._service = websocket, service_of(websocket)
        self._id = new_id("sess")
        self._settings = RealtimeSettings().updated({"model": websocket.query_params.get("model")}, ())
        self._conversation = Conversation()
        asks_for_beta = "realtime=v1" in websocket.headers.get("openai-beta", "")
        self._is_beta = asks_for_beta or "openai-beta.realtime-v1" in websocket.scope["subprotocols"]
        self._responses: dict[str, asyncio.Task[None]] = {}
        self._is_open = True

    async def run(self) -> None:
        await self._send_session("session.created")
        try:
            async for message in sockets.messages(self._socket):
                event: Json = {}
                try:
                    await self._handle(event := read_json(message))
                except (InvalidRequest, Refusal) as error:
                    await self._send("error", error=describe(error)[1] | {"event_id": event.get("event_id")})
        finally:
            self._is_open = False
            for task in self._responses.values():
                task.cancel()
            if self._responses:
                await asyncio.wait(list(self._responses.values()))

    async def _handle(self, event: Json) -> None:
        match event.get("type"):
            case "session.update":
                settings = self._settings.updated(object_in(event, "session"), ("type",))
                request = settings.request("")
                self._service.catalog.default.synthesizer.check(request)
                await preview_speech(self._service, request)
                self._settings = settings
                await self._send_session("session.updated")
            case "conversation.item.create":
                added = self._conversation.add(object_in(event, "item"), event.get("previous_item_id"))
                await self._send("conversation.item.added", **added)
                await self._send("conversation.item.done", **added)
            case "conversation.item.delete":
                self._conversation.delete(event.get("item_id"))
                await self._send("conversation.item.deleted", item_id=event["item_id"])
            case "conversation.item.truncate":  # agents send it when they are interrupted; no audio is kept to cut
                place = {name: event.get(name) for name in ("item_id", "content_index", "audio_end_ms")}
                await self._send("conversation.item.truncated", **place)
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
                raise InvalidRequest("type", f"{other!r:.60} is not served; only {SERVED} are")

    async def _create(self, event: Json) -> None:
        asked = object_in(event, "response")
        response: Json = {
            "id": new_id("resp"),
            "object": "realtime.response",
            "metadata": asked.get("metadata"),
            "output": [],
        }
        trace = trace_of(self._socket).part(response["id"])
        try:
            # Both before the items are used up.
            self._settings.updated(asked, ()).request("")
            self._service.queue.check()
            text, source = self._conversation.take(asked)
            settings = self._settings.updated(asked, (*RESPONSE_FIELDS, source))
        except (InvalidRequest, Refusal) as error:
            failure = describe(error, trace)[1]
            trace.close()
            await self._send("error", error=failure | {"event_id": event.get("event_id")})
            return
        self._responses[response["id"]] = asyncio.create_task(self._respond(response, settings, text, event, trace))
        await asyncio.sleep(0)  # it must have begun before a cancel can reach it

    async def _respond(self, response: Json, settings: RealtimeSettings, text: str, event: Json, trace: Trace) -> None:
        output, failure = None, None
        try:
            async with self._service.queue.ticket() as ticket:
                ticket.take()
                await self._send("response.created", response=response | {"status": "in_progress"})
                output = await accept_speech(self._service, settings.request(text), trace, settings.warnings)
                output.fails_if_cut_short = False
                await self._speak(response["id"], output)
            speech = output.speech
            end = {"status": "completed", "usage": output.usage(), "seed": speech.seed, "warnings": speech.warnings}
            if any(cue.cut_short for cue in speech.cues):
                end |= {"status": "incomplete", "status_details": {"type": "incomplete", "reason": "max_output_tokens"}}
        except (asyncio.CancelledError, WebSocketDisconnect) as error:
            trace.outcome = (
                "cancelled" if self._is_open and isinstance(error, asyncio.CancelledError) else "client_left"
            )
            end = {"status": "cancelled", "status_details": {"type": "cancelled", "reason": "client_cancelled"}}
        except Exception as error:
            failure = describe(error, trace)[1]
            end = {"status": "failed", "status_details": {"type": "failed", "error": failure}}
        finally:
            del self._responses[response["id"]]
            trace.close()
        with suppress(WebSocketDisconnect):
            if failure:
                await self._send("error", error=failure | {"event_id": event.get("event_id")})
            await self._send("response.done", response=response | end | (words_field(output) if output else {}))

    async def _speak(self, response_id: str, output: SpeechOutput) -> None:
        place: Json = {"response_id": response_id, "item_id": new_id("item"), "output_index": 0, "content_index": 0}
        async with aclosing(output.parts_and_end()) as parts:
            async for part in parts:
                if part is None:
                    await self._send("response.output_audio.done", **place)
                elif isinstance(part, list):
                    await self._send("response.output_audio.words", words=listed(part), **place)
                else:
                    await self._send("response.output_audio.delta", delta=as_text(part), **place)

    async def _send_session(self, type: str) -> None:
        session = {"id": self._id, "object": "realtime.session", "type": "realtime", "output_modalities": ["audio"]}
        await self._send(type, session=session | self._settings.shown())

    async def _send(self, type: str, **fields: Any) -> None:
        type = BETA_EVENTS.get(type, type) if self._is_beta else type
        await sockets.send(self._socket, {"type": type, "event_id": new_id("event"), **fields})
