"""How far a long recording has come: a bar on a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vllm_omni_chatterbox.book.result import Progress
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.text.subtitles import clock

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10
TITLE_CHARACTERS = 40


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """The bar appears with the first report, so that it is not in the way of a download's."""
    bar = terminal.progress()
    task = bar.add_task("", total=1, left="")
    started = logged = 0.0
    logged_chapter = None

    def show(state: Progress) -> None:
        nonlocal started, logged, logged_chapter
        now, is_speaking = time.monotonic(), state.stage == "speaking"
        if not started:
            bar.start()
            started = logged = now
        place = f"Chapter {state.chapter} of {state.chapters}: {state.title[:TITLE_CHARACTERS]}" * (state.chapters > 1)
        left = f"{clock((now - started) * (1 / state.fraction - 1))} left" if is_speaking and state.fraction else ""
        bar.update(task, completed=state.fraction, description=is_speaking and place or state.stage.title(), left=left)
        is_due = state.chapter != logged_chapter or now - logged > SECONDS_BETWEEN_LINES
        if bar.disable and left and state.total > 1 and is_due:
            logger.info("%s", "; ".join(filter(None, [f"Spoke segment {state.done} of {state.total}", place, left])))
            logged, logged_chapter = now, state.chapter

    try:
        yield show
    finally:
        bar.stop()
