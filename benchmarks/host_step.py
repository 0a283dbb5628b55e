"""The time that the host spends on a talker's token and on a request, with one token a step and with several.

The model is tiny, so nearly all of it is Python. On a CPU both stages take a GPU's way, with graphs that do nothing.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import Server, run_requests
from benchmarks.rehearsal.server import rehearsing
from benchmarks.talker_step import token_time
from benchmarks.workload import sentence
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS

PROCESSES = {"talker": "_stage0_", "code2wav": "_stage1_"}


def token_milliseconds(url: str, rows: int, tokens_per_step: int) -> float:
    """Whole files, so that code2wav has nothing to do until the talker has finished."""
    bodies = [{"input": sentence(row), "seed": row, "max_new_tokens": 200, "stream": False} for row in range(rows)]
    with token_time(url, tokens_per_step) as figures:
        run_requests(url, bodies, rows)
    return round(1000 * figures["seconds"], 2)


def request_milliseconds(server: Server, clients: int) -> dict[str, float]:
    """Each process's CPU time for a stream of 4 s in a cloned voice. Each has one interpreter, so one core at most."""
    api, *others = server.processes()
    processes = {"api": api} | {
        name: each for name, mark in PROCESSES.items() for each in others if mark in each.name()
    }
    fields = {"voice": "voice", "max_new_tokens": 100, "stream": True}
    bodies = [{"input": sentence(index), **fields} for index in range(max(50, 8 * clients))]
    run_requests(server.url, bodies[:clients], clients)
    before = {name: sum(each.cpu_times()[:2]) for name, each in processes.items()}
    run_requests(server.url, bodies, clients)
    spent = {name: sum(each.cpu_times()[:2]) - before[name] for name, each in processes.items()}
    return {name: round(1000 * seconds / len(bodies), 1) for name, seconds in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=VARIANTS, default="turbo")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--tokens-per-step", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    for count in args.tokens_per_step:
        with rehearsing("hollow", args.variant, max(args.rows), f"tokens_per_step={count}") as server:
            for rows in args.rows:
                best = min(token_milliseconds(server.url, rows, count) for _ in range(3))
                figures = {"ms_for_a_token": best, "cpu_ms_for_a_request": request_milliseconds(server, rows)}
                print(json.dumps({"tokens_per_step": count, "rows": rows, **figures}), flush=True)


if __name__ == "__main__":
    main()
