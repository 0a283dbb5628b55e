"""How often Python's garbage collector runs."""

import atexit
import gc


def collect_rarely() -> None:
    """For processes that are ours alone. Imports make millions of objects that live as long as they do."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_promptly() -> None:
    """For a server that has started. A WebSocket or a failure can leave audio in cycles."""
    gc.collect()
    gc.freeze()  # so that no collection walks the imports again
    gc.collect()  # Python spaces its full collections by how many objects the last one kept
    gc.set_threshold(10_000, 1, 1)
