"""Steps the talker and code2wav in turn, on one thread."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.engines.embedded.talker import Row, Talker
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.request.prompt import SLOTS_FOR_EACH_LENT, is_short
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.backlog import Backlog
from vllm_omni_chatterbox.stages.code2wav.order import Batch
from vllm_omni_chatterbox.stages.code2wav.turns import TurnRenderer
from vllm_omni_chatterbox.stages.pieces import Outbox

logger = logging.getLogger(__name__)

Reply = Callable[[Samples | SynthesisError | None], None]  # None follows the last samples


@dataclass(frozen=True)
class _Request:
    row: Row
    outbox: Outbox
    reply: Reply


class Loop:
    def __init__(self, talker: Talker, turns: TurnRenderer, settings: Settings, slots: int) -> None:
        self._talker, self._turns, self._settings, self._slots = talker, turns, settings, slots
        self._backlog = Backlog(settings, turns.renderer.device.type, shares_processor=True)
        self.requests: dict[str, _Request] = {}

    def add(self, name: str, row: Row, reply: Reply, since: float) -> None:
        self._backlog.add(name, row.information, since)
        outbox = Outbox(partial(self._backlog.take, name), name, row.information, self._settings)
        self.requests[name] = _Request(row, outbox, reply)

    def remove(self, name: str) -> None:
        if request := self.requests.pop(name, None):
            self._talker.rows = [row for row in self._talker.rows if row is not request.row]
            self._backlog.remove(name)
            self._turns.forget([name])

    def step(self) -> bool:
        """Returns whether there was work. Code2wav keeps the turn while its batch is paused."""
        batch = self._backlog.order.choose(time.monotonic())
        has_talk = bool(self._talker.rows) or any(not request.row.tokens for request in self.requests.values())
        if not batch or self._render(batch):
            self._talk()
        return bool(batch) or has_talk

    def _render(self, batch: Batch) -> bool:
        """Returns whether it is done."""
        started = time.monotonic()
        turns = {job.name: self._backlog.turn(job) for job in batch.jobs}
        results = self._turns.advance(turns)
        self._backlog.order.ran(batch, (now := time.monotonic()) - started, now, paused=not results)
        for name, result in results.items():
            if isinstance(result, SynthesisError):
                self._end(name, result)
                continue
            if len(result):
                self.requests[name].reply(result.numpy())
            if turns[name].is_last:
                self._end(name, None)
        return bool(results)

    def _talk(self) -> None:
        """The talker's step: it lets waiting requests in, and draws a few tokens for all."""
        waiting = [request.row for request in self.requests.values() if not request.row.tokens]
        hurries = {row: self._settings.deadline_order and is_short(row.information) for row in waiting}
        for row in sorted(waiting, key=lambda row: not hurries[row]):
            has_short = any(is_short(other.information) for other in self._talker.rows)
            lent = self._slots // SLOTS_FOR_EACH_LENT if hurries[row] and not has_short else 0
            if len(self._talker.rows) < self._slots + lent:
                self._draw([row], partial(self._talker.begin, row))
        for _ in range(self._settings.tokens_per_step):
            if self._talker.rows:
                self._draw(self._talker.rows, self._talker.step)

    def _draw(self, rows: Sequence[Row], draw: Callable[[], object]) -> None:
        requests = {name: request for name, request in self.requests.items() if request.row in rows}
        try:
            draw()
        except Exception as error:  # as when a GPU's memory is full
            logger.exception("A step of the talker failed")
            for name in requests:
                self._end(name, SynthesisError(f"the talker failed: {type(error).__name__}: {error}"))
            return
        for request in requests.values():
            request.outbox.send(request.row.tokens, ended=request.row.has_ended)
        self._talker.rows = [row for row in self._talker.rows if not row.has_ended]

    def _end(self, name: str, error: SynthesisError | None) -> None:
        self.requests[name].reply(error)
        self.remove(name)
