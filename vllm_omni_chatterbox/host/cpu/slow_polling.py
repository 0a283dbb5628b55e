"""vLLM-Omni's shared-memory connector, at a pace that suits shared cores."""

import time
from typing import Any

from vllm_omni.distributed.omni_connectors.connectors.shm_connector import SharedMemoryConnector

LOOK_EVERY_SECONDS = 0.02


class SlowPollingConnector(SharedMemoryConnector):
    """vLLM-Omni looks for each awaited chunk every millisecond, and each look stalls the talker's threads."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._missed: set[str] = set()

    def get(self, from_stage: str, to_stage: str, get_key: str, metadata: Any = None) -> Any:
        if get_key in self._missed:  # a new round of looks has begun
            time.sleep(LOOK_EVERY_SECONDS)
            self._missed.clear()
        if (result := super().get(from_stage, to_stage, get_key, metadata)) is None:
            self._missed.add(get_key)
        return result
