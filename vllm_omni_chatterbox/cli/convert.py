"""`convert`: a recording, said again in another voice."""

import asyncio
import logging
from argparse import Namespace

from vllm_omni_chatterbox.cli.local import open_model, running
from vllm_omni_chatterbox.cli.output import Output
from vllm_omni_chatterbox.synthesis.conversion import check_source, convert
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    output = Output.check(args.output, args.format)
    check_source(args.source, None)
    model = open_model(args)
    speaker = model.voices.find(model.voices.path_or_name(args.voice))

    async def write(synthesizer: Synthesizer) -> None:
        speech = await convert(synthesizer, args.source, speaker, args.seed)
        seconds = await output.write(speech)
        logger.info("Wrote %s: %.1f s of speech, seed %d", args.output, seconds, speech.seed)

    with running(args, model) as synthesizer:
        asyncio.run(write(synthesizer))
