"""Makes a production's takes on disk: in a cache, or in a draft that lasts until the file is whole."""

import asyncio
import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from vllm_omni_chatterbox.book.cache import Cache, find_retake
from vllm_omni_chatterbox.book.draft import Draft
from vllm_omni_chatterbox.book.first_release import first_release_parts
from vllm_omni_chatterbox.book.narration import drafted, narrate
from vllm_omni_chatterbox.book.takes import Part, Takes
from vllm_omni_chatterbox.cli import progress
from vllm_omni_chatterbox.cli.output import Output
from vllm_omni_chatterbox.cli.production import Production
from vllm_omni_chatterbox.cli.readers import SEGMENTS_IN_A_PASSAGE, AudibleReader
from vllm_omni_chatterbox.documents.contents import Book, Chapter
from vllm_omni_chatterbox.request.seeds import random_seed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    book: Book
    parts: Sequence[Part]
    takes: Takes
    seed: int


@contextmanager
def cached(production: Production, reader: AudibleReader, folder: Path, retakes: list[str]) -> Iterator[Recording]:
    parts = production.parts
    again = [part for words in retakes for part in find_retake(parts, words)]
    recipes = {}
    for name, voice in production.voices.items():
        # Without the options that are at their defaults, so that a release that adds one keeps the cache.
        options = production.options_for(name, is_read=True).model_dump(exclude={"seed"}, exclude_defaults=True)
        recipes[name] = [reader.digest(voice), options]
    cache = Cache(folder, production.reading.options.seed, recipes)
    missing, count = cache.missing(parts, again), sum(bool(part.text) for part in parts)
    logger.info("Making %d of %d segments", len(missing), count)
    if missing:
        with (
            reader.open() as (speak, ahead),
            progress.speaking(production.manuscript.book, missing, 0, "segment") as advance,
        ):
            asyncio.run(cache.fill(missing, production.narrator(speak), ahead * SEGMENTS_IN_A_PASSAGE, advance))
    yield Recording(production.manuscript.book, parts, partial(cache.takes, parts), cache.seed)


@contextmanager
def in_draft(production: Production, reader: AudibleReader, output: Output) -> Iterator[Recording]:
    """The draft is deleted if the block ends well."""
    options, parts, raw = production.reading.options, production.parts, production.manuscript.raw
    book = production.manuscript.book
    voices = [(name, reader.digest(voice)) for name, voice in production.voices.items() if name]
    request = (parts, reader.identity, voices, options.model_dump(exclude_defaults=True))
    fingerprint = hashlib.sha256(repr(request).encode()).hexdigest()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "draft") if output.is_pipe else Path(f"{output.path}.partial")
        found = Draft.fingerprint_in(folder)
        if (
            raw
            and found
            and found != fingerprint
            and (former := first_release_parts(found, raw, reader.language, reader.identity, options))
        ):
            parts, fingerprint, book = former, found, replace(book, chapters=[Chapter("", raw)])
        draft, done = Draft(folder, fingerprint, random_seed() if options.seed is None else options.seed), False
        try:
            if draft.passages:
                logger.info("Resuming after %d of %d passages", draft.passages, len(parts))
            if draft.passages < len(parts):
                with (
                    reader.open() as (speak, ahead),
                    progress.speaking(book, parts, draft.passages, "passage") as advance,
                ):
                    asyncio.run(narrate(parts, production.narrator(speak), draft, ahead, advance))
            yield Recording(book, parts, partial(drafted, parts, draft), draft.seed)
            done = True
        finally:
            is_kept = not done and draft.passages > 0 and not output.is_pipe
            draft.close(keep=is_kept)
            if is_kept:
                logger.info(
                    "%d of %d passages are kept in %s; the same command resumes", draft.passages, len(parts), folder
                )
