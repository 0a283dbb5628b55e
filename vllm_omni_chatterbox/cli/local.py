"""Finds the model that the arguments name, and runs its engine for the length of a command."""

import logging
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from vllm_omni_chatterbox.api.startup import Setup
from vllm_omni_chatterbox.checkpoint.locate import DEFAULT_MODEL, locate
from vllm_omni_chatterbox.cli.arguments import DEFAULT_RECOGNIZER
from vllm_omni_chatterbox.cli.terminal import EngineLog
from vllm_omni_chatterbox.errors import HubUnavailableError, SynthesisError
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.settings import with_preset
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer

logger = logging.getLogger(__name__)


def open_model(args: Namespace, *, demo_if_unavailable: bool = False) -> LoadedModel:
    """Downloads and checks the files while the terminal can still show a progress bar."""
    with_preset("exact", dict(args.set))
    name = args.model or args.variant or DEFAULT_MODEL
    logger.info("Loading the model %s", name)
    try:
        locate(name, args.variant, args.base)
    except HubUnavailableError as error:
        if not demo_if_unavailable or args.model or args.variant:
            raise
        logger.warning("%s", error)
        logger.warning("Using the demo model instead: one small English voice, which does not sound like Chatterbox.")
        name = "demo"
    model = LoadedModel(name, args.variant, args.base, args.voices_dir)
    logger.info("%s", model.checkpoint.summary)
    return model


def recognizer_of(args: Namespace) -> str | None:
    return args.recognizer or (DEFAULT_RECOGNIZER if args.verify else None)


@contextmanager
def running(args: Namespace, model: LoadedModel, recognizer: str | None = None) -> Iterator[Synthesizer]:
    setup = Setup(
        model.folder,
        preset=args.preset,
        settings=dict(args.set),
        stage_config=args.stage_config,
        recognizer=recognizer,
        verify_tries=getattr(args, "verify_tries", 1),
        verbose=args.verbose,
    )
    logger.info("Starting the talker and code2wav")
    log, started, keep_log = EngineLog(args.verbose), time.monotonic(), False
    try:
        synthesizer, stop = setup.start(model, many_voices=False)
        try:
            logger.info("Started in %.0f s", time.monotonic() - started)
            yield synthesizer
        finally:
            stop()
    except (RuntimeError, TimeoutError, ImportError) as error:
        keep_log = True
        raise SynthesisError(f"{error}{log.explain()}") from error
    finally:
        log.close(keep=keep_log)
