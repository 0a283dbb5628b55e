"""What every request passes first, vLLM-Omni's routes included: the key, the body's size and the queue."""

import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from vllm_omni_chatterbox.server.config import MAX_BODY_BYTES, ServerConfig
from vllm_omni_chatterbox.server.errors import Refusal, error_response
from vllm_omni_chatterbox.server.info import health
from vllm_omni_chatterbox.server.queue import Queue

# Everything else needs the key, so a route that vLLM-Omni adds later is guarded too.
OPEN_PATHS = {"/", "/metrics", "/docs", "/openapi.json"}
OPEN_PREFIX = "/page/"
LISTINGS = {"/v1/audio/voices", "/v1/audio/models"}
REALTIME = "/v1/realtime"  # it takes a place for each response


class Gate:
    def __init__(self, app: ASGIApp, config: ServerConfig, queue: Queue, allowed_origins: Sequence[str]) -> None:
        self._origins = set(allowed_origins)
        self._app, self._config, self._queue = app, config, queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        scope.setdefault("state", {})["arrival"] = time.monotonic()
        headers, method = Headers(scope=scope), scope.get("method")
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path == "/health" and method == "GET":  # not a route, because vLLM-Omni replaces any at this path
            await (await health(Request(scope)))(scope, receive, send)
            return
        with ExitStack() as held:
            try:
                self._check_key(path, method, headers)
                if method not in ("GET", "HEAD"):
                    self._check_origin(method, headers)
                    _check_size(int(headers.get("content-length") or 0))
                    if path != REALTIME and method != "DELETE":
                        held.enter_context(self._queue.place())
            except Refusal as refusal:
                if scope["type"] == "websocket":
                    await WebSocket(scope, receive, send).send_denial_response(error_response(refusal))
                else:
                    await error_response(refusal)(scope, receive, send)
                return
            await self._app(scope, _counting(receive), send)

    def _check_key(self, path: str, method: str | None, headers: Headers) -> None:
        is_open = (
            path in OPEN_PATHS or path.startswith(OPEN_PREFIX) or (self._config.open_listings and path in LISTINGS)
        )
        if not self._config.api_keys or (is_open and method in ("GET", "HEAD")):
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = [secrets.compare_digest(given.encode("latin-1"), key.encode()) for key in self._config.api_keys]
        if scheme.lower() != "bearer" or not any(matches):
            raise Refusal(401, "invalid_api_key", "this server needs its API key, as `Authorization: Bearer KEY`")

    def _check_origin(self, method: str | None, headers: Headers) -> None:
        """Browsers let any site send a form or open a WebSocket, with no preflight for CORS to refuse."""
        origin = headers.get("origin")
        if origin is None or self._config.api_keys or {origin, "*"} & self._origins:
            return
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or (method is None and urlsplit(origin).netloc != headers.get("host")):
            raise Refusal(403, "origin_not_allowed", f"pages from {origin} are let in only by --cors-origin")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(
            413, "body_too_large", f"the body is larger than {MAX_BODY_BYTES // 2**20} MB; a clip may have 25 MB"
        )


def _counting(receive: Receive) -> Receive:
    """A chunked body does not say its length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        _check_size(size)
        return message

    return counted
