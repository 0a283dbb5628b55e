"""`--unload-after`, over engines that a test can hold up. test_lifecycle.py unloads a real one."""

import asyncio
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.server.http.errors import Refusal
from vllm_omni_chatterbox.server.unloading import UnloadingEngine


class Stages:
    """Starts engines, and checks that two never hold memory at once."""

    def __init__(self):
        self.engines, self.may_start, self.fault = [], Event(), None
        self.may_start.set()

    def start(self):
        assert all(engine.state == "gone" for engine in self.engines)
        self.may_start.wait()
        if self.fault:
            raise self.fault
        self.engines.append(Engine(self))
        return self.engines[-1]


class Engine:
    state, last_request_failed, silent_since = "up", True, 1.0

    def __init__(self, stages):
        self._stages = stages

    async def run(self, prompt):
        for _ in range(2):
            await asyncio.sleep(0)
            assert self.state == "up"
            yield prompt

    async def check_health(self):
        assert self.state == "up"

    async def stop(self):
        self.state = "ending"
        await turns(3)
        self.state = "gone"

    def give_up(self, reason):
        self._stages.fault = RuntimeError("a stage was killed")
        self._stages.may_start.set()


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def speak(engine, prompt="Hi.", after=0):
    await turns(after)
    return [chunk async for chunk in engine.run(prompt)]


async def unloaded(stages):
    engine = UnloadingEngine(stages.start(), stages.start, 0)
    await speak(engine)
    await turns(10)
    assert (engine.is_loaded, stages.engines[0].state) == (False, "gone")
    return engine


@settings(max_examples=60)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=5))
def test_no_request_is_lost_whenever_it_comes(delays):
    async def run():
        engine = UnloadingEngine((stages := Stages()).start(), stages.start, 0)
        engine.restart_clock()
        spoken = await asyncio.gather(*(speak(engine, number, delay) for number, delay in enumerate(delays)))
        assert spoken == [[number] * 2 for number in range(len(delays))]
        await turns(10)
        assert {each.state for each in stages.engines} == {"gone"}

    asyncio.run(run())


def test_an_unloaded_engine_is_healthy_and_is_not_woken_by_being_looked_at():
    async def run():
        engine = await unloaded(stages := Stages())
        await engine.check_health()
        assert (engine.last_request_failed, engine.silent_since) == (False, None)
        assert engine.look_at_replicas(engine_is_silent=False) == []
        assert len(stages.engines) == 1

    asyncio.run(run())


def test_requests_share_one_start_and_one_that_leaves_takes_nothing_from_the_others():
    async def run():
        engine = await unloaded(stages := Stages())
        stages.may_start.clear()
        leaving, *staying = (asyncio.create_task(speak(engine)) for _ in range(3))
        await turns(5)
        leaving.cancel()
        await turns(5)
        stages.may_start.set()
        assert await asyncio.gather(*staying) == [["Hi."] * 2] * 2
        assert len(stages.engines) == 2

    asyncio.run(run())


def test_a_start_that_fails_is_a_503_and_the_next_request_tries_again():
    async def run():
        engine = await unloaded(stages := Stages())
        stages.fault = SynthesisError("GPU 0 has 1 GB free")
        with pytest.raises(Refusal, match=r"503.*GPU 0 has 1 GB free"):
            await speak(engine)
        stages.fault = None
        assert await speak(engine) == ["Hi."] * 2

    asyncio.run(run())


def test_a_shutdown_does_not_wait_for_stages_that_are_starting():
    async def run():
        engine = await unloaded(stages := Stages())
        stages.may_start.clear()
        waiting = asyncio.create_task(speak(engine))
        await turns(5)
        await asyncio.wait_for(engine.close(), 30)
        with pytest.raises(Refusal):
            await waiting

    asyncio.run(run())
