"""Whether streams stay gap-free on a card that has more work than it can do, with deadline order and without.

It is for a machine with no GPU. The engine is the real one; a tiny Turbo's graphs wait as long as a card would work.
"""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.rehearsal.server import rehearsing
from benchmarks.streaming import measure

FIELDS = {"voice": "voice", "max_new_tokens": 100}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slowness", type=float, nargs="+", default=[5], help="in times an H100's")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--requests", type=int, default=3, help="for each client")
    parser.add_argument("--sentences", type=int, nargs="+", default=[1, 12], help="in each request")
    parser.add_argument("--deadline-order", nargs="+", choices=["true", "false"], default=["true", "false"])
    parser.add_argument("--seeded", action="store_true", help="give each request a seed, and so fixed chunks")
    args = parser.parse_args()
    fields = FIELDS if args.seeded else FIELDS | {"seed": None}
    for slowness in args.slowness:
        for order in args.deadline_order:
            setting = f"deadline_order={order}"
            with rehearsing("paced", "turbo", args.clients, setting, CARD_SLOWNESS=str(slowness)) as server:
                measure(server.url, 1, 1, 1, fields)
                for sentences in args.sentences:
                    figures = measure(server.url, args.clients, args.clients * args.requests, sentences, fields)
                    case = {"slowness": slowness, "deadline_order": order, "sentences": sentences}
                    print(json.dumps(case | figures), flush=True)


if __name__ == "__main__":
    main()
