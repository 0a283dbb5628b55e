"""What a Realtime session remembers: its settings, and the items that have not been spoken yet."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any, get_args

from vllm_omni_chatterbox.audio.formats import SampleRate
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.request.options import MAX_CHARACTERS
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.routes.openai.speech_request import (
    MOST_IDLE_FIELDS_NAMED,
    SpeechRequest,
    parse_speech_request,
    sort_out,
)

ENCODINGS = {"audio/pcm": "pcm", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
OWN_FIELDS = ("word_timestamps", "pronunciations")
MOST_ITEMS = 1000
LONGEST_ID = 200


@dataclass(frozen=True)
class Settings:
    output: Json = field(
        default_factory=lambda: {"format": {"type": "audio/pcm", "rate": SAMPLE_RATE}, "voice": "default", "speed": 1.0}
    )
    options: Json = field(default_factory=dict)
    idle: list[str] = field(default_factory=list)

    def under(self, given: Json) -> "Settings":
        """These settings, with those of a `session` or a `response` laid over them."""
        if given.get("output_modalities") not in (None, ["audio"]):
            raise InvalidRequest("output_modalities", 'the only modality is ["audio"]')
        asked = object_in(object_in(given, "audio"), "output")
        output = self.output | {name: asked[name] for name in ("voice", "speed") if asked.get(name) is not None}
        if format := object_in(asked, "format"):
            output["format"] = _checked(format)
        options, idle = sort_out({name: given.get(name) for name in (*OWN_FIELDS, "extra_params")})
        return Settings(output, self.options | options, idle[:MOST_IDLE_FIELDS_NAMED])

    def request(self, text: str) -> SpeechRequest:
        format = self.output["format"]
        fixed = {"input": text, "stream": True, "response_format": ENCODINGS[format["type"]]}
        options = {name: value for name, value in self.options.items() if name != "sample_rate"}
        voice = {"voice": self.output["voice"], "speed": self.output["speed"]}
        return parse_speech_request(voice, options, fixed | {"sample_rate": format.get("rate")})[0]

    def shown(self) -> Json:
        return {"audio": {"output": self.output}} | {
            name: self.options[name] for name in OWN_FIELDS if name in self.options
        }


class Conversation:
    """An item is forgotten once it is spoken, since nothing here depends on what was said before."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def add(self, item: Json, previous: Any) -> Json:
        id, text, ids = item.get("id") or new_id("item"), _text_of(item, "item"), list(self._texts)
        if not isinstance(id, str) or len(id) > LONGEST_ID or id in self._texts:
            raise InvalidRequest("item.id", f"it must be a new string of at most {LONGEST_ID} characters")
        if len(ids) >= MOST_ITEMS or len(text) + sum(map(len, self._texts.values())) > MAX_CHARACTERS:
            limit = f"{MOST_ITEMS} items and {MAX_CHARACTERS} characters"
            raise InvalidRequest("item", f"at most {limit} can wait; send response.create first")
        place = 0 if previous == "root" else ids.index(previous) + 1 if previous in ids else len(ids)
        texts = self._texts | {id: "" if item.get("role") == "system" else text}
        self._texts = {each: texts[each] for each in (*ids[:place], id, *ids[place:])}
        shown = (
            {"type": "message", "role": "user"} | item | {"id": id, "object": "realtime.item", "status": "completed"}
        )
        return {"item": shown, "previous_item_id": ids[place - 1] if place else None}

    def delete(self, id: Any) -> None:
        if not isinstance(id, str):
            raise InvalidRequest("item_id", "give the id of an item")
        self._texts.pop(id, None)

    def take(self, given: Any) -> str:
        """The text of a response: that of its `input`, or else all that is waiting."""
        if given is not None:
            if not isinstance(given, list):
                raise InvalidRequest("input", "it must be a list of items")
            return "\n\n".join(_text_of(item, "input") for item in given)
        if not (text := "\n\n".join(filter(None, self._texts.values()))):
            raise InvalidRequest("input", "give the text in response.input, or first send conversation.item.create")
        self._texts = {}
        return text


def _text_of(item: Any, name: str) -> str:
    try:
        return "\n\n".join(part["text"] for part in item["content"])
    except (KeyError, TypeError) as error:
        raise InvalidRequest(name, "only text can be spoken; give it as an item's content[0].text") from error


def _checked(format: Json) -> Json:
    type, rate = format.get("type") or "audio/pcm", format.get("rate")
    if not isinstance(type, str) or type not in ENCODINGS:
        raise InvalidRequest("format", f"the output formats are {', '.join(ENCODINGS)}")
    if rate is not None and rate not in get_args(SampleRate):
        raise InvalidRequest("format", f"the rates are {json.dumps(get_args(SampleRate))}")
    rate = rate or (SAMPLE_RATE if type == "audio/pcm" else None)
    return {"type": type} | ({"rate": rate} if rate else {})


def object_in(parent: Json, name: str) -> Json:
    if not isinstance(value := parent.get(name) or {}, dict):
        raise InvalidRequest(name, "it must be a JSON object")
    return value


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"
