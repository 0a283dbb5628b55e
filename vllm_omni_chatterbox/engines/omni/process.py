"""What touches the whole process: its environment, its collector and its children. This loads nothing of vLLM."""

import asyncio
import atexit
import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType

from vllm_omni_chatterbox.engines.omni.cpu.threads import thread_settings
from vllm_omni_chatterbox.engines.omni.patches import STAGE_PROCESS_NAME


def set_environment(*, verbose: bool, one_machine: bool = True) -> None:
    """Call it before vLLM is imported. What the user has set stands."""
    defaults = {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_OMNI_EVENT_DRIVEN_ORCH": "1",  # otherwise an idle server polls every millisecond
        "GLOO_SOCKET_IFNAME": "lo",  # a stage never spans machines
        "TOKENIZERS_PARALLELISM": "false",
        "SAGEMAKER_CONTAINER_LOG_LEVEL": "WARNING",  # one of vLLM's imports sets every root handler to it, or to ERROR
    }
    defaults |= thread_settings()
    if not verbose:
        defaults["VLLM_LOGGING_LEVEL"] = "ERROR"
    if one_machine:  # the engine's own sockets need not face the network
        defaults["VLLM_HOST_IP"] = "127.0.0.1"
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def collect_rarely() -> None:
    """For processes that are ours alone. vLLM's imports make millions of objects that live as long as they do."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_promptly() -> None:
    """For a server whose start-up objects vLLM has frozen. A WebSocket or a failure can leave audio in cycles."""
    gc.collect()  # quick by now; Python spaces its full collections by how many objects the last one kept
    gc.set_threshold(10_000, 1, 1)


def use_uvloop() -> None:
    """For a server. Its main thread has uvloop anyway, but vLLM-Omni's orchestrator takes the default loop."""
    import uvloop

    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())


@contextmanager
def without_main_module() -> Iterator[None]:
    """A spawned stage would import the user's script again, and one with no `__main__` guard would loop."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = stand_in = ModuleType("__main__")
    stand_in.__spec__ = find_spec(f"{__package__}.stage_main")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def ending_stages_on_failure() -> Iterator[None]:
    """vLLM-Omni looks after its stages only once they have all started."""
    before = set(multiprocessing.active_children())
    try:
        yield
    except BaseException:
        for process in set(multiprocessing.active_children()) - before:
            if process.name.startswith(STAGE_PROCESS_NAME):
                process.kill()
        raise
