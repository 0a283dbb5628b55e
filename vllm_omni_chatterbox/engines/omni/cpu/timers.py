"""Threads that wake on a timer interrupt those that compute, and on a few cores all then wait for that one."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

PR_SET_TIMERSLACK = 29
SLACK_NANOSECONDS = 100_000_000


@contextmanager
def coarse_timers() -> Iterator[None]:
    """Linux may let the timeouts of threads started here run late. Events still wake them at once."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(SLACK_NANOSECONDS))
    try:
        yield
    finally:
        prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(0))  # this thread's default
