"""When freed memory and idle threads go back to the system. Only Linux's libraries have these calls."""

import ctypes
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
OMP_PAUSE_SOFT = 1
_PROCESS = ctypes.CDLL(None) if sys.platform == "linux" else None


def return_freed_memory() -> None:
    """Loading frees about as much memory as it keeps, in pieces that the allocator holds on to."""
    call_if_loaded("malloc_trim", 0)


def reuse_freed_memory() -> None:
    """Otherwise each layer's activations may be fresh pages, whose faults cost the flow up to 7%."""
    call_if_loaded("mallopt", M_MMAP_THRESHOLD, 32 * 2**20)
    call_if_loaded("mallopt", M_TRIM_THRESHOLD, 256 * 2**20)


def dismiss_helper_threads() -> None:
    """OpenMP keeps helpers for each thread that has computed. With more of them than cores, all wait by sleeping."""
    call_if_loaded("omp_pause_resource_all", OMP_PAUSE_SOFT)


def call_if_loaded(name: str, *arguments: int) -> None:
    if function := getattr(_PROCESS, name, None):
        function(*arguments)
