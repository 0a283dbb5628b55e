"""How far a long recording has come: a bar on a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from vllm_omni_chatterbox.book.takes import Part, Take, Takes
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.documents.contents import Book
from vllm_omni_chatterbox.text.subtitles import clock

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10
TITLE_CHARACTERS = 40


@contextmanager
def speaking(book: Book, parts: Sequence[Part], done: int, unit: str) -> Iterator[Callable[[Part], None]]:
    """Gives what to call after each part. The first `done` were made by an earlier run."""
    before, total = (sum(len(part.text) for part in some) for some in (parts[:done], parts))
    started = logged = time.monotonic()
    spoken, last_place = 0, None
    with terminal.progress() as bar:
        task = bar.add_task(_place(book, parts[done]) or "Speaking", total=total, completed=before, left="")

        def advance(part: Part) -> None:
            nonlocal done, spoken, logged, last_place
            done, spoken, now = done + 1, spoken + len(part.text), time.monotonic()
            left = f"{clock((now - started) * (total - before - spoken) / spoken)} left"
            upcoming = _place(book, parts[min(done, len(parts) - 1)]) or "Speaking"
            bar.update(task, advance=len(part.text), description=upcoming, left=left)
            place = _place(book, part)
            if bar.disable and len(parts) > 1 and (place != last_place or now - logged > SECONDS_BETWEEN_LINES):
                logger.info("%s", "; ".join(filter(None, [f"Spoke {unit} {done} of {len(parts)}", place, left])))
                logged, last_place = now, place

        yield advance


@contextmanager
def finishing(takes: Takes, count: int) -> Iterator[Callable[[str], Takes]]:
    """Gives the takes for a named pass over them, which move a bar as they are read."""
    with terminal.progress() as bar:
        task = bar.add_task("", total=count, left="")

        def watched(label: str) -> Takes:
            def read(indices: range) -> Iterator[Take]:
                index, last = indices.start, None
                for take in takes(indices):
                    index, last = index + (take.part is not last), take.part
                    bar.update(task, completed=min(index, count - 1), description=label)
                    yield take

            return read

        yield watched


def _place(book: Book, part: Part) -> str:
    if len(book.chapters) == 1:
        return ""
    return f"Chapter {part.chapter + 1} of {len(book.chapters)}: {book.chapters[part.chapter].title[:TITLE_CHARACTERS]}"
