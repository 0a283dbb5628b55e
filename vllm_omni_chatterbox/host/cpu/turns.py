"""On a few cores the stages take turns, each with all of them.

Threads that wait for each other spin, and putting them to sleep costs as much. Either way, two
stages at once are far slower than one after the other.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    def __init__(self) -> None:
        # The stages of one engine share their parent. Its folder can be locked, and is never left over.
        self._lock = os.open(f"/proc/{os.getppid()}", os.O_RDONLY)

    @contextmanager
    def take(self) -> Iterator[None]:
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)
