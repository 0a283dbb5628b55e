"""From ElevenLabs' names for a voice, a format and settings to a speech request of ours."""

import asyncio
import re
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self, get_args

from vllm_omni_chatterbox.audio.formats import SampleRate
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.server.http.trace import Trace
from vllm_omni_chatterbox.server.service import Service
from vllm_omni_chatterbox.server.speech.accept import accept_speech
from vllm_omni_chatterbox.server.speech.fields import object_in, options_in, unused
from vllm_omni_chatterbox.server.speech.request import SpeechRequest, parse_speech_request
from vllm_omni_chatterbox.synthesis.live import Flush
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME, means_built_in
from vllm_omni_chatterbox.voices.store import VoiceStore

DEFAULT_FORMAT = "mp3_44100_128"
THEIR_FIELDS = ("model_id", "language_code", "apply_text_normalization", "voice_settings")
NORMALIZES = {None: None, "auto": None, "on": True, "off": False}  # None leaves it to the voice
SET_BY_THE_ROUTE = ("input", "voice", "response_format", "sample_rate", "stream", "stream_format", "word_timestamps")

_FORMAT = re.compile(r"(mp3|opus|pcm|wav|ulaw|alaw)_(\d{4,5})(?:_(32|48|64|96|128|192))?")
_BREAK = re.compile(r"""<break\s{1,9}time=["']([\d.]{1,9}m?s)["']\s{0,9}/?>""")
_THEIR_VOICE_ID = re.compile(r"(?=.*[a-z])(?=.+[A-Z])[A-Za-z0-9]{20}")


@dataclass(frozen=True)
class TheirVoice:
    """What a `voice_id` means here."""

    name: str
    settings: Mapping[str, Any]
    warnings: list[str]

    @classmethod
    def find(cls, store: VoiceStore, voice_id: str) -> Self:
        """One of ElevenLabs' own ids means the default voice, unless it is a saved voice's name or nearly one."""
        if saved := store.get(voice_id):
            return cls(saved.name, saved.settings, [])
        if means_built_in(voice_id):
            return cls(BUILT_IN_NAME, {}, [])
        if _THEIR_VOICE_ID.fullmatch(voice_id):
            names = [voice.name.casefold() for voice in store.list()]
            if not get_close_matches(voice_id.casefold(), names, cutoff=0.8):
                return cls(BUILT_IN_NAME, {}, [f"{voice_id} is not a saved voice, so the default voice stands in"])
        return cls(voice_id, {}, [])


@dataclass(frozen=True)
class TheirRequest:
    """All of a request but its text."""

    request: SpeechRequest
    bit_rate: int | None
    warnings: list[str]
    fields: Json  # as they were given, less those that have no effect

    @classmethod
    async def parse(
        cls, service: Service, voice_id: str, query: Mapping[str, str], fields: Json, *, stream: bool
    ) -> Self:
        """`fields` are those of a body or a message, and win over those of the URL's `query`."""
        voice = await asyncio.to_thread(TheirVoice.find, service.store, voice_id)
        format, bit_rate = _format(query.get("output_format") or DEFAULT_FORMAT)
        given = {name: value for name, value in query.items() if name != "output_format"} | fields
        settings = {name: value for name, value in object_in(given, "voice_settings").items() if value is not None}
        if (normalization := given.get("apply_text_normalization")) not in tuple(NORMALIZES):
            raise InvalidRequest("apply_text_normalization", "it must be auto, on or off")
        theirs = {
            "model": given.get("model_id"),
            "language": given.get("language_code"),
            "normalize": NORMALIZES[normalization],
            "speed": settings.get("speed"),
        }
        others = {name: value for name, value in given.items() if name not in THEIR_FIELDS}
        ours, warnings = options_in(others, SET_BY_THE_ROUTE)
        request, _ = parse_speech_request(theirs, ours, format | {"input": "", "voice": voice.name, "stream": stream})
        warnings += voice.warnings + unused(settings, ("speed",), "voice_settings.")
        return cls(request, bit_rate, warnings, ours | {name: fields[name] for name in THEIR_FIELDS if name in fields})

    async def accept(
        self, service: Service, text: str | AsyncIterable[str | Flush], trace: Trace, *, timed: bool
    ) -> SpeechOutput:
        return await accept_speech(
            service, self.request, trace, self.warnings, text=text, bit_rate=self.bit_rate, timed=timed
        )


def with_pause_tags(text: str) -> str:
    """Their breaks hold even where normalization is off."""
    return _BREAK.sub(r"[pause:\1]", text)


def _format(name: str) -> tuple[Json, int | None]:
    """Our fields for it, and its bit rate."""
    format = _FORMAT.fullmatch(name.lower())
    if not format or int(format[2]) not in get_args(SampleRate) or (format[3] and format[1] not in ("mp3", "opus")):
        raise InvalidRequest("output_format", "give one such as mp3_44100_128, opus_48000_64, pcm_16000 or ulaw_8000")
    return {"response_format": format[1], "sample_rate": int(format[2])}, int(format[3]) * 1000 if format[3] else None
