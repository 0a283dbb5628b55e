"""A Realtime session's items, and which text a response speaks."""

import re
import uuid
from typing import Any

from cachetools import LRUCache

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.options import MAX_CHARACTERS
from vllm_omni_chatterbox.server.http.framing import Json

MOST_ITEMS = 1000
LONGEST_ID = 200
SPOKEN_ROLES, SILENT_ROLES = (None, "user", "assistant"), ("system", "developer")

# OpenAI's guide has a text spoken this way. Programs add words such as "verbatim" before the colon.
_SAY_EXACTLY = re.compile(r"\bsay exactly the following\b[^:.\n]{0,100}:", re.IGNORECASE)


class Conversation:
    """An item waits until it is spoken. The latest spoken ones are kept, for `item_reference`."""

    def __init__(self) -> None:
        self._waiting: dict[str, str] = {}
        self._spoken: LRUCache[str, str] = LRUCache(
            MAX_CHARACTERS, getsizeof=lambda text: max(len(text), MAX_CHARACTERS // MOST_ITEMS)
        )

    def add(self, item: Json, previous: Any) -> Json:
        """Puts `item` after the one with the id `previous`, and gives the fields of the event that says so."""
        id, text, ids = item.get("id") or new_id("item"), _text_of(item, "item"), list(self._waiting)
        if not isinstance(id, str) or len(id) > LONGEST_ID or id in self._waiting:
            raise InvalidRequest("item.id", f"it must be a new string of at most {LONGEST_ID} characters")
        if len(ids) >= MOST_ITEMS or len(text) + sum(map(len, self._waiting.values())) > MAX_CHARACTERS:
            limit = f"{MOST_ITEMS} items and {MAX_CHARACTERS} characters"
            raise InvalidRequest("item", f"at most {limit} can wait; send response.create first")
        place = 0 if previous == "root" else ids.index(previous) + 1 if previous in ids else len(ids)
        texts = self._waiting | {id: text}
        self._waiting = {each: texts[each] for each in (*ids[:place], id, *ids[place:])}
        shown = (
            {"type": "message", "role": "user"} | item | {"id": id, "object": "realtime.item", "status": "completed"}
        )
        return {"item": shown, "previous_item_id": ids[place - 1] if place else None}

    def delete(self, id: Any) -> None:
        if not isinstance(id, str):
            raise InvalidRequest("item_id", "give the id of an item")
        self._waiting.pop(id, None)
        self._spoken.pop(id, None)

    def take(self, response: Json) -> tuple[str, str]:
        """The text that a response speaks, and the field that it came from. Its items no longer wait.

        That is its `input`, or else all that waits. Only if that holds no text do its `instructions` count.
        """
        if (items := response.get("input")) is None:
            items = [{"type": "item_reference", "id": id} for id in self._waiting]
        if not isinstance(items, list):
            raise InvalidRequest("input", "it must be a list of items")
        texts = [self._recall(item["id"]) if _is_reference(item) else _text_of(item, "input") for item in items]
        if sum(map(len, texts)) > MAX_CHARACTERS:
            raise InvalidRequest("input", f"it may have at most {MAX_CHARACTERS} characters")
        text, source = "\n\n".join(filter(None, texts)), "input"
        if not text:
            text, source = _dictated(response.get("instructions")), "instructions"
        for id in (item["id"] for item in items if _is_reference(item)):
            if id in self._waiting:
                self._spoken[id] = self._waiting.pop(id)
        return text, source

    def _recall(self, id: Any) -> str:
        if not isinstance(id, str) or (text := self._waiting.get(id, self._spoken.get(id))) is None:
            raise InvalidRequest("input", f"there is no item {id!r:.60}, or it is no longer kept")
        return text


def _is_reference(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "item_reference" and "id" in item


def _text_of(item: Any, name: str) -> str:
    """Nothing for an operator's prompt, which the caller must not hear."""
    try:
        text = "\n\n".join(part["text"] for part in item["content"])
    except (KeyError, TypeError) as error:
        raise InvalidRequest(name, "only text can be spoken; give it as an item's content[0].text") from error
    if item.get("type") not in (None, "message") or item.get("role") not in (*SPOKEN_ROLES, *SILENT_ROLES):
        raise InvalidRequest(name, "an item must be a message with the role user, assistant, system or developer")
    return text if item.get("role") in SPOKEN_ROLES else ""


def _dictated(instructions: Any) -> str:
    found = _SAY_EXACTLY.search(instructions) if isinstance(instructions, str) else None
    if not found or not (text := instructions[found.end() :].strip()):
        ways = 'in response.input, in conversation.item.create, or after "Say exactly the following:" in instructions'
        raise InvalidRequest("input", f"there is no text to speak; give it {ways}")
    return text


def new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"
