"""ElevenLabs' HTTP routes for text-to-speech and speech-to-speech."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import APIRouter, Request, Response, UploadFile

from vllm_omni_chatterbox.audio.decode import MAX_CLIP_SECONDS, check_clip_size
from vllm_omni_chatterbox.audio.encode import encode, from_pcm
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.options import MAX_CHARACTERS
from vllm_omni_chatterbox.server.http.delivery import SpeechResponse
from vllm_omni_chatterbox.server.http.framing import JSON, Json, as_object, as_text
from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.server.http.trace import trace_of
from vllm_omni_chatterbox.server.routes.elevenlabs.characters import CharacterTimer
from vllm_omni_chatterbox.server.routes.elevenlabs.request import DEFAULT_FORMAT, TheirRequest, with_pause_tags
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech.fields import unused
from vllm_omni_chatterbox.server.speech.request import read_json
from vllm_omni_chatterbox.synthesis.conversion import convert

SPEECH = "/v1/text-to-speech/{voice}"
CONVERSION_FIELDS: tuple[str, ...] = ("output_format", "model_id", "seed")
RAW_UPLOAD, RAW_UPLOAD_RATE = "pcm_s16le_16", 16000
_FORMAT = {"name": "output_format", "in": "query", "schema": {"type": "string", "default": DEFAULT_FORMAT}}
_BODY = {"required": True, "content": {JSON: {"schema": {"type": "object"}, "example": {"text": "Hello."}}}}
_TAKES_TEXT: Json = {"openapi_extra": {"parameters": [_FORMAT], "requestBody": _BODY}}
_TAKES_AUDIO: Json = {"openapi_extra": {"parameters": [_FORMAT]}, "response_class": Response}

router = APIRouter(tags=["ElevenLabs"])


@router.post(SPEECH, response_class=Response, **_TAKES_TEXT)
async def speak(request: Request, voice: str) -> Response:
    """The audio of a text, whole."""
    output, _ = await _accept(request, voice, stream=False, timed=False)
    return SpeechResponse(output)


@router.post(f"{SPEECH}/stream", response_class=Response, **_TAKES_TEXT)
async def stream(request: Request, voice: str) -> Response:
    """The audio of a text, as it is made."""
    output, _ = await _accept(request, voice, stream=True, timed=False)
    return SpeechResponse(output)


@router.post(f"{SPEECH}/with-timestamps", **_TAKES_TEXT)
async def speak_with_timestamps(request: Request, voice: str) -> Response:
    """One object, with the audio and a time for each character."""
    output, text = await _accept(request, voice, stream=False, timed=True)

    def alignments(output: SpeechOutput) -> Json:
        (timer := CharacterTimer(text)).place(output.speech.words, output.speech.cues)
        timer.place_the_rest(output.seconds)
        return _alignments(*timer.take())

    return SpeechResponse(output, as_object(output, "audio_base64", alignments), JSON)


@router.post(f"{SPEECH}/stream/with-timestamps", **_TAKES_TEXT)
async def stream_with_timestamps(request: Request, voice: str) -> Response:
    """Lines of JSON: each sentence's audio, and then the times of its characters."""
    output, text = await _accept(request, voice, stream=True, timed=True)

    def line(audio: bytes, characters: str, edges: list[float]) -> bytes:
        return f"{json.dumps({'audio_base64': as_text(audio)} | _alignments(characters, edges))}\n".encode()

    async def lines() -> AsyncGenerator[bytes, None]:
        timer = CharacterTimer(text)
        async with aclosing(output.parts()) as parts:
            async for part in parts:
                if isinstance(part, bytes):
                    yield line(part, "", [])
                else:
                    timer.place(part, output.speech.cues)
                    yield line(b"", *timer.take())
        timer.place_the_rest(output.seconds)
        yield line(b"", *timer.take())

    return SpeechResponse(output, lines(), JSON)


@router.post("/v1/speech-to-speech/{voice}", **_TAKES_AUDIO)
@router.post("/v1/speech-to-speech/{voice}/stream", **_TAKES_AUDIO)
@router.post("/v1/voice-changer/{voice}", include_in_schema=False)  # newer SDKs call it so
@router.post("/v1/voice-changer/{voice}/stream", include_in_schema=False)
async def change_voice(request: Request, voice: str, audio: UploadFile) -> Response:
    """Say the speech in `audio` again in another voice."""
    service, trace = service_of(request), trace_of(request)
    given = {**request.query_params, **await request.form()}
    query = {name: str(given[name]) for name in CONVERSION_FIELDS if name in given}
    asked = await TheirRequest.parse(service, voice, query, {}, stream=request.url.path.endswith("/stream"))
    runtime = service.catalog.named(asked.request.model, "model_id") or service.catalog.default
    trace.note(asked.request.voice, False, 0)
    delivery, recording = asked.request.delivery(asked.bit_rate), await audio.read()
    with blame("audio"):
        check_clip_size(len(recording))
        if given.get("file_format") == RAW_UPLOAD:
            recording = encode(from_pcm(recording), "wav", RAW_UPLOAD_RATE)
    speaker, trace.model = await runtime.model.voices.find_async(asked.request.voice), runtime.name
    speech = await convert(runtime.synthesizer, recording, speaker, asked.request.seed, MAX_CLIP_SECONDS)
    speech.warnings += asked.warnings + unused(given, (*query, "audio", "file_format"))
    return SpeechResponse(SpeechOutput(speech, delivery, trace))


async def _accept(request: Request, voice: str, *, stream: bool, timed: bool) -> tuple[SpeechOutput, str]:
    """The speech, and its text as it was sent."""
    service, fields = service_of(request), read_json(await request.body())
    if not isinstance(text := fields.pop("text", None), str) or len(text) > MAX_CHARACTERS:
        raise InvalidRequest("text", f"give the text to speak, as a string of at most {MAX_CHARACTERS} characters")
    asked = await TheirRequest.parse(service, voice, request.query_params, fields, stream=stream)
    return await asked.accept(service, with_pause_tags(text), trace_of(request), timed=timed), text


def _alignments(characters: str, edges: list[float]) -> Json:
    times = [round(edge, 3) for edge in edges]
    alignment = {
        "characters": list(characters),
        "character_start_times_seconds": times[:-1],
        "character_end_times_seconds": times[1:],
    }
    return dict.fromkeys(("alignment", "normalized_alignment"), alignment if characters else None)
