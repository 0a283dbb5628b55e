"""Notices a stage that hangs without dying."""

import asyncio
import time
from contextlib import suppress

from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer

LOOKS = 60  # in each `patience`
BUSY_SHARE = 0.25  # of a core. A stage that only waits takes less.


async def watch_for_hangs(synthesizer: Synthesizer, patience: float) -> None:
    """Returns once it has given the engine up.

    Progress is any audio. On a CPU one long segment can take minutes, so there computing counts too.
    """
    engine, interval = synthesizer.engine, patience / LOOKS
    busy, quiet_looks, silent_since = engine.busy_seconds(), 0, None
    trial: asyncio.Task[None] | None = None

    async def try_out() -> None:
        with suppress(SynthesisError):
            await synthesizer.try_out()

    try:
        while quiet_looks < LOOKS:  # counted, so that a time in which this process itself stood still is not
            started = time.monotonic()
            await asyncio.sleep(interval)
            before, busy = busy, engine.busy_seconds()
            is_computing = busy - before > BUSY_SHARE * (time.monotonic() - started)
            is_silent, silent_since = engine.silent_since == silent_since and silent_since, engine.silent_since
            quiet_looks = quiet_looks + 1 if is_silent and not is_computing else 0
            # Those who waited may all have left, or left too soon for any audio. A trial settles it.
            if quiet_looks >= LOOKS // 2 and (trial is None or trial.done()):
                trial = asyncio.create_task(try_out())
        engine.give_up(f"a stage of the engine hangs: it made no progress for {patience:g} s")
    finally:
        if trial:
            trial.cancel()
