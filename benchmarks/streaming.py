"""Time to first packet, real-time factor, latency and underruns of streams.

With --table it starts servers of its own, and gives the headline figures: first audio, throughput, a new voice,
start-up and the card's memory.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import command, run_requests, serving
from benchmarks.table import as_markdown, measure_model
from benchmarks.workload import sentence
from vllm_omni_chatterbox.checkpoint.locate import engine_folder, locate
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS

TABLE_TOKENS = 100  # 4 s
TABLE_CLIENTS = {"gpt2": 64, "llama": 32}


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


def table(args: argparse.Namespace) -> dict[str, Any]:
    models = {}
    for name in args.model or args.variant:
        with tempfile.TemporaryDirectory() as scratch:
            if args.model:
                folder = engine_folder(locate(name))  # a download is no part of a start
            else:
                folder = Path(scratch, "model")
                making = ["make-checkpoint", str(folder), "--variant", name, "--size", args.size]
                subprocess.run([command("chatterbox-omni"), *making], check=True)
            clients = args.clients or TABLE_CLIENTS[locate(folder).variant.talker_size.backbone]
            arguments, fields = ["--model", folder, *(args.serve or [])], {"max_new_tokens": TABLE_TOKENS} | args.body
            models[name] = measure_model(arguments, Path(scratch), clients, args.requests, fields)
        print(json.dumps({name: models[name]}), flush=True)
    print(as_markdown(models))
    return models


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
    group = parser.add_argument_group("the table", "It also takes --serve, --requests, --body and --json.")
    group.add_argument("--table", action="store_true")
    group.add_argument("--variant", choices=VARIANTS, nargs="+", default=["turbo", "original"], help="seeded weights")
    group.add_argument("--size", choices=["tiny", "full"], default="full", help="of the seeded weights")
    group.add_argument("--model", nargs="+", help="real weights instead, by name or folder")
    group.add_argument("--clients", type=int, help="by default 64 for Turbo and Nano, and 32 for the others")
    args = parser.parse_args()

    if args.table:
        result = table(args)
    elif args.serve is None:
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
