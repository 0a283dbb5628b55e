"""A batch: its items, each with its own voice and options, and which of them an error is about."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any

from vllm_omni_chatterbox.errors import InvalidRequest, SynthesisError
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.synthesis.backend import GivenVoice

BatchItem = str | Mapping[str, Any]  # a text; or `text`, and perhaps `voice` and options

QUOTED_CHARACTERS = 40


@dataclass(frozen=True)
class Item:
    text: str
    voice: GivenVoice
    options: Options
    index: int | None = None  # None for a text that came alone


def read_items(given: str | Iterable[BatchItem], voice: GivenVoice, options: Mapping[str, Any]) -> list[Item]:
    """An item's own voice and options win over the batch's."""
    shared = Options.parse(options)
    if isinstance(given, str):
        return [Item(given, voice, shared)]
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise InvalidRequest("input", f"give a string or a list of strings, not {type(given).__name__}")
    items = []
    for index, item in enumerate(given):
        own = dict(item) if isinstance(item, Mapping) else {"text": item}
        text, own_voice = own.pop("text", None), own.pop("voice", voice)
        with naming(index, text):
            if not isinstance(text, str):
                found = "a dict without one" if isinstance(item, Mapping) else type(item).__name__
                raise InvalidRequest("input", f"give a string, or a dict with a string as its `text`, not {found}")
            items.append(Item(text, own_voice, Options.parse({**options, **own}) if own else shared, index))
    return items


@contextmanager
def naming(index: int | None, text: Any) -> Iterator[None]:
    """An error in the block says which item it is about, in its message and as its `item`."""
    try:
        yield
    except (InvalidRequest, SynthesisError) as error:
        if index is None:
            raise
        place = f"item {index}" + (f", {text[:QUOTED_CHARACTERS]!r}" if isinstance(text, str) else "")
        named = copy(error)  # requests that wait for one voice share its error
        if isinstance(named, InvalidRequest):
            named.problem = f"{named.problem} ({place})"
        else:
            named.args = (f"{error} ({place})",)
        named.item = index
        raise named from error
