"""Starts the real GPU server on stand-in cards, asks it for speech, and checks what it did. `run` calls this."""

import argparse
import base64
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import httpx

from benchmarks import harness
from benchmarks.workload import synthetic_clip
from tests.gpu_start.cards import CARDS, build_driver, plug_in, read_ledger
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.model.constants import SAMPLES_PER_TOKEN

GB = 2**30
TOKENS = 60  # two chunks
COMMAND = [sys.executable, "-m", "tests.gpu_start.command"]
# A card and a model, with the speed-ups that it must do without.
STARTS = {
    "h100:turbo": set(),
    "4090:original": set(),
    "3060:original": {"all_slots"},
    "3060-8gb:turbo": {"all_slots", "gpu_voices"},
    "t4:turbo": {"flash_attention"},
}
REFUSALS = {
    "t4:original": "use --model turbo or nano",
    "old-driver:turbo": "NVIDIA's driver is 550.54.15",
    "busy:turbo": "stop what else runs on it",
}
ALL_CARDS = CARDS | {
    "old-driver": replace(CARDS["4090"], driver="550.54.15"),
    "busy": replace(CARDS["4090"], used_mb=21000),
}
# An import that fails is listed too, so FlashInfer shows by one of its parts.
NOT_FOR_US = re.compile(r"^import time:.*\| +(flashinfer\.version|\S*minimax_m3\S*)$", re.MULTILINE)


def start(case, flags, environment, folder):
    """Raises unless it starts, speaks, and leaves out only what the card cannot do. Returns a line about it."""
    began, environment = time.monotonic(), environment | {"PYTHONPROFILEIMPORTTIME": "1"}
    clip = "data:audio/wav;base64," + base64.b64encode(synthetic_clip()).decode()
    with (
        (folder / "log").open("w") as log,
        harness.serving([*flags, "--verbose"], [*COMMAND, "serve"], env=environment, stdout=log, stderr=log) as server,
    ):
        seconds, ready = time.monotonic() - began, read_ledger(folder)
        for fields in ({"stream": True}, {"stream": False, "ref_audio": clip}):
            body = {"input": "Hello there.", "max_new_tokens": TOKENS, "response_format": "pcm", **fields}
            reply = httpx.post(f"{server.url}/v1/audio/speech", json=body, timeout=600, trust_env=False)
            assert len(reply.raise_for_status().content) >= 2 * SAMPLES_PER_TOKEN * TOKENS, "the audio is too short"
        ledger = read_ledger(folder)
    text = (folder / "log").read_text()
    reasons = dict(re.findall("Running without (.*?), which is slower: (.*)", text))
    # The voice encoders run on the card, and are then compared with the CPU, whose arithmetic is real.
    left_out = {name for name, reason in reasons.items() if "the GPU and the CPU differ" not in reason}
    assert left_out == STARTS[case], f"it ran without {sorted(left_out)}, and not {sorted(STARTS[case])}"
    assert ledger.replays > ready.replays, "the requests replayed no graph"
    assert ledger.graphs == ready.graphs, "a request had to capture a graph"
    assert not (imported := set(NOT_FOR_US.findall(text))), f"it imported {sorted(imported)}"
    assert not list(Path(environment["TRITON_CACHE_DIR"]).rglob("*topk_topp*")), "it compiled vLLM's sampler"
    memory = f"{ledger.peak_bytes / GB:.1f} of {ledger.total_bytes / GB:.1f} GB at the peak"
    return f"ready in {seconds:.0f} s; {ledger.graphs} graphs; {memory}; left out: {', '.join(left_out) or 'nothing'}"


def refuse(case, flags, environment, folder):
    """Raises unless it is refused with its remedy, before it takes any of the card."""
    words = [*COMMAND, "serve", *map(str, flags), "--port", str(harness.free_port())]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=600)
    (folder / "log").write_text(result.stderr)
    assert result.returncode and REFUSALS[case] in result.stderr, f"it did not say {REFUSALS[case]!r}"
    assert not read_ledger(folder).peak_bytes, "it took memory first"
    return "refused: " + next(line for line in result.stderr.splitlines() if REFUSALS[case] in line)


def model_folder(work, name):
    """Random weights of the published size."""
    if not (folder := work / "models" / name).exists():
        from vllm_omni_chatterbox.testing.seeded import make_checkpoint

        shutil.rmtree(unfinished := folder.with_suffix(".unfinished"), ignore_errors=True)
        unfinished.mkdir(parents=True)
        make_checkpoint(unfinished, VARIANTS[name], tiny=False)
        unfinished.rename(folder)
    return folder


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="for the models, the compilers' caches and the logs")
    parser.add_argument("cases", nargs="*", metavar="CARD:MODEL", help=f"(default: {' '.join(REFUSALS | STARTS)})")
    args, failures = parser.parse_args(), 0
    if unknown := set(args.cases) - {*STARTS, *REFUSALS}:
        parser.error(f"unknown: {', '.join(unknown)}")
    harness.START_SECONDS, work = 3600, args.work.absolute()
    driver = build_driver(fresh(work / "driver"))
    for case in args.cases or REFUSALS | STARTS:
        card, model = case.split(":")
        folder, cache = fresh(work / "starts" / f"{card}-{model}"), work / "cache"
        environment = plug_in(ALL_CARDS[card], driver, folder) | {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": str(cache)}
        environment |= {"TRITON_CACHE_DIR": str(cache / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor")}
        flags = ["--model", model_folder(work, model), "--voices-dir", folder / "voices"]
        try:
            print(f"PASS  {case:<16} {(start if case in STARTS else refuse)(case, flags, environment, folder)}")
        except (AssertionError, RuntimeError, httpx.HTTPError, subprocess.TimeoutExpired) as error:
            failures += 1
            print(f"FAIL  {case:<16} {error}; see {folder / 'log'}")
        sys.stdout.flush()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
