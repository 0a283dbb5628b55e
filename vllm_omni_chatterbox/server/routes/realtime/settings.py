"""How a Realtime session speaks: its voice, speed, format and options."""

import json
from dataclasses import dataclass, field
from typing import get_args

from vllm_omni_chatterbox.audio.formats import SampleRate
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.speech.fields import object_in, options_in, unused
from vllm_omni_chatterbox.server.speech.request import SpeechRequest, parse_speech_request

ENCODINGS = {"audio/pcm": "pcm", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
BETA_FORMATS = {"pcm16": "audio/pcm", "g711_ulaw": "audio/pcmu", "g711_alaw": "audio/pcma"}
ECHOED_OPTIONS = ("model", "word_timestamps", "pronunciations")
OPTION_FIELDS = (*ECHOED_OPTIONS, "extra_params")
FIELDS = ("audio", "voice", "speed", "output_audio_format", "output_modalities", "modalities", *OPTION_FIELDS)
SET_BY_THE_PROTOCOL = ("input", "stream", "stream_format", "response_format", "sample_rate")


@dataclass(frozen=True)
class RealtimeSettings:
    # Until the client gives a speed, the voice's own holds.
    output: Json = field(
        default_factory=lambda: {
            "format": {"type": "audio/pcm", "rate": SAMPLE_RATE},
            "voice": "default",
            "speed": None,
        }
    )
    options: Json = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # about the fields that were last laid over

    def updated(self, given: Json, read_elsewhere: tuple[str, ...]) -> "RealtimeSettings":
        """These settings, with those of a `session` or a `response` laid over them, in either version's spelling."""
        _check_modalities(given)
        audio = object_in(given, "audio")
        nested = object_in(audio, "output")
        options, warnings = options_in({name: given.get(name) for name in OPTION_FIELDS}, SET_BY_THE_PROTOCOL)
        output = dict(self.output)
        for name in ("voice", "speed"):
            spellings = (options.pop(name, None), nested.get(name), given.get(name))
            output[name] = next((value for value in spellings if value is not None), output[name])
        if format := object_in(nested, "format") or _beta_format(given):
            output["format"] = _checked(format)
        warnings += unused(given, (*FIELDS, *read_elsewhere)) + unused(audio, ("input", "output"), "audio.")
        warnings += unused(object_in(audio, "input"), (), "audio.input.") + unused(nested, output, "audio.output.")
        return RealtimeSettings(output, self.options | options, warnings)

    def request(self, text: str) -> SpeechRequest:
        """The speech request that says `text` with these settings."""
        format = self.output["format"]
        voice = {"voice": self.output["voice"], "speed": self.output["speed"]}
        delivery = {"stream": True, "response_format": ENCODINGS[format["type"]], "sample_rate": format.get("rate")}
        return parse_speech_request(self.options | voice | delivery | {"input": text})[0]

    def shown(self) -> Json:
        """As the fields of a `session`."""
        echoed = {name: self.options[name] for name in ECHOED_OPTIONS if name in self.options}
        return {
            "audio": {"output": self.output | {"speed": self.output["speed"] or 1.0}},
            **echoed,
            "warnings": self.warnings,
        }


def _check_modalities(given: Json) -> None:
    if given.get("output_modalities") not in (None, ["audio"]):
        raise InvalidRequest("output_modalities", 'the only modality is ["audio"]')
    # The beta has no way to ask for audio alone.
    if given.get("modalities") not in (None, ["audio"], ["audio", "text"], ["text", "audio"]):
        raise InvalidRequest("modalities", 'they must include "audio"')


def _beta_format(given: Json) -> Json:
    if (name := given.get("output_audio_format")) is None:
        return {}
    if not isinstance(name, str) or name not in BETA_FORMATS:
        raise InvalidRequest("output_audio_format", f"the formats are {', '.join(BETA_FORMATS)}")
    return {"type": BETA_FORMATS[name]}


def _checked(format: Json) -> Json:
    type, rate = format.get("type") or "audio/pcm", format.get("rate")
    if not isinstance(type, str) or type not in ENCODINGS:
        raise InvalidRequest("format", f"the output formats are {', '.join(ENCODINGS)}")
    if unused(format, ("type", "rate")):
        raise InvalidRequest("format", "its only fields are type and rate")
    if rate is not None and rate not in get_args(SampleRate):
        raise InvalidRequest("format", f"the rates are {json.dumps(get_args(SampleRate))}")
    rate = rate or (SAMPLE_RATE if type == "audio/pcm" else None)
    return {"type": type} | ({"rate": rate} if rate else {})
