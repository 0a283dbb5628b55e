"""The API key, and the places where clients put it."""

import secrets
from collections.abc import Sequence

from starlette.datastructures import Headers

from vllm_omni_chatterbox.server.config import ApiKey
from vllm_omni_chatterbox.server.http.errors import Refusal

KEY_SUBPROTOCOL = "openai-insecure-api-key."  # a browser's WebSocket can set no other header


def keys_in(headers: Headers) -> list[str]:
    """Whatever a request offers as a key."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    protocols = [name.strip() for line in headers.getlist("sec-websocket-protocol") for name in line.split(",")]
    keys = [name.removeprefix(KEY_SUBPROTOCOL) for name in protocols if name.startswith(KEY_SUBPROTOCOL)]
    keys += [bearer if scheme.lower() == "bearer" else "", headers.get("xi-api-key", "")]
    return [key.encode("latin-1").decode(errors="replace") for key in keys if key]  # Starlette reads headers as Latin-1


def find_key(keys: Sequence[ApiKey], given: Sequence[str]) -> ApiKey | None:
    """The one of the server's `keys` that is among `given`."""
    offered = [each.encode(errors="replace") for each in given]
    return next((key for key in keys for each in offered if secrets.compare_digest(each, key.secret.encode())), None)


def required_key(keys: Sequence[ApiKey], given: Sequence[str]) -> ApiKey:
    """As `find_key`, but it raises a 401 for none."""
    if key := find_key(keys, given):
        return key
    message = "this server needs its API key, as `Authorization: Bearer KEY` or `xi-api-key: KEY`"
    raise Refusal(401, "invalid_api_key", message)
