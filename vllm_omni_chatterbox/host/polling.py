"""A connector for small pieces on one machine: each is a file in shared memory."""

import logging
import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from vllm_omni.distributed.omni_connectors.connectors.shm_connector import SharedMemoryConnector

logger = logging.getLogger(__name__)

FOLDER = "/dev/shm/"
REMEMBERED_KEYS = 4096  # code2wav fetches pieces between any two batches, so older ones are long gone


def _write(path: str, data: bytes) -> None:
    """Python's `open` makes twice the system calls."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        if os.write(file, data) < len(data):
            raise OSError("a piece was cut short")
    finally:
        os.close(file)


def _read(path: str) -> bytes:
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, os.fstat(file).st_size)
    finally:
        os.close(file)


class PacedPollingConnector(SharedMemoryConnector):
    """The base class takes ten times as long for its lock file, its mapping and Python's tracker of shared memory."""

    rest_seconds = 0.001  # of an idle code2wav, between two looks for pieces

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        self._sent: deque[str] = deque(maxlen=REMEMBERED_KEYS)

    def put(self, from_stage: str, to_stage: str, put_key: str, data: Any) -> tuple[bool, int, None]:
        """The file gets its name once it is whole, so the reader needs no lock."""
        encoded, path = msgspec.msgpack.encode(data), FOLDER + put_key
        try:
            _write(path + ".new", encoded)
            os.rename(path + ".new", path)
        except OSError as error:
            logger.error("Shared memory takes no more: %s", error)
            return False, 0, None
        self._sent.append(put_key)
        return True, len(encoded), None

    def arrived(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if os.access(FOLDER + key, os.F_OK)]

    def get(self, from_stage: str, to_stage: str, get_key: str, metadata: Any = None) -> tuple[Any, int] | None:
        try:
            encoded = _read(FOLDER + get_key)
        except FileNotFoundError:
            return None
        self.cleanup(get_key)
        return msgspec.msgpack.decode(encoded), len(encoded)

    def cleanup(self, request_id: str) -> None:
        """Removes one piece. vLLM-Omni's name for the argument is misleading: it is a key."""
        with suppress(FileNotFoundError):
            os.unlink(FOLDER + request_id)

    def close(self) -> None:
        while self._sent:
            self.cleanup(self._sent.pop())


class SlowPollingConnector(PacedPollingConnector):
    """For shared cores, where each look stalls the talker's threads."""

    rest_seconds = 0.005
