"""A short request's time beside programs that fill the cores, over its time alone."""

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import run_requests, serving
from benchmarks.workload import sentence


def latencies(url: str, requests: int) -> list[float]:
    body = {"input": sentence(0), "seed": 0, "max_new_tokens": 100}
    return [timing.latency for timing in run_requests(url, [body] * requests, 1)[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other argument goes to `chatterbox-omni serve`.")
    parser.add_argument("--model", default="demo")
    parser.add_argument("--loops", type=int, default=6)
    parser.add_argument("--requests", type=int, default=7)
    args, server_arguments = parser.parse_known_args()
    with serving(["--model", args.model, *server_arguments]) as server:
        alone = median(latencies(server.url, args.requests))
        loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(args.loops)]
        try:
            beside = latencies(server.url, args.requests)
        finally:
            for loop in loops:
                loop.kill()
    print(f"alone {alone:.2f} s; beside {args.loops} busy loops", end=" ")
    print(f"{median(beside) / alone:.1f} times that at the median, and {max(beside) / alone:.1f} at worst")


if __name__ == "__main__":
    main()
