"""vLLM-Omni's imports make millions of objects that live as long as the process."""

import atexit
import gc


def collect_rarely() -> None:
    """For processes that are ours alone. It saves seconds at start-up, and again at exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_no_more() -> None:
    """For a process about to end. vLLM-Omni's shutdown would thaw every object and walk them all, twice."""
    gc.freeze()
    gc.unfreeze = lambda: None
