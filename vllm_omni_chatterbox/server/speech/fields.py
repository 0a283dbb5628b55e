"""Reads the fields of other makers' protocols, and words the warning for those that do nothing here."""

from collections.abc import Collection, Mapping
from typing import Any

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.speech.request import MOST_IGNORED_FIELDS_NAMED, sort_out


def object_in(parent: Mapping[str, Any], name: str) -> Json:
    """The JSON object under `name`, or an empty one."""
    if not isinstance(value := parent.get(name) or {}, dict):
        raise InvalidRequest(name, "it must be a JSON object")
    return value


def unused(fields: Mapping[str, Any], used: Collection[str] = (), prefix: str = "") -> list[str]:
    """A warning for each field that is not among `used`, unless it is empty."""
    names = [name for name, value in fields.items() if name not in used and value not in (None, "", [], {})]
    return [f"{prefix}{name[:40]} has no effect on this server" for name in names[:MOST_IGNORED_FIELDS_NAMED]]


def options_in(fields: Mapping[str, Any], fixed: Collection[str]) -> tuple[Json, list[str]]:
    """The fields of a speech request, less those that the route sets by itself, and a warning for all the others."""
    known, warnings = sort_out(fields)
    warnings += [f"{name} has no effect here, as this route sets it" for name in known if name in fixed]
    return {name: value for name, value in known.items() if name not in fixed}, warnings[:MOST_IGNORED_FIELDS_NAMED]
