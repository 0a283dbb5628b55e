"""What every request passes first: it gets its id, and its key, origin and size are checked."""

from collections.abc import Sequence

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.http.errors import Refusal, error_response
from vllm_omni_chatterbox.server.http.exchange import Arriving, Exchange, check_size
from vllm_omni_chatterbox.server.http.keys import check_key, keys_in
from vllm_omni_chatterbox.server.http.queue import Queue
from vllm_omni_chatterbox.server.http.trace import Trace, request_id
from vllm_omni_chatterbox.server.routes.info import health

# Everything else needs the key, so a route that vLLM-Omni adds later is guarded too.
OPEN_PATHS = {"/", "/metrics", "/docs", "/openapi.json"}
OPEN_PREFIXES = ("/page/", "/static/")
LISTINGS = {"/v1/audio/voices", "/v1/audio/models", "/v1/voices", "/v2/voices"}
KEY_IN_FIRST_MESSAGE = "/v1/text-to-speech/"  # ElevenLabs' WebSockets, which check it themselves
UNLOGGED_PATHS = {"/health", "/ping", "/favicon.ico", *OPEN_PATHS}
EXPOSED = (b"access-control-expose-headers", b"X-Seed, X-Request-Id, X-Warnings")


class Gate:
    def __init__(self, app: ASGIApp, config: ServerConfig, queue: Queue, allowed_origins: Sequence[str]) -> None:
        self._origins = set(allowed_origins)
        self._app, self._config, self._queue = app, config, queue
        self._arriving = Arriving()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers, path = Headers(scope=scope), scope["path"].removeprefix(scope.get("root_path", ""))
        trace = scope.setdefault("state", {})["trace"] = Trace(request_id(headers.get("x-request-id")), path)

        async def send_with_id(message: Message) -> None:
            if message["type"] in ("http.response.start", "websocket.http.response.start", "websocket.accept"):
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", trace.id.encode()), EXPOSED]
                trace.status = message.get("status")
            await send(message)

        try:
            await self._pass(scope, receive, send_with_id, path, headers)
        finally:
            # An accepted WebSocket has no status, and logs each request that it carries.
            if trace.status and path not in UNLOGGED_PATHS and not path.startswith(OPEN_PREFIXES):
                if trace.status >= 400 and trace.outcome == "ok":
                    trace.outcome = f"http_{trace.status}"
                trace.close()

    async def _pass(self, scope: Scope, receive: Receive, send: Send, path: str, headers: Headers) -> None:
        method = scope.get("method")
        if path == "/health" and method == "GET":  # not a route, because vLLM-Omni replaces any at this path
            await (await health(Request(scope)))(scope, receive, send)
            return
        try:
            self._check_key(scope, path, headers)
            if method not in ("GET", "HEAD"):
                self._check_origin(headers)
                check_size(int(headers.get("content-length") or 0))
            if method == "POST":
                self._queue.check()  # it takes its place once its body is in
        except Refusal as refusal:
            if scope["type"] == "websocket":
                await WebSocket(scope, receive, send).send_denial_response(error_response(refusal, scope))
            else:
                await error_response(refusal, scope)(scope, receive, send)
            return
        if path == "/ping" and method:  # vLLM's own would call an unloaded engine dead
            await (await health(Request(scope)))(scope, receive, send)
        elif method == "POST":
            await Exchange(scope, receive, send, self._arriving).run(self._app, self._queue)
        else:
            await self._app(scope, receive, send)

    def _check_key(self, scope: Scope, path: str, headers: Headers) -> None:
        if not self._config.api_keys:
            return
        is_open = (
            path in OPEN_PATHS or path.startswith(OPEN_PREFIXES) or (self._config.open_listings and path in LISTINGS)
        )
        if is_open and scope.get("method") in ("GET", "HEAD"):
            return
        given = keys_in(headers)
        if not given and scope["type"] == "websocket" and path.startswith(KEY_IN_FIRST_MESSAGE):
            scope["state"]["owes_key"] = True
        else:
            check_key(self._config, *given)

    def _check_origin(self, headers: Headers) -> None:
        """Browsers let any site send a form or open a WebSocket, with no preflight for CORS to refuse."""
        origin = headers.get("origin")
        if origin is None or self._config.api_keys or {origin, "*"} & self._origins:
            return
        # They send Sec-Fetch-Site only to HTTPS and to localhost. It still holds behind a proxy that rewrites Host.
        if site := headers.get("sec-fetch-site"):
            is_ours = site in ("same-origin", "none")
        else:
            scheme, _, address = origin.lower().partition("://")
            is_ours = headers.get("host", "").lower() in (address, f"{address}:{443 if scheme == 'https' else 80}")
        if not is_ours:
            raise Refusal(403, "origin_not_allowed", f"pages from {origin} are let in only by --cors-origin")
