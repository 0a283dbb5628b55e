"""Many clients, some of them unruly, against the demo model: no 5xx, no wrong audio, and level memory."""

import argparse
import asyncio
import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import httpx
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import Server, client_for, run_requests, serving
from benchmarks.neighbours import beside_neighbours
from benchmarks.workload import SENTENCES
from vllm_omni_chatterbox.audio.encode import from_pcm

ROUTE = "/v1/audio/speech"
TEXTS = ["Good day.", "Thank you.", "Come in.", "Not now.", "Who is it?", "Go on.", "Me too.", "Sit down."]
BAD_FIELDS: list[dict[str, Any]] = [{"input": ""}, {"cfg_weight": -1}, {"temperature": "hot"}, {"voice": "nobody"}]
LEAVING_SHARE, BAD_SHARE = 0.2, 0.1
SAME_AUDIO_WITHIN = 0.05  # relative; batching changes the last bits of the pitch, and so the phase
SETTLE_SECONDS = 4


def body(text: str) -> dict[str, Any]:
    return {"input": text, "seed": 1, "response_format": "pcm"}


async def send(client: httpx.AsyncClient, number: int, expected: dict[str, bytes]) -> str:
    chance = random.Random(number)
    text, kind = chance.choice(TEXTS), chance.random()
    if kind < BAD_SHARE:
        return f"bad input: {(await client.post(ROUTE, json=body(text) | chance.choice(BAD_FIELDS))).status_code}"
    if kind < BAD_SHARE + LEAVING_SHARE:
        async with client.stream("POST", ROUTE, json=body(" ".join(SENTENCES))) as response:
            return f"left after the first audio: {response.status_code}"
    if (response := await client.post(ROUTE, json=body(text))).is_error:
        return f"failed: {response.status_code}"
    heard, alone = from_pcm(response.content), from_pcm(expected[text])
    same = len(heard) == len(alone) and np.linalg.norm(heard - alone) <= SAME_AUDIO_WITHIN * np.linalg.norm(alone)
    return "right audio" if same else "wrong audio"


def resources(server: Server) -> dict[str, int]:
    return {
        "memory_mb": server.memory_bytes() // 2**20,
        "descriptors": sum(process.num_fds() for process in server.processes()),
        "chunk_files": len(list(Path("/dev/shm").glob("*speech-*"))),
    }


async def crowd(server: Server, clients: int, requests: int) -> dict[str, Any]:
    outcomes: Counter[str] = Counter()
    pending, course = iter(range(requests)), {}
    async with client_for(server.url) as client:
        expected = {text: (await client.post(ROUTE, json=body(text))).raise_for_status().content for text in TEXTS}

        async def work() -> None:
            for number in pending:
                if number % max(1, requests // 5) == 0:
                    course[f"at {number}"] = resources(server)
                outcome = await send(client, number, expected)
                outcomes[outcome] += 1

        await asyncio.gather(*(work() for _ in range(clients)))
    await asyncio.sleep(SETTLE_SECONDS)
    return {"outcomes": dict(outcomes), "resources": course | {"at the end": resources(server)}}


def scaling(server: Server) -> dict[str, Any]:
    results = {}
    for times in (1, 10):
        (timing,), _ = run_requests(server.url, [body(" ".join(SENTENCES[:7] * times))], 1)
        results[f"text x{times}"] = {"first_audio_s": round(timing.first_audio, 2), "s": round(timing.latency, 1)}
    return results


async def idle_share(server: Server) -> float:
    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in server.processes())

    before = used()
    await asyncio.sleep(10)
    return round((used() - before) / 10, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--requests", type=int, default=1000)
    parser.add_argument("--only", choices=["crowd", "neighbours"])
    args = parser.parse_args()
    result: dict[str, Any] = {}
    with serving(["--model", "demo"]) as server:
        if args.only != "neighbours":
            result |= asyncio.run(crowd(server, args.clients, args.requests))
            result |= {"idle_share_of_a_core": asyncio.run(idle_share(server))} | scaling(server)
        if args.only != "crowd":
            result["a short request"] = asyncio.run(beside_neighbours(server))
    print(json.dumps(result, indent=2))
    if unexpected := set(result.get("outcomes", ())) - {
        "right audio",
        "bad input: 400",
        "left after the first audio: 200",
    }:
        sys.exit(f"Unexpected outcomes: {', '.join(unexpected)}")


if __name__ == "__main__":
    main()
