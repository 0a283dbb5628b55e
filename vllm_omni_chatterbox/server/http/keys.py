"""The API key, and the places where clients put it."""

import secrets

from starlette.datastructures import Headers

from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.http.errors import Refusal

KEY_SUBPROTOCOL = "openai-insecure-api-key."  # a browser's WebSocket can set no other header


def keys_in(headers: Headers) -> list[str]:
    """Whatever a request offers as a key."""
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    protocols = [name.strip() for line in headers.getlist("sec-websocket-protocol") for name in line.split(",")]
    keys = [name.removeprefix(KEY_SUBPROTOCOL) for name in protocols if name.startswith(KEY_SUBPROTOCOL)]
    keys += [bearer if scheme.lower() == "bearer" else "", headers.get("xi-api-key", "")]
    return [key.encode("latin-1").decode(errors="replace") for key in keys if key]  # Starlette reads headers as Latin-1


def has_key(config: ServerConfig, *given: str) -> bool:
    """Whether one of `given` is a key of the server's, or the server has none."""
    pairs = [(each.encode(errors="replace"), key.encode()) for each in given for key in config.api_keys]
    return not config.api_keys or any(secrets.compare_digest(*pair) for pair in pairs)


def check_key(config: ServerConfig, *given: str) -> None:
    """Raises a 401 unless `has_key`."""
    if not has_key(config, *given):
        message = "this server needs its API key, as `Authorization: Bearer KEY` or `xi-api-key: KEY`"
        raise Refusal(401, "invalid_api_key", message)
