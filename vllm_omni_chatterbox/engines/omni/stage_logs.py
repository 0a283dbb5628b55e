"""Brings what our code logs in a stage's process to the process that started it, where the user sees it."""

import atexit
import json
import logging
import os
import shutil
import socket
import tempfile
import threading
from contextlib import suppress
from functools import cache

from vllm_omni_chatterbox.model import left_out

VARIABLE = "CHATTERBOX_STAGE_LOG_SOCKET"
LONGEST_MESSAGE = 8000

logger = logging.getLogger("vllm_omni_chatterbox")


@cache
def listen() -> None:
    """Call it before the stages are started."""
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp(prefix="chatterbox-"), ignore_errors=True)
    inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with suppress(OSError):  # the path is too long for a socket, so the stages keep to their own log
        inbox.bind(path := os.path.join(folder, "log"))
        os.environ[VARIABLE] = path
        threading.Thread(target=_relay, args=(inbox,), name="stage-logs", daemon=True).start()


def send_to_parent() -> None:
    if path := os.environ.get(VARIABLE):
        logger.addHandler(_Sender(path))
        logger.setLevel(logging.INFO)
        logger.propagate = False


def _relay(inbox: socket.socket) -> None:
    while True:
        level, message, speedup = json.loads(inbox.recv(32 * LONGEST_MESSAGE))
        left_out.REASONS.update(speedup)
        logger.log(level, "%s", message)


class _Sender(logging.Handler):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path, self._socket = path, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.settimeout(1)

    def emit(self, record: logging.LogRecord) -> None:
        speedup = {name: reason[:LONGEST_MESSAGE] for name, reason in getattr(record, "left_out", {}).items()}
        line = json.dumps([record.levelno, self.format(record)[:LONGEST_MESSAGE], speedup])
        with suppress(OSError):  # the parent has gone
            self._socket.sendto(line.encode(), self._path)
