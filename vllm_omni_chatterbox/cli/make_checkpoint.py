"""`make-checkpoint`: seeded weights in the published layout."""

import logging
from argparse import Namespace

from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.testing.seeded import make_checkpoint

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    make_checkpoint(args.folder, VARIANTS[args.variant], tiny=args.size == "tiny", seed=args.seed)
    logger.info(
        "Wrote a %s %s checkpoint to %s. Its weights are random, so it speaks noise.",
        args.size,
        args.variant,
        args.folder,
    )
