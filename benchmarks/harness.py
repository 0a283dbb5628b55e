"""Starts a server, and times requests to it."""

import asyncio
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx
import psutil

BYTES_PER_SECOND = 48_000
FIRST_AUDIO_SECONDS = 0.5  # what Pipecat waits for before it plays
AUDIBLE_GAP_SECONDS = 0.1
START_SECONDS = 900


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    url: str

    def processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def memory_bytes(self) -> int:
        return memory_bytes(self.process.pid)


def memory_bytes(pid: int) -> int:
    """Of a process and all below it, as proportional set size, which counts shared pages once."""
    total, root = 0, psutil.Process(pid)
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def command(name: str) -> str:
    return str(Path(sys.executable).with_name(name))


@contextmanager
def serving(arguments: Sequence[Any], program: Sequence[Any] | None = None, **popen: Any) -> Iterator[Server]:
    port = free_port()
    words = [*(program or [command("chatterbox-omni"), "serve"]), *arguments, "--host", "127.0.0.1", "--port", port]
    server = Server(subprocess.Popen(list(map(str, words)), **popen), f"http://127.0.0.1:{port}")
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_healthy(server.url):
            if server.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("the server did not start")
            time.sleep(0.25)
        yield server
    finally:
        server.process.terminate()
        server.process.wait(120)


@dataclass
class Timing:
    """When a reply's audio arrived: seconds since the request, and seconds of audio by then."""

    arrivals: list[tuple[float, float]] = field(default_factory=list)

    @property
    def first_packet(self) -> float:
        return self.arrivals[0][0]

    @property
    def first_audio(self) -> float:
        return next((at for at, audio in self.arrivals if audio >= FIRST_AUDIO_SECONDS), self.latency)

    @property
    def latency(self) -> float:
        return self.arrivals[-1][0]

    @property
    def audio(self) -> float:
        return self.arrivals[-1][1]

    @property
    def underrun(self) -> float:
        """How long a player that starts at the first packet stands still, in all."""
        had = [0.0, *(audio for _, audio in self.arrivals)]
        return max(at - self.first_packet - before for (at, _), before in zip(self.arrivals, had, strict=False))

    @property
    def is_gap_free(self) -> bool:
        return self.underrun <= AUDIBLE_GAP_SECONDS


def client_for(url: str) -> httpx.AsyncClient:
    key = os.environ.get("CHATTERBOX_API_KEY")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.AsyncClient(
        base_url=url, headers=headers, timeout=None, limits=httpx.Limits(max_keepalive_connections=0), trust_env=False
    )


async def timed(client: httpx.AsyncClient, body: Mapping[str, Any], leave_after: float = math.inf) -> Timing:
    """`leave_after` is in seconds of audio."""
    timing, received, started = Timing(), 0, time.perf_counter()
    async with client.stream("POST", "/v1/audio/speech", json={"response_format": "pcm", **body}) as response:
        if response.is_error:
            raise RuntimeError(f"HTTP {response.status_code}: {(await response.aread()).decode()}")
        async for part in response.aiter_bytes():
            received += len(part)
            timing.arrivals.append((time.perf_counter() - started, received / BYTES_PER_SECOND))
            if timing.audio >= leave_after:
                break
    return timing


def run_requests(
    url: str, bodies: Iterable[Mapping[str, Any]], clients: int, leave_after: float = math.inf
) -> tuple[list[Timing], float]:
    """Each client sends its next request when its last has ended. Returns the timings and the wall time."""
    pending, timings = iter(bodies), []

    async def run() -> float:
        async with client_for(url) as client:

            async def work() -> None:
                for body in pending:
                    timings.append(await timed(client, body, leave_after))

            started = time.perf_counter()
            await asyncio.gather(*(work() for _ in range(clients)))
            return time.perf_counter() - started

    wall = asyncio.run(run())
    return timings, wall


def metric(http: httpx.Client, name: str, label: str = "") -> float:
    """Summed over the series that have `label`."""
    lines = [line for line in http.get("/metrics").text.splitlines() if label in line]
    return sum(float(line.split()[-1]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))


def _is_healthy(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success  # spares loading certificates
    return False
