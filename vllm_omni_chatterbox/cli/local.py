"""The model that the arguments name, for the commands that look into it."""

import logging
from argparse import Namespace

from vllm_omni_chatterbox.checkpoint.locate import DEFAULT_MODEL
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.settings import with_preset

logger = logging.getLogger(__name__)


def open_model(args: Namespace) -> Model:
    """Downloads and checks the files while the terminal can still show a progress bar."""
    with_preset(args.preset, dict(args.set))
    name = args.model or args.variant or DEFAULT_MODEL
    logger.info("Loading the model %s", name)
    model = Model(name, args.variant, args.base, args.voices_dir)
    logger.info("%s", model.checkpoint.summary)
    return model
