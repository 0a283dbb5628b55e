"""How long `say` takes with the demo model, over the time of one import of vLLM-Omni."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import command

ROUNDS = 3


def seconds(*words: str) -> float:
    started = time.perf_counter()
    subprocess.run(words, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        say = [command("chatterbox-omni"), "say", "Hello, this is my first time here.", "--model", "demo"]
        rounds = [
            (seconds(*say, "-o", f"{scratch}/{number}.wav"), seconds(sys.executable, "-c", "import vllm_omni"))
            for number in range(ROUNDS)
        ]
    speaking, importing = map(median, zip(*rounds, strict=True))
    print(f"say {speaking:.1f} s, the import {importing:.1f} s: {speaking / importing:.2f} times")


if __name__ == "__main__":
    main()
