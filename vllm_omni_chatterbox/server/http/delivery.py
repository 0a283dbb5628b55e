"""The HTTP reply that carries speech."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import Response
from starlette.types import Receive, Scope, Send

from vllm_omni_chatterbox.request.warnings import warnings_header
from vllm_omni_chatterbox.server.http.output import SpeechOutput


class FlowingResponse(Response):
    """The headers wait for the first part, so that an early failure still gets its status from the gate."""

    def __init__(self, parts: AsyncGenerator[bytes, None], media_type: str) -> None:
        super().__init__()
        self._parts, self._media_type = parts, media_type

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._parts) as parts:
            first = await anext(parts, b"")
            headers = [(name.encode(), value.encode()) for name, value in self.headers_now().items()]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": first, "more_body": True})
            async for part in parts:
                await send({"type": "http.response.body", "body": part, "more_body": True})
        await send({"type": "http.response.body", "body": b""})

    def headers_now(self) -> dict[str, str]:
        return {
            "content-type": self._media_type,
            "cache-control": "no-store",
            "x-accel-buffering": "no",  # asks nginx to pass chunks on
        }


class SpeechResponse(FlowingResponse):
    def __init__(
        self, output: SpeechOutput, framed: AsyncGenerator[bytes, None] | None = None, media_type: str = ""
    ) -> None:
        """Without `framed`, the body is the audio itself."""
        super().__init__(framed or output.audio(), media_type or output.delivery.media_type)
        self._output, output.is_bare = output, framed is None

    def headers_now(self) -> dict[str, str]:
        speech, length = self._output.speech, self._output.length
        headers = super().headers_now() | {"x-seed": str(speech.seed)}
        if self._output.is_bare and length is not None:
            headers["content-length"] = str(length)
        return headers | warnings_header(speech.warnings)
