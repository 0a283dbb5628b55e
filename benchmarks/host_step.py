"""The time that the host spends on a talker's token, with one token a step and with several.

The model is tiny, so nearly all of it is Python, and it can be followed on a CPU.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import run_requests, serving
from benchmarks.talker_step import token_time
from benchmarks.workload import sentence
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.testing.seeded import make_checkpoint

TOKENS = 200


def milliseconds(url: str, rows: int, tokens_per_step: int) -> float:
    """Whole files, so that code2wav has nothing to do until the talker has finished."""
    bodies = [{"input": sentence(row), "seed": row, "max_new_tokens": TOKENS, "stream": False} for row in range(rows)]
    with token_time(url, tokens_per_step) as figures:
        run_requests(url, bodies, rows)
    return round(1000 * figures["seconds"], 2)


def main() -> None:
    from vllm_omni_chatterbox.host.pipeline import default_stage_config

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=VARIANTS, default="turbo")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--tokens-per-step", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_checkpoint(model := Path(scratch, "model"), VARIANTS[args.variant])
        talker = {"stage_id": 0, "max_num_seqs": max(args.rows), "max_num_batched_tokens": 4096}
        config = Path(scratch, "slots.yaml")
        config.write_text(json.dumps({"base_config": str(default_stage_config()), "stages": [talker]}))
        for count in args.tokens_per_step:
            with serving(["--model", model, "--stage-config", config, "--set", f"tokens_per_step={count}"]) as server:
                for rows in args.rows:
                    best = min(milliseconds(server.url, rows, count) for _ in range(3 if rows < 8 else 1))
                    print(json.dumps({"tokens_per_step": count, "rows": rows, "ms_for_a_token": best}), flush=True)


if __name__ == "__main__":
    main()
