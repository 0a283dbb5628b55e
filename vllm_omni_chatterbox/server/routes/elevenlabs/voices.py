"""ElevenLabs' routes for voices, on our own store. A voice's id is its name."""

import asyncio
from itertools import count
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, UploadFile

from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.routes import voices as ours
from vllm_omni_chatterbox.server.routes.elevenlabs.request import TheirVoice
from vllm_omni_chatterbox.server.service import service_of
from vllm_omni_chatterbox.server.speech.fields import unused
from vllm_omni_chatterbox.server.speech.request import read_json
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME
from vllm_omni_chatterbox.voices.store import VoiceStore

# Only the speed changes the sound. The others are here because clients read them.
DEFAULT_SETTINGS = {"stability": 0.5, "similarity_boost": 0.75, "style": 0.0, "use_speaker_boost": True, "speed": 1.0}
LISTING_FIELDS = ("search", "voice_ids", "category", "page_size", "next_page_token", "include_total_count")

router = APIRouter(route_class=ours.VoiceRoute, tags=["ElevenLabs"])


@router.get("/v1/voices")
@router.get("/v2/voices")
def search_voices(
    request: Request,
    search: str = "",
    voice_ids: Annotated[list[str] | None, Query(max_length=100)] = None,
    category: str | None = None,
    page_size: Annotated[int | None, Query(ge=1)] = None,
    next_page_token: Annotated[int, Query(ge=0)] = 0,
) -> Json:
    """The voices, in one page unless `page_size` is given."""
    voices = _listed(request)
    if voice_ids is not None:
        voices = [voice for id in dict.fromkeys(voice_ids) if (voice := _described_as(request, id, voices))]
    found = [
        voice
        for voice in voices
        if search.casefold() in voice["name"].casefold() and category in (None, voice["category"])
    ]
    end = next_page_token + page_size if page_size else len(found)
    return {
        "voices": found[next_page_token:end],
        "has_more": end < len(found),
        "next_page_token": str(end) if end < len(found) else None,
        "total_count": len(found),
        "warnings": unused(request.query_params, LISTING_FIELDS),
    }


@router.post("/v1/voices/add")
async def clone_voice(
    request: Request, name: Annotated[str, Form()], files: list[UploadFile], labels: Annotated[str, Form()] = "null"
) -> Json:
    """Save a voice from the first of `files`. If the name is taken the id gets a number, and no voice is replaced."""
    with blame("labels"):
        given_labels = {} if labels == "null" else read_json(labels)
    if not isinstance(language := given_labels.get("language"), str | None):
        raise InvalidRequest("labels", "the language must be a string")
    free = await asyncio.to_thread(_free_name, _store(request), name)
    saved = await ours.add_voice(request, name=free, audio_sample=files[0], language=language, overwrite=False)
    warnings = unused(await request.form(), ("name", "files", "labels"))
    warnings += unused(given_labels, ("language",), "labels.")
    warnings += ["only the first of the files was used"] if files[1:] else []
    return {"voice_id": saved["id"], "requires_verification": False, "warnings": warnings}


@router.get("/v1/voices/settings/default")
def default_settings() -> Json:
    """The settings of a voice that has none of its own."""
    return DEFAULT_SETTINGS


@router.get("/v1/voices/{voice}")
def one_voice(request: Request, voice: str) -> Json:
    """A voice, with its settings."""
    if (described := _described_as(request, voice, _listed(request))) is None:
        raise Refusal(404, "voice_not_found", f"there is no voice named {voice[:100]!r}", "voice")
    own = TheirVoice.find(_store(request), voice).settings
    return described | {"settings": {name: own.get(name, usual) for name, usual in DEFAULT_SETTINGS.items()}}


@router.delete("/v1/voices/{voice}")
def delete_voice(request: Request, voice: str) -> Json:
    """Delete a saved voice."""
    ours.delete_voice(request, voice)
    return {"status": "ok"}


@router.get("/v1/voices/{voice}/settings")
def voice_settings(request: Request, voice: str) -> Json:
    """The voice's settings. Its `speed` is its default on every route."""
    return one_voice(request, voice)["settings"]


@router.post("/v1/voices/{voice}/settings/edit")
async def edit_voice_settings(request: Request, voice: str) -> Json:
    """Keep settings with a saved voice. Of these, only `speed` changes the sound."""
    given = read_json(await request.body())
    changed = {name: given[name] for name in DEFAULT_SETTINGS if given.get(name) is not None}
    for name, value in changed.items():
        if name == "speed":
            changed[name] = Options.parse({name: value}).speed
        elif not isinstance(value, int | float) or not 0 <= value <= 1:
            raise InvalidRequest(name, "it must be from 0 to 1")
    current = await asyncio.to_thread(one_voice, request, voice)
    if current["name"] == BUILT_IN_NAME:
        raise InvalidRequest("voice", "only a saved voice keeps settings; send voice_settings with each request")
    await asyncio.to_thread(_store(request).update_settings, current["name"], changed)
    return {"status": "ok", "warnings": unused(given, ("speed",))}


def _store(request: Request) -> VoiceStore:
    return service_of(request).store


def _free_name(store: VoiceStore, name: str) -> str:
    if (taken := store.get(name)) is None:
        return name
    return next(numbered for number in count(2) if store.get(numbered := f"{taken.name}-{number}") is None)


def _listed(request: Request) -> list[Json]:
    return [
        {
            "voice_id": voice["id"],
            "name": voice["name"],
            "created_at_unix": voice.get("created_at"),
            "category": "premade" if voice["type"] == "built_in" else "cloned",
            "labels": {"language": voice["language"]} if voice.get("language") else {},
        }
        for voice in ours.list_voices(request)["voices"]
    ]


def _described_as(request: Request, voice_id: str, listed: list[Json]) -> Json | None:
    """The voice that speaks for `voice_id`. One that stands in for an id of ElevenLabs' is shown under that id."""
    voice = TheirVoice.find(_store(request), voice_id)
    described = next((each for each in listed if each["name"] == voice.name), None)
    return described | {"voice_id": voice_id} if described and voice.warnings else described
