"""`POST /v1/audio/speech`."""

from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request, Response

from vllm_omni_chatterbox.audio.formats import FORMATS
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.server.delivery import Delivery, SpeechResponse
from vllm_omni_chatterbox.server.errors import OpenAIRoute
from vllm_omni_chatterbox.server.service import Service, service_of
from vllm_omni_chatterbox.server.speech_request import SpeechRequest, parse_speech_request, read_json
from vllm_omni_chatterbox.synthesis.result import Speech

router = APIRouter(route_class=OpenAIRoute)

_BODY = {"schema": SpeechRequest.model_json_schema() | {"additionalProperties": True}, "example": {"input": "Hello."}}
_AUDIO: dict[str, Any] = {
    type: {} for type in (*(format.media_type for format in FORMATS.values()), "text/event-stream")
}


@router.post(
    "/v1/audio/speech",
    response_class=Response,
    responses={200: {"content": _AUDIO}},
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _BODY}}},
)
async def create_speech(request: Request) -> Response:
    """Speak text of any length. The headers `X-Seed`, `X-Request-Id` and `X-Warnings` describe the result."""
    return SpeechResponse(*await accept_speech(service_of(request), read_json(await request.body())))


async def accept_speech(service: Service, fields: Mapping[str, Any]) -> tuple[Speech, Delivery]:
    request, warnings = parse_speech_request(fields)
    delivery, loaded = request.delivery(), service.synthesizer.model.name
    speaker = await service.find_speaker(request.voice, request.ref_audio)
    if request.model in VARIANTS and request.model != loaded:
        warnings.append(f"model had no effect: this server has loaded {loaded}")
    speech = await service.synthesizer.speak(request.input, speaker, request, stream=request.streams)
    speech.warnings += warnings  # for the caller alone: some clients would fill the log with them
    return speech, delivery
