"""Whether this machine's RAM has room for one more engine."""

from contextlib import suppress
from pathlib import Path

import psutil

LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")  # a container's


def fits_in_ram(needed_bytes: int) -> bool:
    free = psutil.virtual_memory().available
    for file in LIMIT_FILES:
        with suppress(OSError, ValueError):  # the container's own count includes the cache of files, which gives way
            free = min(free, int(Path(file).read_bytes()) - _our_bytes())
    return needed_bytes <= free


def _our_bytes() -> int:
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total
