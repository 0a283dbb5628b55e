"""`/v1/audio/voices`, in the shapes of OpenAI's SDK and Open WebUI."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response, UploadFile

from vllm_omni_chatterbox.audio.encode import encode
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.server.errors import OpenAIRoute, Refusal
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.voices.reference import decode_reference
from vllm_omni_chatterbox.voices.store import BUILT_IN_NAME, SavedVoice

router = APIRouter(route_class=OpenAIRoute, prefix="/v1/audio/voices")

PREVIEW_SECONDS = 30

Text = Annotated[str | None, Form()]


@router.get("")
def list_voices(request: Request) -> dict[str, list[dict[str, Any]]]:
    voices = service_of(request).synthesizer.model.voices
    built_in = {"id": BUILT_IN_NAME, "object": "audio.voice", "name": BUILT_IN_NAME, "type": "built_in"}
    return {"voices": [built_in] * voices.has_built_in + [_describe(voice) for voice in voices.store.list()]}


@router.post("")
def add_voice(
    request: Request,
    name: Text = None,
    audio_sample: UploadFile | None = None,
    consent: Text = None,
    language: Text = None,
    voice_name: Annotated[str | None, Form(deprecated=True)] = None,
    voice_file: UploadFile | None = None,
) -> dict[str, Any]:
    """Save a voice, in place of any of that name. `voice_name` and `voice_file` are other servers' spellings."""
    if not (name := name or voice_name):
        raise InvalidRequest("name", "give the voice a name, as a multipart field")
    if (clip := audio_sample or voice_file) is None:
        raise InvalidRequest("audio_sample", "give a clip of the voice, as a multipart file")
    voices, data = service_of(request).synthesizer.model.voices, clip.file.read()
    voices.find(data, "audio_sample")  # the loaded model may ask more of a clip than the store does
    return _describe(voices.store.add(name, data, language=language, consent=consent))


@router.get("/{name}/audio", response_class=Response)
def hear_voice(request: Request, name: str) -> Response:
    """The start of a saved voice's clip, as wav."""
    with blame("voice"):
        samples = decode_reference(_saved(request, name).read_audio())
    return Response(encode(samples[: PREVIEW_SECONDS * SAMPLE_RATE], "wav", SAMPLE_RATE), media_type="audio/wav")


@router.delete("/{name}")
def delete_voice(request: Request, name: str) -> dict[str, Any]:
    try:
        service_of(request).synthesizer.model.voices.store.delete(name)
    except InvalidRequest as error:
        raise Refusal(404, "voice_not_found", str(error), "voice") from error
    return {"id": name, "object": "audio.voice.deleted", "deleted": True}


def _saved(request: Request, name: str) -> SavedVoice:
    if (voice := service_of(request).synthesizer.model.voices.store.get(name)) is None:
        raise Refusal(404, "voice_not_found", f"there is no saved voice named {name!r}", "voice")
    return voice


def _describe(voice: SavedVoice) -> dict[str, Any]:
    kind = {"object": "audio.voice", "type": "audio_sample"}
    return {"id": voice.name, "name": voice.name, "created_at": voice.created_at, "language": voice.language} | kind
