"""`POST /v1/audio/conversions`."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response, UploadFile

from vllm_omni_chatterbox.audio.decode import MAX_CLIP_SECONDS, check_clip_size
from vllm_omni_chatterbox.audio.formats import FormatName
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.request.warnings import overruled_voice
from vllm_omni_chatterbox.server.http.delivery import SpeechResponse
from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.server.http.trace import trace_of
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech.fields import unused
from vllm_omni_chatterbox.server.speech.request import parse_speech_request
from vllm_omni_chatterbox.synthesis.conversion import convert

router = APIRouter()

FIELDS = ("voice", "ref_audio", "response_format", "stream", "seed", "sample_rate", "model")


@router.post("/v1/audio/conversions", response_class=Response)
async def create_conversion(
    request: Request,
    source: UploadFile | None = None,
    file: UploadFile | None = None,
    voice: Annotated[str | None, Form()] = None,
    ref_audio: UploadFile | None = None,
    response_format: Annotated[FormatName, Form()] = "mp3",
    stream: Annotated[bool, Form()] = False,
    seed: Annotated[int | None, Form()] = None,
    sample_rate: Annotated[int | None, Form()] = None,
    model: Annotated[str | None, Form()] = None,
) -> Response:
    """Say the speech in `source` (or `file`) again in the voice `voice`, or in that of the clip `ref_audio`."""
    if (upload := source or file) is None:
        raise InvalidRequest("source", "give the recording to convert, as a multipart file")
    runtime = service_of(request).catalog.choose(model, None)
    asked = {"input": "", "response_format": response_format, "stream": stream, "sample_rate": sample_rate}
    delivery, trace = parse_speech_request(asked)[0].delivery(), trace_of(request)
    trace.note(voice, ref_audio is not None, 0)
    recording = await upload.read()
    with blame("source"):
        check_clip_size(len(recording))
    voices, trace.model = runtime.model.voices, runtime.name
    speaker = await (voices.find_async(await ref_audio.read(), "ref_audio") if ref_audio else voices.find_async(voice))
    speech = await convert(runtime.synthesizer, recording, speaker, seed, MAX_CLIP_SECONDS)
    speech.warnings += unused(await request.form(), [*FIELDS, "source" if source else "file"])
    speech.warnings += unused(request.query_params, prefix="the URL's ")
    speech.warnings += overruled_voice(voice, has_clip=ref_audio is not None)
    return SpeechResponse(SpeechOutput(speech, delivery, trace))
