"""The speed-ups that this process, and the stages that it started, do without. `/metrics` and `doctor` list them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)

REASONS: dict[str, str] = {}  # by the speed-up's name


def leave_out(speedup: str, reason: str) -> None:
    """Records that `speedup` is not in use, and warns. Its name is that of its setting, where it has one."""
    REASONS[speedup] = reason
    logger.warning("Running without %s, which is slower: %s", speedup, reason, extra={"left_out": {speedup: reason}})


@contextmanager
def on_trial(speedup: str) -> Iterator[None]:
    """The block checks `speedup`, and then takes it into use. If the block raises, it is left out."""
    try:
        yield
    except Exception as error:
        leave_out(speedup, f"{type(error).__name__}: {error}")
