"""`voices`: the saved voices, in a folder here or on a server. It needs no model."""

import logging
from argparse import Namespace

from vllm_omni_chatterbox.cli.terminal import show
from vllm_omni_chatterbox.client.connection import Connection, ServerVoices
from vllm_omni_chatterbox.voices.store import SavedVoice, VoiceInfo, VoiceStore

logger = logging.getLogger(__name__)

OPERANDS = {"list": [], "add": ["NAME", "CLIP"], "restore": ["NAME"], "delete": ["NAME"]}


def run(args: Namespace) -> None:
    _check(args)
    store = ServerVoices(Connection(args.server, args.api_key)) if args.server else VoiceStore(args.voices_dir)
    home = store.folder if isinstance(store, VoiceStore) else args.server

    def place(voice: VoiceInfo) -> object:
        return voice.path if isinstance(voice, SavedVoice) else home

    if args.action == "add":
        voice = store.add(args.name, args.clip, language=args.language)
        logger.info("Saved %s in %s", voice.name, place(voice))
        if voice.earlier_versions:
            logger.info("The voice that it replaced is kept, and `voices restore` brings it back")
    elif args.action == "restore":
        logger.info("Restored the version of %s before this one", store.restore(args.name).name)
    elif args.action == "delete":
        store.delete(args.name)
        logger.info("Deleted %s", args.name)
        if (left := store.get(args.name)) and left.dropped:
            logger.warning("Your own clip of that name stays in %s, and is a voice until you move it out", home)
    elif voices := store.list():
        for each in voices:
            show(f"{each.name}\t{each.language or '-'}\t{place(each)}")
    else:
        logger.info("There are no saved voices in %s", home)


def _check(args: Namespace) -> None:
    if sum(given is not None for given in (args.name, args.clip)) != len(OPERANDS[args.action]):
        raise ValueError(f"write it as: voices {' '.join([args.action, *OPERANDS[args.action]])}")
    if args.language and args.action != "add":
        raise ValueError("--language goes with `voices add`")
    if args.server and args.voices_dir:
        raise ValueError("give --server or --voices-dir, not both: a server has its own folder")
