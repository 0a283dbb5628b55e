"""Code2wav's order on modelled machines: gaps and throughput under overload, a short request beside books, and the
time that a choice takes. It starts no engine; overload.py and load.py time the real one."""

import json
import sys
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from benchmarks.rehearsal.simulation import TEXTS, Cpu, Gpu, beside_books, crowd
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.job import Job
from vllm_omni_chatterbox.stages.code2wav.order import Batch, Order
from vllm_omni_chatterbox.synthesis.playback import Playback

# Each with its clients, and with the seconds that the books' start is measured in.
MACHINES: dict[str, tuple[Gpu | Cpu, int, float]] = {
    "H100": (Gpu(1), 64, 0.1),
    "5 times slower": (Gpu(5), 64, 0.5),
    "10 times slower": (Gpu(10), 64, 1),
    "Original, 4 times slower": (Gpu(4, guided=True), 32, 0.5),
    "CPU, demo": (Cpu(1), 8, 1),
}
AFTER = (0.05, 0.3, 0.6, 1, 1.5, 2, 3, 5, 8, 13, 20, 40)
SEEDS = range(8)


def under_overload(name: str) -> dict[str, object]:
    (machine, clients, _), figures = MACHINES[name], dict[str, object]()
    for length, segments in TEXTS.items():
        for seeded in (False, True):
            ours, plain = (
                [crowd(machine, clients, segments, seeded=seeded, seed=seed, deadline_order=order) for seed in SEEDS]
                for order in (True, False)
            )
            texts, plain_texts = ([text for texts, _ in runs for text in texts] for runs in (ours, plain))
            figures[length + ", seeded" * seeded] = {
                "gap_free": [round(sum(t.is_gap_free for t in each) / len(each), 3) for each in (texts, plain_texts)],
                "first_audio_s": round(median(text.first_audio for text in texts), 1),
                "throughput_kept": round(sum(rate for _, rate in ours) / sum(rate for _, rate in plain), 2),
            }
    return figures


def worst_times_alone(name: str) -> float:
    (machine, _, unit), ratios = MACHINES[name], []
    for stream in (True, False):
        alone = beside_books(machine, 0, 0, stream=stream)[0].latency
        for books_stream in (True, False):
            for seed, after in enumerate(AFTER):
                short, _ = beside_books(machine, 5, after * unit, books_stream=books_stream, stream=stream, seed=seed)
                ratios.append(short.latency / alone)
    return round(max(ratios), 1)


def choice_milliseconds(streams: int, *, behind: bool) -> float:
    """Every stream is playing and has tokens waiting, so each rule looks at all of them."""
    settings = Settings.parse({})
    order = Order(settings, 250, shares_processor=False)
    for _ in range(3):
        order.ran(Batch([], 10_000), 0.02, 0, paused=False)
    for number in range(streams):
        dry_at = 0.01 + number * 37 % streams / streams * (0.1 if behind else 8) + (not behind)
        job = Job(str(number), settings, number / streams, 250, 400, number, is_stream=True, joins_pieces=True)
        order.jobs[job.name], job.rendered, job.playback = job, 20, Playback(dry_at)
        job.arrive(20, last=False)
    started = time.process_time()
    for _ in range(200):
        order.choose(0)
    return round((time.process_time() - started) / 200 * 1000, 2)


def main() -> None:
    for name in MACHINES:
        print(json.dumps({name: under_overload(name) | {"short_beside_books": worst_times_alone(name)}}), flush=True)
    print(json.dumps({"ms_for_a_choice_at_256": max(choice_milliseconds(256, behind=each) for each in (False, True))}))


if __name__ == "__main__":
    main()
