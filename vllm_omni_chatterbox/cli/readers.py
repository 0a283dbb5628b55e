"""Who reads for `say`: an engine of its own, a server, or in a dry run no one."""

import hashlib
import logging
import os
from argparse import Namespace
from collections.abc import AsyncIterable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from vllm_omni_chatterbox.book.cast import name_key
from vllm_omni_chatterbox.checkpoint.digest import checkpoint_digest
from vllm_omni_chatterbox.checkpoint.locate import DEFAULT_MODEL
from vllm_omni_chatterbox.checkpoint.preview import preview
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.settings import audible, with_preset
from vllm_omni_chatterbox.synthesis.connection import KEY_VARIABLE
from vllm_omni_chatterbox.synthesis.remote import Remote
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.voices.reference import decode_reference
from vllm_omni_chatterbox.voices.store import BUILT_IN_NAME, CLIP_SUFFIXES, VoiceStore, read_clip

logger = logging.getLogger(__name__)

REMOTE_PASSAGES_AHEAD = 3
SEGMENTS_IN_A_PASSAGE = 3
MOST_NAMES_IN_A_MESSAGE = 20

Text = str | AsyncIterable[str]
Voice = str | Path | None  # a name, a clip, or None for the command's own voice


class Speak(Protocol):
    async def __call__(self, text: Text, options: Options, stream: bool, voice: Voice = None) -> Speech: ...


class Reader(Protocol):
    """What a dry run needs."""

    @property
    def language(self) -> str:
        """That of the command's voice, as far as it is known without asking a server."""

    @property
    def tags(self) -> Collection[str]: ...

    @property
    def saved_voices(self) -> Collection[str]: ...

    def language_of(self, voice: Voice) -> str: ...


class AudibleReader(Reader, Protocol):
    @property
    def identity(self) -> object:
        """A book resumes only with the reader that began it."""

    def digest(self, voice: Voice) -> object:
        """Of the model and the voice, by their content: a voice that is saved again under its name is another."""

    def open(self) -> AbstractContextManager[tuple[Speak, int]]:
        """Also gives how many passages to keep under way."""


def reader_for(args: Namespace, options: Options) -> AudibleReader:
    return _Remote(args, options) if args.server else _Local(args, options)


def silent_reader(args: Namespace, options: Options) -> Reader:
    return _Remote(args, options) if args.server else _Silent(args, options)


def check_voice(reader: Reader, name: str, voice: str | Path) -> None:
    """`voice` is to speak for `name` in a script."""
    if isinstance(voice, Path):
        with blame(str(voice)):
            decode_reference(read_clip(voice))
    elif voice.casefold() != BUILT_IN_NAME and _among(reader.saved_voices, voice) is None:
        known = ", ".join([BUILT_IN_NAME, *reader.saved_voices][:MOST_NAMES_IN_A_MESSAGE])
        role = "and no --cast gives it one" if voice == name else f"which the cast gives to {name!r}"
        raise InvalidRequest("voice", f"there is no voice named {voice[:100]!r}, {role}; the voices include {known}")


def remote_for(args: Namespace) -> tuple[Remote, str | bytes | None]:
    """The server, and the command's voice as it is sent there."""
    if args.model and args.command != "eval":
        logger.warning("--model has no effect with --server, which speaks with the model that it has loaded")
    is_clip = args.voice and (os.sep in args.voice or os.path.isfile(args.voice))
    voice = Path(args.voice).expanduser().read_bytes() if is_clip else args.voice
    return Remote(args.server, args.api_key or os.environ.get(KEY_VARIABLE)), voice


class _Silent:
    def __init__(self, args: Namespace, options: Options) -> None:
        model = preview(args.model or args.variant or DEFAULT_MODEL, args.variant, args.base)
        saved = VoiceStore(args.voices_dir).list()
        self._voices = {voice.name: None if model.is_english_only else voice.language for voice in saved}
        self._own, self._chosen, self._default = args.voice, options.language, model.default_language or "en"
        self.tags, self.saved_voices, self.language = model.tags, list(self._voices), self.language_of(None)

    def language_of(self, voice: Voice) -> str:
        return self._chosen or self._voices.get(_among(self._voices, voice or self._own) or "") or self._default


