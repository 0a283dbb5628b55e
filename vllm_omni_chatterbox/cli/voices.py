"""`voices`: the saved voices, in a folder here or on a server. It needs no model."""

import logging
from argparse import Namespace
from typing import Any

from vllm_omni_chatterbox.cli.arguments import VOICE_FLAGS
from vllm_omni_chatterbox.cli.terminal import show
from vllm_omni_chatterbox.client.connection import Connection, ServerVoices
from vllm_omni_chatterbox.documents.tables import read_lexicon
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.voices.store import SavedVoice, VoiceInfo, VoiceStore

logger = logging.getLogger(__name__)

OPERANDS = {"list": [], "add": ["NAME", "CLIP"], "set": ["NAME"], "restore": ["NAME"], "delete": ["NAME"]}


def run(args: Namespace) -> None:
    _check(args, defaults := _defaults(args))
    store = ServerVoices(Connection(args.server, args.api_key)) if args.server else VoiceStore(args.voices_dir)
    home = store.folder if isinstance(store, VoiceStore) else args.server

    def place(voice: VoiceInfo) -> object:
        return voice.path if isinstance(voice, SavedVoice) else home

    if args.action == "add":
        voice = store.add(args.name, args.clip, language=args.language, **defaults)
        logger.info("Saved %s in %s", voice.name, place(voice))
        if voice.earlier_versions:
            logger.info("The voice that it replaced is kept, and `voices restore` brings it back")
    elif args.action == "set":
        voice = store.set_defaults(args.name, **defaults)
        logger.info("The defaults of %s are now: %s", voice.name, _shown(voice) or "none")
    elif args.action == "restore":
        logger.info("Restored the version of %s before this one", store.restore(args.name).name)
    elif args.action == "delete":
        store.delete(args.name)
        logger.info("Deleted %s", args.name)
        if (left := store.get(args.name)) and left.dropped:
            logger.warning("Your own clip of that name stays in %s, and is a voice until you move it out", home)
    elif voices := store.list():
        for each in voices:
            show(f"{each.name}\t{each.language or '-'}\t{place(each)}\t{_shown(each)}".removesuffix("\t"))
    else:
        logger.info("There are no saved voices in %s", home)


def _defaults(args: Namespace) -> dict[str, Any]:
    given = {name: value for name in VOICE_FLAGS if (value := getattr(args, name)) is not None}
    if args.lexicon:
        with blame(str(args.lexicon)):
            given["pronunciations"] = dict(read_lexicon(args.lexicon).entries)
    unset = (name.replace("-", "_").replace("lexicon", "pronunciations") for name in args.unset)
    return dict.fromkeys(unset) | given


def _shown(voice: VoiceInfo) -> str:
    shown = {name: len(value) if isinstance(value, dict) else value for name, value in voice.defaults.items()}
    return " ".join(f"{name}={str(value).lower()}" for name, value in shown.items())


def _check(args: Namespace, defaults: dict[str, Any]) -> None:
    if sum(given is not None for given in (args.name, args.clip)) != len(OPERANDS[args.action]):
        raise ValueError(f"write it as: voices {' '.join([args.action, *OPERANDS[args.action]])}")
    if args.language and args.action != "add":
        raise ValueError("--language goes with `voices add`")
    if defaults and args.action not in ("add", "set"):
        raise ValueError("a voice's defaults go with `voices add` or `voices set`")
    if args.action == "set" and not defaults:
        raise ValueError("give a default to set, such as --speed 1.1, or --unset speed")
    if args.server and args.voices_dir:
        raise ValueError("give --server or --voices-dir, not both: a server has its own folder")
