"""Loading frees about as much memory as it keeps, in pieces that the allocator holds on to."""

import ctypes
from contextlib import suppress


def return_freed_memory() -> None:
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
