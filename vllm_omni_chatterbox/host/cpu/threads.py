"""How many threads compute on a CPU, and how they wait for each other."""

import os

SPINS_BEFORE_SLEEP = 10_000


def thread_settings() -> dict[str, str]:
    """Variables that OpenMP reads as it loads."""
    from joblib import cpu_count  # it knows a container's quota, which PyTorch does not

    settings = {} if "OMP_WAIT_POLICY" in os.environ else {"GOMP_SPINCOUNT": str(SPINS_BEFORE_SLEEP)}
    if cpu_count() < len(os.sched_getaffinity(0)):
        settings["OMP_NUM_THREADS"] = str(cpu_count())
    return settings
