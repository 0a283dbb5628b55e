"""`say`: text or a book to a file, or to a pipe as it is made."""

import asyncio
import hashlib
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterable, Iterator
from pathlib import Path

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.cli.output import Output, check_writable
from vllm_omni_chatterbox.cli.readers import Reader, Speak, reader_for
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.request.seeds import random_seed
from vllm_omni_chatterbox.synthesis.book import narrate
from vllm_omni_chatterbox.synthesis.draft import Draft
from vllm_omni_chatterbox.synthesis.live import off_loop
from vllm_omni_chatterbox.synthesis.result import Audio, Cue
from vllm_omni_chatterbox.text.files import decode_text, decode_text_stream
from vllm_omni_chatterbox.text.passages import passages
from vllm_omni_chatterbox.text.script import write_script
from vllm_omni_chatterbox.text.subtitles import SUFFIXES, clock, subtitles

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    output = Output.check(args.output, args.format)
    chosen = {name: getattr(args, name) for name in Options.flags()}
    if args.subtitles:
        if args.subtitles.suffix.lower() not in SUFFIXES:
            raise ValueError(f"--subtitles takes a file that ends in {' or '.join(SUFFIXES)}")
        check_writable(args.subtitles)
        chosen["split"] = chosen["split"] or "sentences"
    options, text = Options.parse(chosen), _read(args, live=output.is_stream)
    reader = reader_for(args, options)
    if isinstance(text, str) and not output.is_stream:
        _record(text, reader, options, output, args.subtitles)
        return

    async def stream(speak: Speak) -> None:
        speech = await speak(text, options, True)
        await output.write(speech)
        _finish_cues(speech.cues, args.subtitles)

    with reader.open() as (speak, _):
        asyncio.run(stream(speak))


def _read(args: Namespace, *, live: bool) -> str | AsyncIterable[str]:
    if args.text is not None and args.file is not None:
        raise ValueError("give the text or --file, not both")
    if args.text not in (None, "-"):
        text = args.text
    elif args.file not in (None, "-"):
        with blame(args.file):
            text = decode_text(Path(args.file).expanduser().read_bytes())
    elif sys.stdin.isatty() and "-" not in (args.text, args.file):
        raise ValueError("give the text to speak, or --file, or pipe text in")
    elif live:
        return off_loop(decode_text_stream(iter(lambda: os.read(0, io.DEFAULT_BUFFER_SIZE), b"")))
    else:
        with blame("standard input"):
            text = decode_text(sys.stdin.buffer.read())
    if not text.strip():
        raise InvalidRequest("input", "there is no text to speak")
    return text


def _record(text: str, reader: Reader, options: Options, output: Output, subtitle_file: Path | None) -> None:
    assert output.path is not None
    whole = options.split == "none"
    parts = [text] if whole else list(passages(text, reader.language, normalize=options.normalize)) or ["."]
    with blame("input"):
        for part in parts:  # a bad pause tag on the last page should stop the run before it starts
            write_script(part, reader.language, normalize=False, splitting="none")
    fingerprint = hashlib.sha256(
        repr((parts, reader.identity, options.model_dump(include=set(Options.flags())))).encode()
    ).hexdigest()
    folder = output.path.with_name(output.path.name + ".partial")
    draft, done = Draft(folder, fingerprint, random_seed() if options.seed is None else options.seed), False
    try:
        if draft.passages:
            logger.info("Resuming after %d of %d passages", draft.passages, len(parts))
        if draft.passages < len(parts):
            with reader.open() as (speak, ahead):
                asyncio.run(_narrate(parts, speak, options, draft, ahead))
        with output.encoder() as encoder:
            for block in draft.blocks():
                encoder.write(block)
        _finish_cues(list(draft.cues()), subtitle_file)
        done = True
        logger.info("Wrote %s: %.1f s of speech, seed %d", output.path, draft.seconds, draft.seed)
    finally:
        draft.close(keep=not done and draft.passages > 0)
        if not done and draft.passages:
            logger.info(
                "%d of %d passages are kept in %s; the same command resumes", draft.passages, len(parts), folder
            )


async def _narrate(parts: list[str], speak: Speak, options: Options, draft: Draft, ahead: int) -> None:
    async def narrator(passage: str, seed: int) -> Audio:
        return await (await speak(passage, options.model_copy(update={"seed": seed}), False)).whole()

    with terminal.progress() as bar:
        task = bar.add_task("Speaking", total=sum(map(len, parts)), completed=sum(map(len, parts[: draft.passages])))

        def advance(passage: str, audio: Audio) -> None:
            bar.advance(task, len(passage))
            if bar.disable and len(parts) > 1:
                logger.info("Spoke passage %d of %d", draft.passages, len(parts))

        await narrate(parts, narrator, draft, ahead, advance)


def _finish_cues(cues: list[Cue], subtitle_file: Path | None) -> None:
    if doubtful := [f"\n  {clock(cue.start)}  {cue.text}" for cue in cues if cue.verified is False]:
        logger.warning("Listen to these places, where no try matched the text:%s", "".join(doubtful))
    if subtitle_file:
        with replacing(subtitle_file) as file:
            blocks: Iterator[str] = subtitles(((cue.text, cue.start, cue.end) for cue in cues), subtitle_file.suffix)
            file.writelines(block.encode() for block in blocks)
