"""Looks at each replica of the stages: whether it answers, and whether its process has a reason not to."""

import asyncio
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any

import psutil

from vllm_omni_chatterbox.runtime.engine import ReplicaStatus
from vllm_omni_chatterbox.settings import Settings

STAGE_NAMES = ("the talker", "code2wav")
AT_WORK = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)  # on a core, in line for one, or being paged in


class Replicas:
    def __init__(self, omni: Any, processes: Collection[BaseProcess]) -> None:
        """`processes` are those of its stages that run on this machine."""
        self._processes = processes
        self._pools, device = omni.engine.stage_pools, omni.vllm_config.device_config.device_type
        self._on_cpu, self._take_turns = device == "cpu", Settings.of_stage(omni.model_config).takes_turns_on(device)
        self._questions: dict[Any, Future[Any]] = {}

    def ask(self, *, engine_is_silent: bool) -> list[ReplicaStatus]:
        """Also puts a question to each replica that has none open. A replica answers between two of its steps.

        Their processes are looked at only if a replica is late or `engine_is_silent`.
        """
        clients = {
            (pool.stage_id, number): client
            for pool in self._pools
            for number, client in enumerate(pool.clients)
            if client is not None and client.resources.output_queue_task is not None
        }
        late = {client: question for client, question in self._questions.items() if not question.done()}
        self._questions = {client: late.get(client) or _ask(client) for client in clients.values()}
        at_work = self._at_work() if late or engine_is_silent else set()
        return [
            ReplicaStatus(self._name(*place), client not in late, place in at_work) for place, client in clients.items()
        ]

    def dead(self) -> list[str]:
        """The names of those that have died."""
        return [
            self._name(pool.stage_id, number)
            for pool in self._pools
            for number, client in enumerate(pool.clients)
            if client is None or client.resources.engine_dead
        ]

    def _at_work(self) -> set[tuple[int, int]]:
        """Only on a CPU, since a stage also spins while its GPU hangs."""
        states = {_place_of(stage): _thread_states(stage) for stage in self._processes} if self._on_cpu else {}
        at_work = {place for place, found in states.items() if found.intersection(AT_WORK)}
        if at_work and self._take_turns:  # the others may be asleep until their turn comes
            return at_work | {place for place, found in states.items() if psutil.STATUS_SLEEPING in found}
        return at_work

    def _name(self, stage: int, number: int) -> str:
        return STAGE_NAMES[stage] + (f" (replica {number})" if len(self._pools[stage].clients) > 1 else "")


def _ask(client: Any) -> Future[Any]:
    """On the orchestrator's loop, which owns the sockets. Its own calls would hold up new requests until answered."""
    loop = client.resources.output_queue_task.get_loop()
    return asyncio.run_coroutine_threadsafe(client.is_scheduler_paused_async(), loop)


def _place_of(stage: BaseProcess) -> tuple[int, int]:
    _, stage_id, number, *_ = stage.name.split("_")
    return int(stage_id.removeprefix("stage")), int(number.removeprefix("replica"))


def _thread_states(stage: BaseProcess) -> set[str]:
    states = set()
    with suppress(psutil.Error):
        for thread in psutil.Process(stage.pid).threads():
            with suppress(psutil.Error):
                states.add(psutil.Process(thread.id).status())
    return states
