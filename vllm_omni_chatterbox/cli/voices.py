"""`voices`: the saved voices. It needs no model, and a running server sees its changes at once."""

import logging
import shlex
from argparse import Namespace

from vllm_omni_chatterbox.cli.terminal import show
from vllm_omni_chatterbox.voices.store import VoiceStore

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    store = VoiceStore(args.voices_dir)
    if args.action == "add":
        if args.name is None or args.clip is None:
            raise ValueError("give a name and a clip: voices add NAME CLIP")
        voice = store.add(args.name, args.clip, language=args.language)
        logger.info("Saved %s as %s", voice.name, voice.path)
        if voice.earlier_versions:
            logger.info("`voices restore %s` brings back the voice before it", shlex.quote(voice.name))
    elif args.action == "restore":
        logger.info("Restored %s", store.restore(args.name or "").name)
    elif args.action == "delete":
        if args.name is None or args.clip is not None:
            raise ValueError("give one name: voices delete NAME")
        store.delete(args.name)
        logger.info("Deleted %s", args.name)
    elif voices := store.list():
        for voice in voices:
            show(f"{voice.name}\t{voice.language or '-'}\t{voice.path}")
    else:
        logger.info("There are no saved voices in %s", store.folder)
