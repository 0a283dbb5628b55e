"""An event loop on a thread of its own, for callers whom Ctrl-C may interrupt at any line.

`run_coroutine_threadsafe` does not bear that. Its caller can be left holding the future's lock, which stalls the
loop, and it frees the task, in whose weak reference's callback Python drops a KeyboardInterrupt.
"""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

Outcome = SimpleQueue[tuple[Any, BaseException | None]]


class LoopThread:
    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._tasks: dict[Outcome, asyncio.Task[Any]] = {}  # only the loop's thread touches them
        threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()

    def run(self, work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """The work is cancelled if the wait for it ends early. After `timeout` that is by `queue.Empty`."""
        outcome: Outcome = SimpleQueue()
        try:
            self._loop.call_soon_threadsafe(self._begin, work, outcome)
            result, error = outcome.get(timeout=timeout)
        except BaseException:
            self._loop.call_soon_threadsafe(self._cancel, outcome)
            raise
        if error is not None:
            raise error
        return result

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        self._loop.call_soon_threadsafe(self._begin, work, SimpleQueue())

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _begin(self, work: Coroutine[Any, Any, Any], outcome: Outcome) -> None:
        def report(task: asyncio.Task[Any]) -> None:
            del self._tasks[outcome]
            error = CancelledError() if task.cancelled() else task.exception()
            outcome.put((None if error else task.result(), error))

        self._tasks[outcome] = self._loop.create_task(work)
        self._tasks[outcome].add_done_callback(report)

    def _cancel(self, outcome: Outcome) -> None:
        if task := self._tasks.get(outcome):
            task.cancel()
