"""Takes fewer threads while other programs fill the cores.

A token or a chunk needs hundreds of parallel loops, and on a crowded machine each waits for a thread that has no core.
Our loops give the same bits on any number of threads, and PyTorch's differ by rounding.
"""

from pathlib import Path

from vllm_omni_chatterbox.kernels.compiler import set_threads

SCHEDULED = Path("/proc/thread-self/schedstat")  # nanoseconds on a core, and waiting for one
WINDOW_NANOSECONDS = 150e6
CROWDED_SHARE, QUIET_SHARE = 0.6, 0.85  # of that time, on a core


class Threads:
    def __init__(self, most: int) -> None:
        self._most, self._count, self._since = most, most, [0, 0]

    def adapt(self) -> None:
        """Sets the count for the calling thread, on which the other stage may have set its own."""
        now = _scheduled()
        running, waiting = now[0] - self._since[0], now[1] - self._since[1]
        if running + waiting >= WINDOW_NANOSECONDS:
            self._since, share = now, running / (running + waiting)
            if share < CROWDED_SHARE:
                self._count = max(1, int(self._count * share))
            elif share > QUIET_SHARE:
                self._count = self._most
        set_threads(self._count)


def _scheduled() -> list[int]:
    try:
        return list(map(int, SCHEDULED.read_bytes().split()))
    except OSError:  # a kernel that does not count them
        return [0, 0]
