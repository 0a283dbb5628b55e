"""vLLM-Omni's generation scheduler, taught deadlines, to pause a batch, to fail one request and to tidy up."""

import time
from typing import Any

from vllm.v1.request import Request, RequestStatus
from vllm_omni.core.sched.omni_generation_scheduler import OmniGenerationScheduler
from vllm_omni.distributed.omni_connectors.connectors.shm_connector import SharedMemoryConnector
from vllm_omni.engine.serialization import deserialize_additional_information

from vllm_omni_chatterbox.host.patches import GenerationSchedulerHooks
from vllm_omni_chatterbox.model.constants import FRAMES_PER_TOKEN, TOKENS_PER_SECOND
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.deadlines import Batch, Chunk, Deadlines
from vllm_omni_chatterbox.stages.code2wav.model import FAULT, PAUSED
from vllm_omni_chatterbox.stages.code2wav.reservations import Reservations
from vllm_omni_chatterbox.stages.code2wav.standing_back import StandingBack
from vllm_omni_chatterbox.stages.code2wav.sweeper import Sweeper

FETCH_SECONDS = 0.002
IDLE_SECONDS = {"cpu": 0.02}  # vLLM-Omni looks for chunks every millisecond, on cores that the talker needs


class Code2WavScheduler(GenerationSchedulerHooks, OmniGenerationScheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings = Settings.of_stage(self.vllm_config.model_config)
        device = self.vllm_config.device_config.device_type
        self._deadlines: Deadlines = StandingBack() if self._settings.takes_turns_on(device) else Reservations()
        self._deferred: list[Request] = []
        self._faults: dict[str, str] = {}
        self._just_delivered = False
        self._paused: set[str] = set()
        self._batch = Batch({})
        self._batch_started = 0.0
        self._idle_seconds = IDLE_SECONDS.get(device, 0)
        connector = self.chunk_transfer_adapter.connector
        self._sweeper = Sweeper(connector.cleanup) if isinstance(connector, SharedMemoryConnector) else None

    def add_request(self, request: Request) -> None:
        """vLLM-Omni gives each request to both stages at once."""
        prompt = deserialize_additional_information(request.additional_information)
        is_stream = prompt.get("chunked", False) and self._settings.chunking
        self._deadlines.expect(request.request_id, is_stream=is_stream, is_later=prompt.get("is_later", False))
        if "needed_in" in prompt:
            self._deadlines.needed_at(request.request_id, time.monotonic() + prompt["needed_in"])
        super().add_request(request)

    def update_from_output(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        ran, paused = scheduler_output.num_scheduled_tokens.keys() & self.requests.keys(), set()
        for request_id in ran:
            row = model_runner_output.req_id_to_index[request_id]
            outputs = model_runner_output.inter_stage_outputs[row]
            if len(outputs[FAULT]):
                self._faults[request_id] = bytes(outputs[FAULT].tolist()).decode()
            if outputs[PAUSED]:
                paused.add(request_id)
                self._take_back(self.requests[request_id])
                model_runner_output.multimodal_outputs[row] = None
        self._paused = self._paused - ran | paused
        self._just_delivered = bool(ran - paused)
        if ran:
            self._batch.chunks = {name: chunk for name, chunk in self._batch.chunks.items() if name in ran}
            self._deadlines.ran(self._batch, self._batch_started, time.monotonic(), paused=bool(paused))
        return super().update_from_output(scheduler_output, model_runner_output)

    def _take_back(self, request: Request) -> None:
        """To vLLM-Omni, its chunk has now only just arrived."""
        request.num_computed_tokens = 0
        self.chunk_transfer_adapter.requests_with_ready_chunks.add(request.request_id)

    def collect_chunks(self) -> None:
        """vLLM-Omni leaves in its queues the requests that have a chunk. We leave only the most urgent."""
        super().collect_chunks()
        if not self.running and not self.waiting:
            time.sleep(self._idle_seconds)
        elif self._settings.deadline_order:
            if self._just_delivered:  # vLLM-Omni has only now asked for those streams' next chunks
                time.sleep(FETCH_SECONDS + self._idle_seconds)
                super().restore_queues()
                super().collect_chunks()
            self._defer_all_but_urgent()

    def _defer_all_but_urgent(self) -> None:
        has_chunk = self.chunk_transfer_adapter.requests_with_ready_chunks
        ready = [request for request in (*self.running, *self.waiting) if request.request_id in has_chunk]
        new = [request for request in ready if request.request_id not in self._paused]
        chunks = {request.request_id: self._chunk(request.additional_information) for request in new}
        was_busy, self._batch_started = bool(self._batch.chunks), time.monotonic()
        self._batch = self._deadlines.choose(chunks, self._settings.max_batch_frames, self._batch_started)
        if not self._batch.chunks and not was_busy:  # after a paused batch, the empty step hands the turn over
            time.sleep(self._idle_seconds)
        self._deferred = [request for request in ready if request.request_id not in self._batch.chunks]
        self.waiting.remove_requests(self._deferred)
        self.running[:] = [request for request in self.running if request not in self._deferred]

    def restore_queues(self) -> None:
        for request in self._deferred:
            (self.running.append if request.status == RequestStatus.RUNNING else self.waiting.add_request)(request)
        self._deferred = []
        super().restore_queues()

    def _chunk(self, payload: dict[str, Any]) -> Chunk:
        ids, meta = payload.get("ids", {}), payload.get("meta", {})
        tokens, before = len(ids.get("speech_token") or ids.get("output") or ()), meta.get("num_processed_tokens", 0)
        prompt = min(
            len(payload.get("embed", {}).get("speech_token", ())),
            self._settings.flow_prompt_tokens_on(self.vllm_config.device_config.device_type),
        )
        frames = FRAMES_PER_TOKEN * (prompt + min(before, self._settings.context_tokens) + tokens)
        seconds = (tokens - (0 if before else self._settings.held_back_tokens)) / TOKENS_PER_SECOND
        return Chunk(tokens, meta.get("last_chunk", True), frames, seconds)

    def check_output(self, request: Request) -> None:
        if fault := self._faults.pop(request.request_id, None):
            request.status, request.stop_reason, request.resumable = RequestStatus.FINISHED_ERROR, fault, False

    def release(self, request: Request) -> None:
        self._faults.pop(request.request_id, None)
        self._paused.discard(request.request_id)
        self._deadlines.forget(request.request_id)
        if self._sweeper and request.status != RequestStatus.FINISHED_STOPPED:
            self._sweeper.add(request.external_req_id)
