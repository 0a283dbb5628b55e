"""Notices a stage that hangs without dying."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.runtime.engine import ManagedEngine

LOOKS = 60  # in each `patience`
MOST_PATIENCES_AT_WORK = 60  # after which even a stage that computes is taken to be in an endless loop


@dataclass
class _Stall:
    """In looks, not seconds, so that a time in which this process itself stood still does not count."""

    looks: int = 0
    idle_looks: int = 0  # less those that found work going on

    def note(self, *, has_progressed: bool, is_at_work: bool) -> None:
        self.looks = 0 if has_progressed else self.looks + 1
        self.idle_looks = 0 if has_progressed else max(0, self.idle_looks + (-1 if is_at_work else 1))

    @property
    def is_hang(self) -> bool:
        return self.idle_looks >= LOOKS or self.looks >= LOOKS * MOST_PATIENCES_AT_WORK


async def watch_for_hangs(engine: ManagedEngine, try_out: Callable[[], Awaitable[None]], patience: float) -> None:
    """Returns once it has killed the engine.

    A replica hangs if it does not answer for `patience` seconds, and the engine if work waits that long for any audio.
    On a CPU either can take minutes, so there the time does not count while a stage computes or waits for a core.
    """
    silence, silent_since = _Stall(), None
    stalls: defaultdict[str, _Stall] = defaultdict(_Stall)  # by replica
    trial: asyncio.Task[None] | None = None

    async def try_quietly() -> None:
        with suppress(SynthesisError):
            await try_out()

    try:
        while True:
            await asyncio.sleep(patience / LOOKS)
            is_silent = silent_since is not None and engine.silent_since == silent_since
            silent_since, looks = engine.silent_since, engine.ask_replicas(engine_is_silent=is_silent)
            silence.note(has_progressed=not is_silent, is_at_work=any(look.is_at_work for look in looks))
            for look in looks:
                stalls[look.name].note(has_progressed=look.has_answered, is_at_work=look.is_at_work)
            if silence.is_hang or any(stalls[look.name].is_hang for look in looks):
                culprit = " or ".join(look.name for look in looks if not look.has_answered) or "a stage"
                engine.kill(f"the engine hangs: {culprit} made no progress for {patience:g} s")
                return
            # Those who waited may all have left, or left too soon for any audio. A trial settles it.
            if silence.looks >= LOOKS // 2 and (trial is None or trial.done()):
                trial = asyncio.create_task(try_quietly())
    finally:
        if trial:
            trial.cancel()
