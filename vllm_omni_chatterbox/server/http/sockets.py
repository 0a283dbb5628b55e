"""What the two WebSocket protocols share."""

import asyncio
import json
from collections.abc import AsyncGenerator

from fastapi import WebSocket, WebSocketDisconnect

from vllm_omni_chatterbox.server.http.exchange import STALLED_CLIENT_SECONDS
from vllm_omni_chatterbox.server.http.framing import Json


async def messages(socket: WebSocket) -> AsyncGenerator[str | bytes, None]:
    while (message := await socket.receive())["type"] != "websocket.disconnect":
        yield message.get("text") or message.get("bytes") or ""
        await asyncio.sleep(0)  # messages that have piled up would otherwise keep the loop to themselves


async def send(socket: WebSocket, message: Json | bytes) -> None:
    """It waits while the client is not reading, which holds back synthesis too."""
    try:
        async with asyncio.timeout(STALLED_CLIENT_SECONDS):
            await (socket.send_bytes(message) if isinstance(message, bytes) else socket.send_text(json.dumps(message)))
    except (RuntimeError, TimeoutError) as error:  # the first is what a send raises once the socket has closed
        raise WebSocketDisconnect from error
