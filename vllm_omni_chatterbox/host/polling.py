"""vLLM-Omni's shared-memory connector, with a rest between its rounds of looking for chunks."""

import time
from typing import Any

from vllm_omni.distributed.omni_connectors.connectors.shm_connector import SharedMemoryConnector


class PacedPollingConnector(SharedMemoryConnector):
    """vLLM-Omni looks for each awaited chunk every millisecond, on a thread that shares code2wav's interpreter.

    With 64 streams that slows the thread that feeds the GPU by half, so the rest grows with their number.
    """

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._missed: set[str] = set()

    def rest_seconds(self, awaited: int) -> float:
        return min(0.0001 * awaited, 0.02)

    def get(self, from_stage: str, to_stage: str, get_key: str, metadata: Any = None) -> Any:
        if get_key in self._missed:  # a new round of looks has begun
            time.sleep(self.rest_seconds(len(self._missed)))
            self._missed.clear()
        if (result := super().get(from_stage, to_stage, get_key, metadata)) is None:
            self._missed.add(get_key)
        return result


class SlowPollingConnector(PacedPollingConnector):
    """For shared cores, where each look stalls the talker's threads."""

    def rest_seconds(self, awaited: int) -> float:
        return 0.02
