"""Removes from shared memory the pieces that were sent for a request which has been aborted or has failed."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

from vllm_omni_chatterbox.engines.omni.connectors.pieces import piece_key

DELAY_SECONDS = 2.0  # for a piece that the talker was about to send
SHARED_MEMORY = Path("/dev/shm")


class Sweeper:
    def __init__(self, remove: Callable[[str], None]) -> None:
        self._remove = remove
        self._aborted: SimpleQueue[tuple[float, str]] = SimpleQueue()
        threading.Thread(target=self._run, name="chunk-sweeper", daemon=True).start()

    def add(self, request_id: str) -> None:
        self._aborted.put((time.monotonic() + DELAY_SECONDS, request_id))

    def _run(self) -> None:
        while True:
            due, request_id = self._aborted.get()
            time.sleep(max(0, due - time.monotonic()))
            for path in SHARED_MEMORY.iterdir():
                if path.name.startswith(piece_key(request_id, "")):
                    self._remove(path.name)
