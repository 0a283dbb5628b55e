"""On a few cores the stages take turns, each with all of them.

An operator ends only when its slowest thread does, so two stages that take each other's cores are far slower
than one after the other.
"""

import fcntl
import os


class Turns:
    def __init__(self) -> None:
        # The stages of one engine share their parent. Its folder can be locked, and is never left over.
        self._lock = os.open(f"/proc/{os.getppid()}", os.O_RDONLY)

    def hold(self, wanted: bool) -> None:
        """Waits for the turn or gives it up. Either may be so already."""
        fcntl.flock(self._lock, fcntl.LOCK_EX if wanted else fcntl.LOCK_UN)
