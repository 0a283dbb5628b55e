"""The host's imports make millions of objects that live as long as the process."""

import atexit
import gc


def collect_rarely() -> None:
    """For processes that are ours alone. It saves seconds at start-up, and again at exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
