"""`say`: text or a book to a file, or to a pipe as it is made."""

import asyncio
import io
import os
from argparse import Namespace
from collections.abc import Awaitable, Callable

from vllm_omni_chatterbox.book.narration import perform
from vllm_omni_chatterbox.cli import dry_run
from vllm_omni_chatterbox.cli.finishing import finish, finish_cues
from vllm_omni_chatterbox.cli.manuscript import comes_from_stdin, read_manuscript
from vllm_omni_chatterbox.cli.output import Output, check_folder, check_writable
from vllm_omni_chatterbox.cli.production import Production
from vllm_omni_chatterbox.cli.readers import AudibleReader, Speak, reader_for, silent_reader
from vllm_omni_chatterbox.cli.recording import cached, in_draft
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.request.seeds import random_seed
from vllm_omni_chatterbox.synthesis.live import off_loop
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.text.files import decode_text_stream
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.subtitles import SUFFIXES


def run(args: Namespace) -> None:
    output = None if args.dry_run else Output.check(args, may_be_folder=True)
    _check(args, output)
    with blame(str(args.lexicon)):
        lexicon = Lexicon.read(args.lexicon) if args.lexicon else None
    options = _options(args, lexicon)
    # These need all of the speech before they can write any.
    streams = output is not None and output.is_stream and not (args.cache or args.loudness or args.timed)
    if output and streams and comes_from_stdin(args) and not (args.cast or args.chapters):
        pieces = off_loop(decode_text_stream(iter(lambda: os.read(0, io.DEFAULT_BUFFER_SIZE), b"")))
        _stream(reader_for(args, options), output, args, lambda speak, _: speak(pieces, options, True))
        return

    manuscript = read_manuscript(args)
    if manuscript.book.language and not options.language:
        options = options.model_copy(update={"language": manuscript.book.language})
    if output is None:
        production = Production.plan(args, manuscript, options, lexicon, silent_reader(args, options))
        dry_run.show(production, marks_chapters=args.file not in (None, "-"))
        return
    reader = reader_for(args, options)
    production = Production.plan(args, manuscript, options, lexicon, reader)
    if streams:
        _stream(reader, output, args, lambda speak, ahead: _performance(production, speak, ahead))
        return
    with (
        cached(production, reader, args.cache, args.retake)
        if args.cache
        else in_draft(production, reader, output) as made
    ):
        finish(made, output, args)


def _check(args: Namespace, output: Output | None) -> None:
    if args.subtitles:
        if args.subtitles.suffix.lower() not in SUFFIXES:
            raise ValueError(f"--subtitles takes a file that ends in {' or '.join(SUFFIXES)}")
        check_writable(args.subtitles)
    if args.cache:
        check_folder(args.cache)
    elif args.retake:
        raise ValueError("--retake needs the --cache that holds the sentence")
    source = args.file and os.path.realpath(os.path.expanduser(args.file))
    for path in (args.subtitles, output and output.path):
        if path and os.path.realpath(path) == source:
            raise ValueError(f"{path} is the file to be read, and would be overwritten")


def _options(args: Namespace, lexicon: Lexicon | None) -> Options:
    chosen = {name: getattr(args, name) for name in Options.flags()}
    if args.subtitles or args.cache:
        chosen["split"] = chosen["split"] or "sentences"
    options = Options.parse(chosen)
    return options.model_copy(update={"pronunciations": dict(lexicon.entries)}) if lexicon else options


async def _performance(production: Production, speak: Speak, ahead: int) -> Speech:
    chapters, options = production.manuscript.book.chapters, production.reading.options
    if len(chapters) == 1 and len(production.voices) == 1:
        return await speak(chapters[0].text, options, True)
    seed = random_seed() if options.seed is None else options.seed
    return perform(production.parts, production.narrator(speak, stream=True), seed, ahead)


def _stream(
    reader: AudibleReader, output: Output, args: Namespace, begin: Callable[[Speak, int], Awaitable[Speech]]
) -> None:
    async def write(speak: Speak, ahead: int) -> None:
        speech = await begin(speak, ahead)
        await output.write(speech)
        finish_cues(speech.cues, args.subtitles)

    with reader.open() as (speak, ahead):
        asyncio.run(write(speak, ahead))
