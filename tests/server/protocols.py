"""Speaks "Hello." by each protocol, with the fields that a test adds, and gives the bytes of its audio."""

import asyncio
import base64
import json
import socket

from websockets.sync.client import connect
from wyoming.event import Event, read_event, write_event

from tests.support import SPEECH
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.server.routes.wyoming.listener import listening

TEXT = "Hello."
PCM = {"response_format": "pcm"}


def _elevenlabs(fields):
    names = {"model": "model_id", "language": "language_code"}
    theirs = {names.get(name, name): value for name, value in fields.items() if name not in ("voice", "speed")}
    return fields.get("voice", "default"), theirs | {"voice_settings": {"speed": fields.get("speed")}}


def _talk(rig, path, messages, last):
    """The replies up to the one for which `last` holds."""
    with connect(rig.url.replace("http", "ws") + path, proxy=None) as websocket:
        for message in messages:
            websocket.send(json.dumps(message))
        replies = []
        while True:
            reply = websocket.recv(30)
            replies.append(reply := reply if isinstance(reply, bytes) else json.loads(reply))
            if isinstance(reply, dict):
                assert not reply.get("error"), reply
                assert reply.get("type") != "error", reply
                if last(reply):
                    return replies


def openai(rig, **fields):
    return rig.http.post(SPEECH, json={"input": TEXT, **PCM, **fields}).raise_for_status().content


def batch(rig, **fields):
    (result,) = rig.http.post(f"{SPEECH}/batch", json={"items": [{"input": TEXT, **fields}], **PCM}).json()["results"]
    return base64.b64decode(result["audio_data"])


def devnen(rig, **fields):
    return rig.http.post("/tts", json={"text": TEXT, **PCM, **fields}).raise_for_status().content


def omnis_socket(rig, **fields):
    messages = [
        {"type": "session.config", **PCM, **fields},
        {"type": "input.text", "text": TEXT},
        {"type": "input.done"},
    ]
    replies = _talk(rig, f"{SPEECH}/stream", messages, lambda reply: reply["type"] == "session.done")
    return b"".join(reply for reply in replies if isinstance(reply, bytes))


def realtime(rig, **fields):
    response = {"input": [{"content": [{"text": TEXT}]}]}
    messages = [
        {"type": "session.update", "session": {"extra_params": fields}},
        {"type": "response.create", "response": response},
    ]
    replies = _talk(rig, "/v1/realtime", messages, lambda reply: reply["type"] == "response.done")
    return b"".join(base64.b64decode(reply.get("delta", "")) for reply in replies)


def elevenlabs(rig, **fields):
    voice, body = _elevenlabs(fields)
    route = f"/v1/text-to-speech/{voice}?output_format=pcm_24000"
    return rig.http.post(route, json={"text": TEXT, **body}).raise_for_status().content


def elevenlabs_socket(rig, **fields):
    voice, settings = _elevenlabs(fields)
    route = f"/v1/text-to-speech/{voice}/stream-input?output_format=pcm_24000"
    replies = _talk(rig, route, [{"text": TEXT, **settings}, {"text": ""}], lambda reply: reply["isFinal"])
    return b"".join(base64.b64decode(reply["audio"] or "") for reply in replies)


def wyoming(rig, model=None, voice=None, language=None):
    server, audio = listening(rig.service, "127.0.0.1", 0), b""
    port = asyncio.run_coroutine_threadsafe(server.__aenter__(), rig.loop).result()
    with socket.create_connection(("127.0.0.1", port), 30) as connection, connection.makefile("rwb") as file:
        if model:
            write_event(Event("select-program", {"name": model}), file)
        write_event(Event("synthesize", {"text": TEXT, "voice": {"name": voice, "language": language}}), file)
        while (event := read_event(file)).type != "audio-stop":
            assert event.type != "error", event
            audio += event.payload or b""
    asyncio.run_coroutine_threadsafe(server.__aexit__(None, None, None), rig.loop).result()
    return audio


PROTOCOLS = [openai, batch, devnen, omnis_socket, realtime, elevenlabs, elevenlabs_socket, wyoming]


def seconds_by(protocol, rig, **fields):
    return len(from_pcm(protocol(rig, **fields))) / 24_000
