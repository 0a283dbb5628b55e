"""How many threads compute on a CPU, and how they wait for each other."""

import os
import sys

# A thread that waits for the others spins, and then sleeps. OpenMP's own 300,000 spins waste whole time slices on a
# busy machine. Under 3,000, threads fall asleep between two operators, and a quiet machine loses a third of its speed.
SPINS_BEFORE_SLEEP = 10_000


def thread_settings() -> dict[str, str]:
    """Variables that OpenMP reads as it loads."""
    from joblib import cpu_count  # it knows a container's quota, which PyTorch does not

    settings = {} if "OMP_WAIT_POLICY" in os.environ else {"GOMP_SPINCOUNT": str(SPINS_BEFORE_SLEEP)}
    if sys.platform == "linux" and cpu_count() < len(os.sched_getaffinity(0)):
        settings["OMP_NUM_THREADS"] = str(cpu_count())
    return settings


def set_thread_settings() -> None:
    """Call it before torch is imported. What the user has set stands."""
    for name, value in thread_settings().items():
        os.environ.setdefault(name, value)
