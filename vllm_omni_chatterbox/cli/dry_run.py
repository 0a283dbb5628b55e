"""`say --dry-run`: what the model would be given, and the book's chapters."""

import logging
from collections.abc import Iterable, Iterator
from itertools import groupby

from vllm_omni_chatterbox.book.parts import script_of
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.cli.production import Production
from vllm_omni_chatterbox.synthesis.preview import preview_lines
from vllm_omni_chatterbox.text.script import Line, Pause, Segment
from vllm_omni_chatterbox.text.split import weigh

logger = logging.getLogger(__name__)

LETTERS_A_MINUTE = 900


def show(production: Production, *, marks_chapters: bool) -> None:
    book, listed = production.manuscript.book, []
    for index, parts in groupby(production.parts, lambda part: part.chapter):
        script, title = list(script_of(parts, production.reading)), book.chapters[index].title
        if marks_chapters and len(book.chapters) > 1:
            terminal.show(f"[chapter {index + 1}: {title}]")
        for line in preview_lines(_with_pauses_joined(script)):
            terminal.show(line)
        minutes = sum(weigh(line.spoken) for line in script if isinstance(line, Segment)) / LETTERS_A_MINUTE
        listed.append(f"{index + 1:5}  {title}  (about {max(1, round(minutes))} min)")
    if len(book.chapters) > 1 or book.author:
        facts = [book.title, book.author and f"by {book.author}", book.language, "with a cover" if book.cover else None]
        logger.info("%s", "\n".join([", ".join(filter(None, facts)) or "Chapters", *listed]))


def _with_pauses_joined(script: Iterable[Line]) -> Iterator[Line]:
    for is_pause, lines in groupby(script, lambda line: isinstance(line, Pause)):
        if is_pause:
            yield Pause(sum(line.seconds for line in lines if isinstance(line, Pause)))
        else:
            yield from lines
