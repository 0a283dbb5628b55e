"""What is a hang, and what only looks like one. test_lifecycle.py holds up real stages."""

import asyncio
import subprocess
import sys
from itertools import count
from types import SimpleNamespace

import psutil
import pytest
from vllm.v1.engine.exceptions import EngineDeadError

from tests.support import eventually
from vllm_omni_chatterbox.engines.omni import replicas
from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
from vllm_omni_chatterbox.engines.omni.replicas import Replicas
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.runtime.engine import ReplicaStatus
from vllm_omni_chatterbox.runtime.watchdog import LOOKS, MOST_PATIENCES_AT_WORK, watch_for_hangs


class Enough(Exception):
    pass


def verdict(audio, *replicas, looks=5 * LOOKS):
    """Each replica gives its two facts for a look's number. Returns the reason for giving up, if there is one."""
    reasons, numbers = [], count()
    engine = SimpleNamespace(silent_since=None if audio == "not wanted" else -1, kill=reasons.append)

    def ask_replicas(engine_is_silent):
        if (number := next(numbers)) == looks:
            raise Enough
        if audio == "flows":
            engine.silent_since = number
        return [ReplicaStatus(f"replica {index}", *facts(number)) for index, facts in enumerate(replicas)]

    async def try_out():
        if audio != "abandoned":
            await asyncio.Future()
        engine.silent_since = None

    engine.ask_replicas = ask_replicas
    try:
        asyncio.run(watch_for_hangs(engine, try_out, 0))
    except Enough:
        return None
    return reasons[0]


def answers(_):
    return True, False


def computes(_):
    return False, True


def stands_still(_):
    return False, False


@pytest.mark.parametrize(
    ("audio", "stages", "culprit"),
    [
        ("not wanted", [answers], None),
        ("flows", [answers], None),
        ("abandoned", [answers], None),
        ("missing", [answers, computes], None),
        ("flows", [lambda number: (number % (LOOKS - 1) == 0, False)], None),  # long steps on a GPU
        ("missing", [answers, stands_still], "replica 1"),
        ("flows", [answers, stands_still, answers], "replica 1"),
        ("flows", [lambda number: (False, number % 4 == 0)], "replica 0"),  # only a thread that polls is alive
        ("missing", [answers, answers], "a stage"),  # a chunk was lost between them
    ],
)
def test_what_is_a_hang(audio, stages, culprit):
    assert verdict(audio, *stages) == (culprit and f"the engine hangs: {culprit} made no progress for 0 s")


def test_even_a_stage_that_computes_is_not_waited_for_without_end():
    assert "replica 0" in verdict("missing", computes, looks=LOOKS * MOST_PATIENCES_AT_WORK + 2)


def omni_with(device="cpu", **settings):
    """A talker and two replicas of code2wav."""
    pools = [
        SimpleNamespace(stage_id=stage, clients=[Client() for _ in range(copies)])
        for stage, copies in enumerate((1, 2))
    ]
    return SimpleNamespace(
        engine=SimpleNamespace(stage_pools=pools),
        vllm_config=SimpleNamespace(device_config=SimpleNamespace(device_type=device)),
        model_config=SimpleNamespace(stage_connector_config={"extra": {"chatterbox": settings}}),
    )


class Client:
    def __init__(self):
        self.resources = SimpleNamespace(engine_dead=False, output_queue_task=True)


def test_a_stage_that_waits_for_its_turn_is_at_work_and_one_that_is_stopped_is_not(monkeypatch):
    programs = {"stage0_replica0": "input()", "stage1_replica0": "while 1: pass", "stage1_replica1": "input()"}
    started = {
        name: psutil.Popen([sys.executable, "-S", "-c", code], stdin=subprocess.PIPE) for name, code in programs.items()
    }
    stages = [SimpleNamespace(name=f"Proc_{name}", pid=process.pid) for name, process in started.items()]
    monkeypatch.setattr(replicas, "_ask", lambda _: None)

    def at_work(**options):
        return [look.is_at_work for look in Replicas(omni_with(**options), stages).ask(engine_is_silent=True)]

    try:
        started["stage1_replica1"].suspend()
        eventually(lambda: at_work(take_turns=False) == [False, True, False])
        assert at_work() == [True, True, False]
        assert at_work(device="cuda") == [False] * 3
    finally:
        for process in started.values():
            process.kill()
            process.communicate()


def test_a_dead_talker_is_named_in_plain_words():
    async def check_health():
        raise EngineDeadError

    omni, engine = omni_with(), object.__new__(OmniEngine)
    omni.check_health, omni.engine.stage_pools[0].clients[0].resources.engine_dead = check_health, True
    engine._omni, engine._replicas, engine._fault = omni, Replicas(omni, []), None
    with pytest.raises(SynthesisError, match=r"^the process of the talker has ended unexpectedly$"):
        asyncio.run(engine.check_health())
