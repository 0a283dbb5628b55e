"""Time to first packet, real-time factor, latency and underruns of streams."""

import argparse
import json
import shlex
import sys
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import run_requests, serving
from benchmarks.workload import sentence


def measure(url: str, clients: int, requests: int, sentences: int, fields: dict[str, Any]) -> dict[str, Any]:
    texts = (" ".join(sentence(index * sentences + part) for part in range(sentences)) for index in range(requests))
    bodies = ({"input": text, "seed": seed, "stream_format": "audio", **fields} for seed, text in enumerate(texts))
    timings, wall = run_requests(url, bodies, clients)

    def spread(values: list[float]) -> dict[str, float]:
        return {f"p{rank}": round(float(np.percentile(values, rank)), 3) for rank in (50, 95)}

    return {
        "clients": clients,
        "requests": requests,
        "first_packet_s": spread([timing.first_packet for timing in timings]),
        "latency_s": spread([timing.latency for timing in timings]),
        "real_time_factor": spread([timing.latency / timing.audio for timing in timings]),
        "underrun_s": spread([timing.underrun for timing in timings]),
        "gap_free_share": round(float(np.mean([timing.is_gap_free for timing in timings])), 3),
        "audio_seconds_per_second": round(sum(timing.audio for timing in timings) / wall, 2),
    }


def sweep(url: str, args: argparse.Namespace) -> dict[str, Any]:
    measure(url, 1, 1, 1, args.body)
    rows = []
    for clients in args.concurrency:
        rows.append(measure(url, clients, clients * args.requests, args.sentences, args.body))
        print(json.dumps(rows[-1]), flush=True)
    most = max((row["clients"] for row in rows if row["gap_free_share"] == 1), default=0)
    print(f"The most clients tried whose streams were all gap-free: {most}")
    return {"runs": rows, "most_gap_free_clients": most}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument(
        "--serve", type=shlex.split, help="arguments for servers of its own, one with deadline order and one without"
    )
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--requests", type=int, default=3, help="for each client")
    parser.add_argument("--sentences", type=int, default=1, help="in each request")
    parser.add_argument("--body", type=json.loads, default={}, help='more request fields, such as {"voice": "ada"}')
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()

    if args.serve is None:
        result = sweep(args.url, args)
    else:
        result = {}
        for setting in ("deadline_order=true", "deadline_order=false"):
            print(setting, flush=True)
            with serving([*args.serve, "--set", setting]) as server:
                result[setting] = sweep(server.url, args)
    if args.json:
        args.json.write_text(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
