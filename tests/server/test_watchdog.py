"""test_lifecycle.py stops a real stage. These are the cases that must not be taken for a hang, and one that must."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from vllm_omni_chatterbox.server.watchdog import watch_for_hangs


@pytest.mark.parametrize(
    ("state", "hangs"),
    [("idle", False), ("speaking", False), ("computing", False), ("abandoned", False), ("stopped", True)],
)
def test_only_silence_that_a_trial_cannot_break_is_a_hang(state, hangs):
    reasons = []
    engine = SimpleNamespace(silent_since=None if state == "idle" else 1.0, give_up=reasons.append)

    def busy_seconds():
        engine.silent_since = time.monotonic() if state == "speaking" else engine.silent_since
        return time.monotonic() if state == "computing" else 0

    async def try_out():
        if state != "abandoned":
            await asyncio.Future()
        engine.silent_since = None

    async def watch():
        watching = asyncio.create_task(watch_for_hangs(SimpleNamespace(engine=engine, try_out=try_out), 0.06))
        for _ in range(200):  # in turns of the loop, so that a busy machine changes nothing
            await asyncio.sleep(0.001)
        return watching.done()

    engine.busy_seconds = busy_seconds
    assert asyncio.run(watch()) == hangs == bool(reasons)
