"""One cold `say`, whole process: its time and its peak memory, beside another command's in the same run."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.harness import command, memory_bytes
from benchmarks.workload import sentence, synthetic_clip

LOOK_SECONDS = 0.05


def run(words: list[str], *, watch_memory: bool) -> float:
    """Seconds, or the peak of all its processes in GB. Reading that takes time, so one run cannot give both."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(words, stderr=subprocess.DEVNULL) as process:
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, memory_bytes(process.pid))
            time.sleep(LOOK_SECONDS)
        if process.wait():
            raise RuntimeError(f"{' '.join(words)} failed")
    return peak / 1e9 if watch_memory else time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--voice", help="a clip; by default a synthetic one of 11 s")
    parser.add_argument("--against", help="another version's chatterbox-omni (default: ours on vLLM-Omni)")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (clip := Path(scratch, "voice.wav")).write_bytes(synthetic_clip(11, 0))
        say = [
            "say",
            sentence(0),
            "--model",
            args.model,
            "--voice",
            args.voice or str(clip),
            "-o",
            f"{scratch}/out.wav",
        ]
        say += ["--max-new-tokens", "100", "--seed", "0"]
        ours = [command("chatterbox-omni"), *say]
        both = {"ours": ours, "the other": [args.against, *say] if args.against else [*ours, "--engine", "omni"]}
        peaks = {name: run(words, watch_memory=True) for name, words in both.items()}  # which also fills the caches
        rounds = [[run(words, watch_memory=False) for words in both.values()] for _ in range(args.rounds)]
    for name, times in zip(both, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f}), {peaks[name]:.2f} GB at the peak")
    print(f"ours takes {median(first / second for first, second in rounds):.2f} of the other's time")


if __name__ == "__main__":
    main()
