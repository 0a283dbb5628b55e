"""What the protocols share that carry many requests on one connection."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect, status
from starlette.requests import ClientDisconnect

from vllm_omni_chatterbox.server.http.errors import describe
from vllm_omni_chatterbox.server.http.exchange import STALLED_CLIENT_SECONDS
from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.server.http.queue import Queue
from vllm_omni_chatterbox.server.http.trace import Trace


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


async def close(socket: WebSocket, code: int = status.WS_1000_NORMAL_CLOSURE, reason: str = "") -> None:
    with suppress(RuntimeError):  # the client has closed it already
        await socket.close(code, reason)


async def until_one_ends(*works: Awaitable[Any]) -> None:
    """Runs them side by side. When one ends, the others are cancelled, and its error is raised if it has one."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()


class Failure(Exception):
    """An error that has been counted or logged, and that the client has yet to hear of."""

    def __init__(self, error: Exception, trace: Trace | None = None) -> None:
        self.status, described = describe(error, trace)
        self.code, self.message = described["code"], described["message"]

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return error if isinstance(error, Failure) else cls(error)


@asynccontextmanager
async def queued(queue: Queue, trace: Trace) -> AsyncIterator[None]:
    """One of a connection's requests. It holds a place in the queue, and leaves its line in the log.

    Raises:
        Failure: The queue refused it, or it failed.
    """
    try:
        async with queue.ticket() as ticket:
            ticket.take()
            yield
    except (asyncio.CancelledError, WebSocketDisconnect, ClientDisconnect):
        trace.outcome = "client_left" if trace.outcome == "ok" else trace.outcome
        raise
    except Exception as error:
        raise Failure(error, trace) from error
    finally:
        trace.close()
