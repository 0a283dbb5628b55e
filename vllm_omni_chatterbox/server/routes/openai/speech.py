"""`POST /v1/audio/speech`."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from vllm_omni_chatterbox.audio.formats import ALL_FORMATS
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http.delivery import SpeechResponse
from vllm_omni_chatterbox.server.http.framing import EVENT_STREAM, JSON, as_events, as_object_with_summary
from vllm_omni_chatterbox.server.http.trace import trace_of
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech.accept import accept_speech, preview_speech
from vllm_omni_chatterbox.server.speech.fields import unused
from vllm_omni_chatterbox.server.speech.request import SpeechRequest, parse_speech_request, read_json

router = APIRouter()

_BODY = {"schema": SpeechRequest.model_json_schema() | {"additionalProperties": True}, "example": {"input": "Hello."}}
_AUDIO: dict[str, Any] = {
    type: {} for type in (*(format.media_type for format in ALL_FORMATS.values()), EVENT_STREAM, JSON)
}
_TAKES_SPEECH = {"requestBody": {"required": True, "content": {JSON: _BODY}}}


@router.post(
    "/v1/audio/speech",
    response_class=Response,
    responses={200: {"content": _AUDIO}},
    openapi_extra=_TAKES_SPEECH,
)
async def create_speech(request: Request) -> Response:
    """Speak text of any length. The headers `X-Seed`, `X-Request-Id` and `X-Warnings` describe the result."""
    return await respond(request, read_json(await request.body()))


@router.post("/v1/audio/speech/preview", openapi_extra=_TAKES_SPEECH)
async def create_preview(request: Request) -> Response:
    """What the model would be given for a speech request: its segments as they are spoken, and its pauses."""
    service, (asked, ignored) = service_of(request), parse_speech_request(read_json(await request.body()))
    trace_of(request).note(asked.voice, bool(asked.ref_audio), len(asked.input))
    preview = await preview_speech(service, asked, trace_of(request))
    return Response(json.dumps(preview | {"warnings": preview["warnings"] + ignored}), media_type=JSON)


async def respond(connection: Request, fields: Mapping[str, Any]) -> Response:
    request, ignored = parse_speech_request(fields)
    ignored += unused(connection.query_params, prefix="the URL's ")
    output = await accept_speech(service_of(connection), request, trace_of(connection), ignored)
    if request.stream_format == "sse":
        return SpeechResponse(output, as_events(output), EVENT_STREAM)
    if not request.word_timestamps:
        return SpeechResponse(output)
    if request.streams:
        raise InvalidRequest(
            "word_timestamps", 'a stream of bare audio has no room for words; set stream_format to "sse"'
        )
    return SpeechResponse(output, as_object_with_summary(output), JSON)
