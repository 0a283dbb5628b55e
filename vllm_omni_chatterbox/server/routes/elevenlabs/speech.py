"""ElevenLabs' text-to-speech routes, since many products speak only those."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, get_args

from fastapi import APIRouter, Request, Response
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from vllm_omni_chatterbox.audio.formats import SampleRate
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.request.options import MAX_CHARACTERS
from vllm_omni_chatterbox.server.http.delivery import SpeechResponse
from vllm_omni_chatterbox.server.http.errors import OpenAIRoute, Refusal
from vllm_omni_chatterbox.server.http.framing import JSON, Json, as_object, as_text
from vllm_omni_chatterbox.server.http.output import Output
from vllm_omni_chatterbox.server.http.trace import trace_of
from vllm_omni_chatterbox.server.routes.elevenlabs.characters import CharacterTimer
from vllm_omni_chatterbox.server.routes.openai.fields import object_in
from vllm_omni_chatterbox.server.routes.openai.speech import accept_speech
from vllm_omni_chatterbox.server.routes.openai.speech_request import parse_speech_request, read_json
from vllm_omni_chatterbox.server.routes.voices import list_voices
from vllm_omni_chatterbox.server.service import service_of

DEFAULT_FORMAT = "mp3_44100_128"
SPEECH = "/v1/text-to-speech/{voice}"
_FORMAT = re.compile(r"(mp3|opus|pcm|wav|ulaw|alaw)_(\d{4,5})(?:_(32|48|64|96|128|192))?")
_BREAK = re.compile(r"""<break\s{1,9}time=["']([\d.]{1,9}m?s)["']\s{0,9}/?>""")
_BODY = {"schema": {"type": "object"}, "example": {"text": "Hello."}}
_TAKES_TEXT: Json = {"openapi_extra": {"requestBody": {"required": True, "content": {JSON: _BODY}}}}


class _TheirRoute(OpenAIRoute):
    """At a path that OpenAI's clients use too. ElevenLabs' are known by the name of their key."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return super().matches(scope) if "xi-api-key" in Headers(scope=scope) else (Match.NONE, {})


router = APIRouter(route_class=OpenAIRoute, tags=["ElevenLabs"])


@router.post(SPEECH, response_class=Response, **_TAKES_TEXT)
async def speak(request: Request, voice: str, output_format: str = DEFAULT_FORMAT) -> Response:
    output, _ = await _accept(request, voice, output_format, stream=False, word_timestamps=False)
    return SpeechResponse(output)


@router.post(f"{SPEECH}/stream", response_class=Response, **_TAKES_TEXT)
async def stream(request: Request, voice: str, output_format: str = DEFAULT_FORMAT) -> Response:
    output, _ = await _accept(request, voice, output_format, stream=True, word_timestamps=False)
    return SpeechResponse(output)


@router.post(f"{SPEECH}/with-timestamps", **_TAKES_TEXT)
async def speak_with_timestamps(request: Request, voice: str, output_format: str = DEFAULT_FORMAT) -> Response:
    output, timer = await _accept(request, voice, output_format, stream=False, word_timestamps=True)

    def alignments(output: Output) -> Json:
        return _alignments(timer.take(output.speech.words, to_the_end=True))

    return SpeechResponse(output, as_object(output, "audio_base64", alignments), JSON)


@router.post(f"{SPEECH}/stream/with-timestamps", **_TAKES_TEXT)
async def stream_with_timestamps(request: Request, voice: str, output_format: str = DEFAULT_FORMAT) -> Response:
    output, timer = await _accept(request, voice, output_format, stream=True, word_timestamps=True)

    def line(audio: bytes, alignment: Json | None) -> bytes:
        return f"{json.dumps({'audio_base64': as_text(audio)} | _alignments(alignment))}\n".encode()

    async def lines() -> AsyncGenerator[bytes, None]:
        async with aclosing(output.parts()) as parts:
            async for part in parts:
                yield line(b"", timer.take(part)) if isinstance(part, list) else line(part, None)
        if (rest := timer.take([], to_the_end=True))["characters"]:
            yield line(b"", rest)

    return SpeechResponse(output, lines(), JSON)


@router.get("/v1/voices")
@router.get("/v2/voices")
def voices(request: Request, search: str = "") -> Json:
    """All in one page."""
    found = [_describe(voice) for voice in list_voices(request)["voices"] if search.lower() in voice["name"].lower()]
    return {"voices": found, "has_more": False, "total_count": len(found), "next_page_token": None}


@router.get("/v1/voices/{voice}")
def one_voice(request: Request, voice: str) -> Json:
    for each in list_voices(request)["voices"]:
        if each["id"].lower() == voice.lower():
            return _describe(each)
    raise Refusal(404, "voice_not_found", f"there is no voice named {voice[:100]!r}", "voice")


async def models(request: Request) -> list[Json]:
    model = service_of(request).synthesizer.model
    languages = [{"language_id": code, "name": name} for code, name in model.languages.items()]
    abilities = {"can_do_text_to_speech": True, "maximum_text_length_per_request": MAX_CHARACTERS}
    return [{"model_id": model.name, "name": model.name, "languages": languages} | abilities]


MODELS_ROUTE = _TheirRoute("/v1/models", models)


async def _accept(request: Request, voice: str, output_format: str, **fixed: Any) -> tuple[Output, CharacterTimer]:
    if not (format := _FORMAT.fullmatch(output_format.lower())) or int(format[2]) not in get_args(SampleRate):
        raise InvalidRequest("output_format", "give one such as mp3_44100_128, opus_48000_64, pcm_16000 or ulaw_8000")
    fields = read_json(await request.body())
    if not isinstance(text := fields.pop("text", None), str):
        raise InvalidRequest("text", "give the text to speak, as a string")
    settings = object_in(fields, "voice_settings")
    theirs = {
        "model": fields.pop("model_id", None),
        "language": fields.pop("language_code", None),
        "normalize": fields.pop("apply_text_normalization", None) != "off",
        "speed": settings.get("speed"),
    }
    fields.pop("voice_settings", None)
    fixed |= {"input": _BREAK.sub(r"[pause:\1]", text), "voice": voice, "sample_rate": int(format[2])}
    parsed, idle = parse_speech_request(theirs, fields, fixed | {"response_format": format[1].replace("ulaw", "mulaw")})
    bit_rate = int(format[3]) * 1000 if format[3] else None
    output = await accept_speech(service_of(request), parsed, trace_of(request), idle, bit_rate=bit_rate)
    return output, CharacterTimer(text)


def _alignments(alignment: Json | None) -> Json:
    return {"alignment": alignment, "normalized_alignment": alignment}


def _describe(voice: Json) -> Json:
    category = "premade" if voice["type"] == "built_in" else "cloned"
    labels = {"language": voice["language"]} if voice.get("language") else {}
    known = {"voice_id": voice["id"], "name": voice["name"], "created_at_unix": voice.get("created_at")}
    return known | {"category": category, "labels": labels}