class _Local:
    def __init__(self, args: Namespace, options: Options) -> None:
        from vllm_omni_chatterbox.cli.local import open_model  # loads torch

        self._args, self._options = args, options
        self._model = model = open_model(args, demo_if_unavailable=True)
        self._own = model.voices.path_or_name(args.voice)
        self._speaker = model.voices.find(self._own)
        self.language, self.tags = self.language_of(None), model.tokenizer.tags
        self.identity = (str(model.folder), self._speaker.voice.talker_digest, args.preset, args.set)

    @property
    def saved_voices(self) -> list[str]:
        return [voice.name for voice in self._model.voices.store.list()]

    def language_of(self, voice: Voice) -> str:
        speaker = self._speaker if voice is None else self._model.voices.find(voice)
        language = self._model.language(speaker, self._options)
        self._model.text_ids("a", language)  # a missing extra shows before the engine starts
        return language

    def digest(self, voice: Voice) -> object:
        source = self._own if voice is None else voice
        saved = self._model.voices.store.get(source) if isinstance(source, str) else None
        clip = read_clip(source) if isinstance(source, Path) else saved.read_audio() if saved else b""
        settings = with_preset(self._args.preset, dict(self._args.set))
        return self._model_digest, audible(settings), _sha256(clip)

    @contextmanager
    def open(self) -> Iterator[tuple[Speak, int]]:
        from vllm_omni_chatterbox.cli.local import recognizer_of, running

        with running(self._args, self._model, recognizer_of(self._args)) as synthesizer:

            async def speak(text: Text, options: Options, stream: bool, voice: Voice = None) -> Speech:
                speaker = self._speaker if voice is None else await self._model.voices.find_async(voice)
                return await synthesizer.speak(text, speaker, options, stream=stream)

            yield speak, synthesizer.engine.slots // SEGMENTS_IN_A_PASSAGE + 1

    @cached_property
    def _model_digest(self) -> str:
        return checkpoint_digest(self._model.checkpoint)


class _Remote:
    def __init__(self, args: Namespace, options: Options) -> None:
        self._remote, self._own = remote_for(args)
        self._chosen, self.language = options.language, options.language or "en"
        self.identity = _sha256(self._own) if isinstance(self._own, bytes) else self._own

    @property
    def tags(self) -> list[str]:
        return self._model["tags"]

    @cached_property
    def saved_voices(self) -> dict[str, str | None]:
        """Each with its language."""
        return {each["name"]: each["language"] for each in self._remote.voices() if each["name"] != BUILT_IN_NAME}

    def language_of(self, voice: Voice) -> str:
        own = self.saved_voices.get(_among(self.saved_voices, voice or self._own) or "")
        known = list(self._model["languages"])
        return self._chosen or (known[0] if len(known) == 1 else own or self._model.get("default_language") or "en")

    def digest(self, voice: Voice) -> object:
        sent = self._as_sent(voice)
        name = _among(self.saved_voices, sent)
        clip = self._remote.voice_clip(name) if name else sent if isinstance(sent, bytes) else b""
        return self._model["id"], self._fingerprint, _sha256(clip)

    def open(self) -> AbstractContextManager[tuple[Speak, int]]:
        async def speak(text: Text, options: Options, stream: bool, voice: Voice = None) -> Speech:
            return self._remote.speak(text, self._as_sent(voice), options, stream=stream)

        return nullcontext((speak, REMOTE_PASSAGES_AHEAD))

    @cached_property
    def _model(self) -> dict[str, Any]:
        return self._remote.model()

    @cached_property
    def _fingerprint(self) -> str | None:
        return self._remote.model(fingerprint=True).get("fingerprint")

    def _as_sent(self, voice: Voice) -> str | bytes | None:
        return read_clip(voice) if isinstance(voice, Path) else voice or self._own


def _among(names: Collection[str], voice: object) -> str | None:
    """The saved voice that `voice` names, as a store finds it: in any letter case, with or without a clip's suffix."""
    if not isinstance(voice, str):
        return None
    stem, suffix = os.path.splitext(voice)
    wanted = {name_key(voice), name_key(stem if suffix.lower() in CLIP_SUFFIXES else voice)}
    return next((name for name in names if name_key(name) in wanted), None)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
