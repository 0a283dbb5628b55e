"""On a few cores the stages take turns, each with all of them.

An operator ends only when its slowest thread does, so two stages that take each other's cores are far slower
than one after the other.
"""

import fcntl
import os

from vllm_omni_chatterbox.engines.omni.stage_logs import FOLDER_VARIABLE


class Turns:
    def __init__(self) -> None:
        # One lock for each engine, so that a stage which hangs holds up no other model. Under vLLM-Omni's own
        # commands there is one engine, and its stages share their parent.
        self._lock = os.open(os.environ.get(FOLDER_VARIABLE) or f"/proc/{os.getppid()}", os.O_RDONLY)

    def hold(self, wanted: bool) -> None:
        """Waits for the turn or gives it up. Either may be so already."""
        fcntl.flock(self._lock, fcntl.LOCK_EX if wanted else fcntl.LOCK_UN)
