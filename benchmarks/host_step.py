"""The time that the host spends on a talker's token and on a request, with one token a step and with several.

The model is tiny, so nearly all of it is Python. On a CPU both stages take a GPU's way, with graphs that do nothing.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(ROOT := Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import Server, run_requests, serving
from benchmarks.table import shown_afterwards
from benchmarks.talker_step import token_time
from benchmarks.workload import sentence, synthetic_clip
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.host.code2wav_memory import MOST_BATCH_FRAMES
from vllm_omni_chatterbox.settings import SECTION
from vllm_omni_chatterbox.testing.seeded import make_checkpoint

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


def stage_config(slots: int) -> dict[str, Any]:
    from vllm_omni_chatterbox.host.pipeline import default_stage_config

    talker: dict[str, Any] = {"stage_id": 0, "max_num_seqs": slots, "max_num_batched_tokens": 4096}
    if (base := default_stage_config()).stem != "cpu":
        return {"base_config": str(base), "stages": [talker]}
    hollow = "benchmarks.rehearsal.hollow"
    talker |= {"worker_cls": f"{hollow}.TalkerWorker", "block_size": 16}
    stages = [talker, {"stage_id": 1, "worker_cls": f"{hollow}.Code2WavWorker"}]
    settings = {"adaptive_chunks": True, "max_batch_frames": MOST_BATCH_FRAMES, "take_turns": False}
    connector = {"name": "PacedPollingConnector", "extra": {SECTION: settings}}
    stages = [stage | {"env": {"OMP_NUM_THREADS": "1"}} for stage in stages]
    return {"base_config": str(base), "connectors": {"chunks": connector}, "stages": stages}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=VARIANTS, default="turbo")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--tokens-per-step", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_checkpoint(model := Path(scratch, "model"), VARIANTS[args.variant])
        (config := Path(scratch, "slots.yaml")).write_text(json.dumps(stage_config(max(args.rows))))
        Path(scratch, "voice.wav").write_bytes(synthetic_clip())
        flags = ["--model", model, "--stage-config", config, "--voices-dir", scratch]
        flags += ["--max-requests", 2 * max(args.rows) + 8]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        for count in args.tokens_per_step:
            with (
                shown_afterwards(Path(scratch, "log")) as log,
                serving([*flags, "--set", f"tokens_per_step={count}"], env=environment, stderr=log) as server,
            ):
                for rows in args.rows:
                    best = min(token_milliseconds(server.url, rows, count) for _ in range(3))
                    figures = {"ms_for_a_token": best, "cpu_ms_for_a_request": request_milliseconds(server, rows)}
                    print(json.dumps({"tokens_per_step": count, "rows": rows, **figures}), flush=True)


if __name__ == "__main__":
    main()
