"""Whether this machine's RAM has room for one more engine."""

from contextlib import suppress
from pathlib import Path

import psutil

from vllm_omni_chatterbox.checkpoint.locate import locate

STAGES_BYTES = 5 * 2**29  # both processes without the talker's weights: their imports, code2wav and a batch


def fits_in_ram(folder: Path) -> bool:
    """The talker's file stands for its weights and its cache, which take about that much in 16 bits."""
    from vllm.utils.cpu_resource_utils import get_cgroup_memory_limit

    free, (container_limit, _) = psutil.virtual_memory().available, get_cgroup_memory_limit()
    if container_limit:  # its own count of what is used includes the cache of files, which gives way
        free = min(free, container_limit - _our_bytes())
    return STAGES_BYTES + locate(folder).talker.stat().st_size <= free


def _our_bytes() -> int:
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total
