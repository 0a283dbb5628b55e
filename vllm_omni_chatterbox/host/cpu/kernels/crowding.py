"""Takes fewer threads while other programs fill the cores.

A token needs over a hundred parallel loops, and on a crowded machine each waits for a thread that has no core. The
loops give the same bits on any number of threads. PyTorch's operators do not, so they keep theirs.
"""

from pathlib import Path

import numba

SCHEDULED = Path("/proc/thread-self/schedstat")  # nanoseconds on a core, and waiting for one
WINDOW_NANOSECONDS = 150e6
CROWDED_SHARE, QUIET_SHARE = 0.6, 0.85  # of that time, on a core


class Threads:
    def __init__(self, most: int) -> None:
        self._most, self._since = most, _scheduled()
        numba.set_num_threads(most)

    def adapt(self) -> None:
        now = _scheduled()
        running, waiting = now[0] - self._since[0], now[1] - self._since[1]
        if running + waiting < WINDOW_NANOSECONDS:
            return
        self._since, share = now, running / (running + waiting)
        if share < CROWDED_SHARE:
            numba.set_num_threads(max(1, int(numba.get_num_threads() * share)))
        elif share > QUIET_SHARE:
            numba.set_num_threads(self._most)


def _scheduled() -> list[int]:
    try:
        return list(map(int, SCHEDULED.read_bytes().split()))
    except OSError:  # a kernel that does not count them
        return [0, 0]
