"""The routes of devnen's Chatterbox server that SillyTavern's Chatterbox provider calls."""

from fastapi import APIRouter, Request, Response

from vllm_omni_chatterbox.server.routes.openai.speech import respond
from vllm_omni_chatterbox.server.routes.voices import list_voices
from vllm_omni_chatterbox.server.speech.request import read_json

router = APIRouter(include_in_schema=False)


@router.post("/tts")
async def speak(request: Request) -> Response:
    fields = read_json(await request.body())
    if fields.get("seed") in (0, -1):  # both mean "random" there
        del fields["seed"]
    if not fields.get("output_format"):
        fields.setdefault("response_format", "wav")
    return await respond(request, fields)


@router.get("/get_predefined_voices")
def predefined_voices(request: Request) -> list[dict[str, str]]:
    return [{"display_name": voice["name"], "filename": voice["id"]} for voice in list_voices(request)["voices"]]


@router.get("/get_reference_files")
def reference_files() -> list[str]:
    """There is one kind of voice here, and the other route lists them all."""
    return []
