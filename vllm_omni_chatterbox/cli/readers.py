"""Who reads for `say`: an engine of its own, or a server."""

import hashlib
import logging
import os
from argparse import Namespace
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.synthesis.result import Speech

logger = logging.getLogger(__name__)

KEY_VARIABLE = "CHATTERBOX_API_KEY"
REMOTE_PASSAGES_AHEAD = 3
SEGMENTS_IN_A_PASSAGE = 3

Text = str | AsyncIterable[str]


class Speak(Protocol):
    """`clip` takes the place of the command's voice."""

    async def __call__(self, text: Text, options: Options, stream: bool, clip: Path | None = None) -> Speech: ...


@dataclass(frozen=True)
class Reader:
    identity: object  # a book resumes only with the reader that began it
    language: str
    open: Callable[[], AbstractContextManager[tuple[Speak, int]]]  # also how many passages to keep under way


def reader_for(args: Namespace, options: Options) -> Reader:
    return _remote(args, options) if args.server else _local(args, options)


def _local(args: Namespace, options: Options) -> Reader:
    from vllm_omni_chatterbox.cli.local import open_model, recognizer_of, running

    model = open_model(args, demo_if_unavailable=True)
    speaker = model.voices.find(model.voices.path_or_name(args.voice))
    language = model.language(speaker, options)
    model.text_ids("a", language)  # a missing extra shows before the engine starts

    @contextmanager
    def open() -> Iterator[tuple[Speak, int]]:
        with running(args, model, recognizer_of(args)) as synthesizer:

            async def speak(text: Text, options: Options, stream: bool, clip: Path | None = None) -> Speech:
                chosen = await model.voices.find_async(clip) if clip else speaker
                return await synthesizer.speak(text, chosen, options, stream=stream)

            yield speak, synthesizer.engine.slots // SEGMENTS_IN_A_PASSAGE + 1

    return Reader((str(model.folder), speaker.voice.talker_digest, args.preset, args.set), language, open)


def _remote(args: Namespace, options: Options) -> Reader:
    from vllm_omni_chatterbox.synthesis.remote import Remote

    if args.model and args.command == "say":
        logger.warning("--model has no effect with --server, which speaks with the model that it has loaded")
    remote = Remote(args.server, args.api_key or os.environ.get(KEY_VARIABLE))
    is_clip = args.voice and (os.sep in args.voice or os.path.isfile(args.voice))
    voice = Path(args.voice).expanduser().read_bytes() if is_clip else args.voice

    async def speak(text: Text, options: Options, stream: bool, clip: Path | None = None) -> Speech:
        return remote.speak(text, clip.read_bytes() if clip else voice, options, stream=stream)

    identity = hashlib.sha256(voice).hexdigest() if is_clip else voice
    return Reader(identity, options.language or "en", lambda: nullcontext((speak, REMOTE_PASSAGES_AHEAD)))
