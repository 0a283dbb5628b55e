"""vLLM-Omni's generation scheduler, given only the batch that `Order` has chosen. It can fail one request."""

import time
from typing import Any

from vllm.v1.core.sched.request_queue import RequestQueue, create_request_queue
from vllm.v1.request import Request, RequestStatus
from vllm_omni.core.sched.omni_generation_scheduler import OmniGenerationScheduler
from vllm_omni.core.sched.omni_scheduler_mixin import DEFAULT_INPUT_WAIT_TIMEOUT_S
from vllm_omni.distributed.omni_connectors.connectors.shm_connector import SharedMemoryConnector
from vllm_omni.engine.serialization import deserialize_additional_information

from vllm_omni_chatterbox.engines.omni.code2wav.model import FAULT, PAUSED, TURN
from vllm_omni_chatterbox.engines.omni.code2wav.sweeper import Sweeper
from vllm_omni_chatterbox.engines.omni.connectors.pieces import Inbox
from vllm_omni_chatterbox.engines.omni.patches import GenerationSchedulerHooks
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.backlog import Backlog
from vllm_omni_chatterbox.stages.code2wav.job import Job
from vllm_omni_chatterbox.stages.code2wav.order import Batch

LOOKS_IN_AN_IDLE_STEP = 10  # for pieces; new requests and aborts are seen only between steps


def waited(request: Request, step_seconds: float) -> float:
    """A request is added only when the step under way ends. Its arrival is by the server's clock, which may differ."""
    return min(max(0.0, time.time() - request.arrival_time), step_seconds)


class Code2WavScheduler(GenerationSchedulerHooks, OmniGenerationScheduler):
    waiting: RequestQueue
    running: list[Request]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        settings, device = Settings.of_stage(self.vllm_config.model_config), self.vllm_config.device_config.device_type
        self._backlog = Backlog(settings, device, shares_processor=settings.takes_turns_on(device))
        self._order = self._backlog.order
        connector = self.take_over_connector()
        self._inbox = Inbox(connector, DEFAULT_INPUT_WAIT_TIMEOUT_S)
        self._rest_seconds = getattr(connector, "rest_seconds", 0.001)
        self._sweeper = Sweeper(connector.cleanup) if isinstance(connector, SharedMemoryConnector) else None
        self._faults: dict[str, str] = {}
        self._batch: Batch | None = None
        self._batch_started = self._step_seconds = 0.0

    def add_request(self, request: Request) -> None:
        """vLLM-Omni gives each request to both stages at once."""
        name, information = request.request_id, deserialize_additional_information(request.additional_information)
        self._backlog.add(name, information, time.monotonic() - waited(request, self._step_seconds))
        self._inbox.expect(name, request.external_req_id)
        super().add_request(request)

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        self._batch = self._next_batch()
        chosen = [self._offer(job) for job in self._batch.jobs] if self._batch else []
        new = [request for request in chosen if request.status == RequestStatus.WAITING]
        waiting, running = self.waiting, [request for request in self.running if request not in chosen]
        if new:
            waiting.remove_requests(new)
        self.waiting, self.running = create_request_queue(self.policy), [each for each in chosen if each not in new]
        for request in new:
            self.waiting.add_request(request)
        self._batch_started = time.monotonic()
        try:
            return super().schedule(*args, **kwargs)
        finally:
            waiting.prepend_requests(self.waiting)
            self.waiting, self.running = waiting, running + self.running

    def update_from_output(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        ran, paused = scheduler_output.num_scheduled_tokens.keys() & self.requests.keys(), False
        for request_id in ran:
            row = model_runner_output.req_id_to_index[request_id]
            outputs = model_runner_output.inter_stage_outputs[row]
            if len(outputs[FAULT]):
                self._faults[request_id] = bytes(outputs[FAULT].tolist()).decode()
            elif outputs[PAUSED]:
                paused, self.requests[request_id].num_computed_tokens = True, 0  # or a last turn would end it
                model_runner_output.multimodal_outputs[row] = None
        now = time.monotonic()
        self._step_seconds = now - self._batch_started
        if self._batch and ran:
            self._batch.jobs = [job for job in self._batch.jobs if job.name in ran]
            self._order.ran(self._batch, self._step_seconds, now, paused=paused)
        return super().update_from_output(scheduler_output, model_runner_output)

    def check_output(self, request: Request) -> None:
        if fault := self._faults.pop(request.request_id, None):
            request.status, request.stop_reason, request.resumable = RequestStatus.FINISHED_ERROR, fault, False

    def release(self, request: Request) -> None:
        self._faults.pop(request.request_id, None)
        self._backlog.remove(request.request_id)
        if request.status != RequestStatus.FINISHED_STOPPED:
            self._inbox.forget(request.request_id)
            if self._sweeper:
                self._sweeper.add(request.external_req_id)

    def _next_batch(self) -> Batch | None:
        """After a batch it does not wait: where the stages take turns, the empty step hands the turn over."""
        self._fetch()
        batch = self._order.choose(time.monotonic())
        is_idle = self._order.jobs and not (batch or self._batch)
        for _ in range(LOOKS_IN_AN_IDLE_STEP if is_idle else 0):
            time.sleep(self._rest_seconds)
            if self._fetch() and (batch := self._order.choose(time.monotonic())):
                break
        return batch

    def _fetch(self) -> bool:
        pieces = list(self._inbox.fetch())
        for name, piece in pieces:
            self._backlog.take(name, piece)
        return bool(pieces)

    def _offer(self, job: Job) -> Request:
        """To vLLM-Omni the turn is a chunk that has just arrived. One token stands for it, so no budget can cut it."""
        request, turn = self.requests[job.name], self._backlog.turn(job)
        request.additional_information = {TURN: turn}
        request.prompt_token_ids, request.num_prompt_tokens, request.num_computed_tokens = [0], 1, 0
        self.mark_ready(request, is_last=turn.is_last)
        return request
