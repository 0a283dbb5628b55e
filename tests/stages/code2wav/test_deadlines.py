import random

import pytest

from vllm_omni_chatterbox.stages.code2wav.deadlines import Chunk, Deadlines


def chunk(tokens, *, first=False, whole=False):
    return Chunk(tokens, whole, 2 * (250 + tokens), (tokens - 7 * first) / 25)


def test_deadline_order():
    deadlines = Deadlines()
    deadlines.delivered({"running dry": chunk(70, first=True), "far ahead": chunk(195, first=True)}, 0, 0)
    waiting = {
        "whole file": chunk(500, whole=True),
        "far ahead": chunk(200),
        "new": chunk(20),
        "running dry": chunk(125),
    }
    assert deadlines.choose(waiting, 9999, now=2) == ["running dry", "new", "far ahead", "whole file"]
    assert deadlines.choose(waiting, 50, now=2) == ["running dry"]
    assert deadlines.choose({"whole file": waiting["whole file"], "later": chunk(20)}, 50, now=23) == ["whole file"]


def test_a_stream_that_has_broken_holds_nobody_back():
    deadlines = Deadlines()
    deadlines.delivered({"slow": chunk(20, first=True)}, 0, 1)
    assert deadlines.choose({"new": chunk(20)}, 9999, now=1.1) == []
    assert deadlines.choose({"new": chunk(20)}, 9999, now=1.6) == ["new"]


@pytest.mark.parametrize("seconds_per_frame", [8e-6, 4e-5])  # about Turbo's and Original's on an H100
@pytest.mark.parametrize("seed", range(3))
def test_under_overload_new_streams_wait_and_running_ones_never_break(seconds_per_frame, seed):
    """300 streams of 4 s arrive within a second. A chunk is ready up to 0.15 s after the one before was taken."""
    chance, deadlines, now = random.Random(seed), Deadlines(), 0.0
    ready = {number: chance.uniform(0, 1) for number in range(300)}
    left = {number: [chunk(20, first=True), chunk(50), chunk(30)] for number in ready}
    plays_until, worst_gap, busy = {}, 0.0, 0.0
    while ready:
        waiting = {number: left[number][0] for number, at in ready.items() if at <= now}
        batch = {number: left[number].pop(0) for number in deadlines.choose(waiting, 8192, now)}
        work = seconds_per_frame * sum(each.frames for each in batch.values())
        started, now, busy = now, now + max(work, 0.002), busy + work
        deadlines.delivered(batch, started, now)
        for number, each in batch.items():
            worst_gap = max(worst_gap, now - plays_until.get(number, now))
            plays_until[number] = max(plays_until.get(number, now), now) + each.seconds
            ready[number] = started + chance.uniform(0, 0.15)
            if not left[number]:
                del ready[number]
                deadlines.forget(number)
    assert worst_gap <= 0.1
    assert busy > 0.9 * now
