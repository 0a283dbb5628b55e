"""Part of load.py: how much each kind of heavy neighbour delays a short request."""

import asyncio
import json
import statistics
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx
from websockets.asyncio.client import connect

from benchmarks.harness import Server, Timing, client_for, timed
from benchmarks.workload import SENTENCES

ROUTE = "/v1/audio/speech"
SHORT = {"input": "Thank you for calling.", "seed": 1}
BOOK = " ".join(SENTENCES * 20)
HARD_TEXTS = ["7" * 100_000, "[" * 100_000, "![" * 50_000, "🇦" * 100_000]
PROBE_GAP_SECONDS = 0.7
PARTS = ("first_packet", "latency")

Neighbour = Callable[[httpx.AsyncClient], Awaitable[Any]]


async def books(client: httpx.AsyncClient) -> None:
    await asyncio.gather(*(timed(client, {"input": BOOK, "seed": seed}) for seed in range(5)))


async def books_as_files(client: httpx.AsyncClient) -> None:
    await asyncio.gather(*(timed(client, {"input": BOOK, "seed": seed, "stream": False}) for seed in range(5)))


async def batch(client: httpx.AsyncClient) -> None:
    await client.post(f"{ROUTE}/batch", json={"items": [{"input": " ".join(SENTENCES)}] * 32})


async def silence(client: httpx.AsyncClient) -> None:
    said = [{"content": [{"text": "[pause:60]" * 60}]}]
    url = str(client.base_url.copy_with(scheme="ws", path="/v1/realtime"))
    async with connect(url, proxy=None) as socket:
        await socket.send(
            json.dumps({"type": "response.create", "response": {"input": said, "audio": {"output": {"speed": 4}}}})
        )
        while '"response.done"' not in str(await socket.recv())[:40]:
            pass


async def hard_texts(client: httpx.AsyncClient) -> None:
    async def send_and_leave(text: str) -> None:
        with suppress(httpx.TimeoutException):
            await client.post(ROUTE, json={"input": text, "stream": False}, timeout=0.5)

    await asyncio.gather(*map(send_and_leave, HARD_TEXTS * 2))


async def nested_json(client: httpx.AsyncClient) -> None:
    await client.post(ROUTE, content=b'{"input": [' + b"[[]]," * 7_000_000 + b"0]}")


# Each with the number of short requests that are sent from its start on.
NEIGHBOURS: dict[str, tuple[Neighbour, int]] = {
    "five books": (books, 20),
    "five books, as whole files": (books_as_files, 10),
    "a batch of 32": (batch, 10),
    "an hour of pauses at speed 4": (silence, 3),
    "eight hard texts whose senders leave": (hard_texts, 3),
    "35 MB of nested JSON": (nested_json, 1),
}


async def probe(client: httpx.AsyncClient, count: int, gap: float) -> list[Timing]:
    timings = []
    for _ in range(count):
        await asyncio.sleep(gap)
        timings.append(await timed(client, SHORT))
    return timings


async def beside_neighbours(server: Server) -> dict[str, Any]:
    async with client_for(server.url) as client:
        await probe(client, 5, 0)  # a server's first requests are slow, which would flatter every ratio
        timings = await probe(client, 11, PROBE_GAP_SECONDS)
        alone = {part: statistics.median(getattr(timing, part) for timing in timings) for part in PARTS}
        results: dict[str, Any] = {"alone_s": {part: round(seconds, 2) for part, seconds in alone.items()}}
        for name, (neighbour, probes) in NEIGHBOURS.items():
            running = asyncio.ensure_future(neighbour(client))
            timings = await probe(client, probes, PROBE_GAP_SECONDS if probes > 3 else 0.1)
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
            results[name] = {"gap_free": f"{sum(timing.is_gap_free for timing in timings)} of {probes}"}
            for part in PARTS:
                ratios = [round(getattr(timing, part) / alone[part], 1) for timing in timings]
                results[name][f"{part}, times alone"] = {
                    "median": statistics.median(ratios),
                    "worst": max(ratios),
                    "each": " ".join(map(str, ratios)),
                }
            await timed(client, SHORT)  # by its end the neighbour's work has left the engine
        return results
