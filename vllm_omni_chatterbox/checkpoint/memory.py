"""When the allocator gives freed memory back to the system. Only glibc has these calls."""

import ctypes
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def return_freed_memory() -> None:
    """Loading frees about as much memory as it keeps, in pieces that the allocator holds on to."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def reuse_freed_memory() -> None:
    """Otherwise each layer's activations may be fresh pages, whose faults cost the flow up to 7%."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
