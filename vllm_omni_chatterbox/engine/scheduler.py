"""The host's generation scheduler, taught to fail one request and to leave nothing behind."""

import threading
from pathlib import Path
from typing import Any

from vllm.v1.request import Request, RequestStatus
from vllm_omni.core.sched.omni_generation_scheduler import OmniGenerationScheduler
from vllm_omni.distributed.omni_connectors.connectors.shm_connector import SharedMemoryConnector

from vllm_omni_chatterbox.engine.code2wav import FAULT

SWEEP_DELAY_SECONDS = 2.0  # for a chunk that the talker was about to send


class Code2WavScheduler(OmniGenerationScheduler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._faults: dict[str, str] = {}

    def update_from_output(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        for request_id, row in model_runner_output.req_id_to_index.items():
            outputs = (model_runner_output.inter_stage_outputs or {row: None})[row] or {}
            request = self.requests.get(request_id)
            if request is not None and not request.is_finished() and len(outputs.get(FAULT, ())):
                self._faults[request_id] = bytes(outputs[FAULT].tolist()).decode()
        return super().update_from_output(scheduler_output, model_runner_output)

    def _maybe_decode_pooling_output(self, request: Request, pooler_output: Any) -> Any:
        # The one call between the host's check that a request is live and its check for an error.
        if fault := self._faults.pop(request.request_id, None):
            request.status, request.stop_reason, request.resumable = RequestStatus.FINISHED_ERROR, fault, False
        return super()._maybe_decode_pooling_output(request, pooler_output)

    def _free_request(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        self._faults.pop(request.request_id, None)
        connector = self.chunk_transfer_adapter.connector
        if request.status != RequestStatus.FINISHED_STOPPED and isinstance(connector, SharedMemoryConnector):
            # The talker removes unread chunks only if it had not finished itself.
            sweep = threading.Timer(SWEEP_DELAY_SECONDS, _sweep, (connector, request.external_req_id))
            sweep.daemon = True
            sweep.start()
        return super()._free_request(request, *args, **kwargs)


def _sweep(connector: SharedMemoryConnector, request_id: str) -> None:
    for path in Path("/dev/shm").iterdir():
        if path.name.startswith(f"{request_id}_0_"):
            connector.cleanup(path.name)
