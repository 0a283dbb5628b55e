"""`POST /v1/audio/speech`."""

import asyncio
import json
from collections.abc import AsyncIterable, Mapping, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from vllm_omni_chatterbox.audio.formats import ALL_FORMATS
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http.delivery import SpeechResponse
from vllm_omni_chatterbox.server.http.errors import BareRoute
from vllm_omni_chatterbox.server.http.framing import EVENT_STREAM, JSON, as_events, as_object_with_summary
from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.server.http.trace import Trace, trace_of
from vllm_omni_chatterbox.server.service import Service, service_of
from vllm_omni_chatterbox.server.speech.fields import unused
from vllm_omni_chatterbox.server.speech.request import SpeechRequest, parse_speech_request, read_json
from vllm_omni_chatterbox.synthesis.live import Flush
from vllm_omni_chatterbox.synthesis.slots import Share
from vllm_omni_chatterbox.synthesis.words import Aligner
from vllm_omni_chatterbox.voices.library import Speaker

router = APIRouter(route_class=BareRoute)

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
async def preview_speech(request: Request) -> Response:
    """What the model would be given for a speech request: its segments as they are spoken, and its pauses."""
    service, (asked, ignored) = service_of(request), parse_speech_request(read_json(await request.body()))
    trace_of(request).note(asked.voice, bool(asked.ref_audio), len(asked.input))
    service.check_model(asked.model)
    speaker = await service.find_speaker(asked.voice, asked.ref_audio)
    preview = await service.synthesizer.preview(asked.input, speaker, asked)
    if asked.expect:
        await asyncio.to_thread(service.identity.check, asked.expect)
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


async def accept_speech(
    service: Service,
    request: SpeechRequest,
    trace: Trace,
    ignored: Sequence[str] = (),
    *,
    text: str | AsyncIterable[str | Flush] | None = None,
    speaker: Speaker | None = None,
    share: Share | None = None,
    bit_rate: int | None = None,
    aligner: Aligner | None = None,
) -> SpeechOutput:
    """Every route's way into synthesis. `text` and `speaker` stand in for the request's own."""
    text = request.input if text is None else text
    trace.note(request.voice, bool(request.ref_audio), len(text) if isinstance(text, str) else 0)
    service.check_model(request.model)
    delivery = request.delivery(bit_rate)
    speaker = speaker or await service.find_speaker(request.voice, request.ref_audio)
    speech = await service.synthesizer.speak(
        text, speaker, request, stream=request.streams, share=share, aligner=aligner
    )
    speech.warnings += ignored
    if request.expect:  # after the voices were found, so that a clip which is replaced meanwhile cannot slip through
        await asyncio.to_thread(service.identity.check, request.expect)
    return SpeechOutput(speech, delivery, trace)
