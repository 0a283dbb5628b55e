"""The memory that `serve --unload-after` gives back, and how long the next request waits."""

import argparse
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import run_requests, serving

IDLE_SECONDS = 5
BODY = {"input": "Hello there.", "max_new_tokens": 25, "seed": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="demo")
    with serving(["--model", parser.parse_args().model, "--unload-after", IDLE_SECONDS]) as server:
        (warm,), _ = run_requests(server.url, [BODY], 1)
        loaded, stages = server.memory_bytes(), [each for each in server.processes() if "Stage" in each.name()]
        while any(stage.is_running() for stage in stages):
            time.sleep(0.5)
        unloaded = server.memory_bytes()
        (cold,), _ = run_requests(server.url, [BODY], 1)
    figures = {"loaded_gb": loaded / 2**30, "unloaded_gb": unloaded / 2**30}
    figures |= {"first_audio_s": warm.first_audio, "first_audio_after_unloading_s": cold.first_audio}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
