"""`convert`: a recording, said again in another voice."""

import asyncio
import logging
from argparse import Namespace

from vllm_omni_chatterbox.audio.decode import MAX_CLIP_BYTES
from vllm_omni_chatterbox.cli.output import Output
from vllm_omni_chatterbox.cli.readers import remote_for
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.voices.store import read_clip

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    output = Output.check(args)
    Options.parse({"seed": args.seed})

    async def write(speech: Speech) -> None:
        seconds = await output.write(speech)
        logger.info("Wrote %s: %.1f s of speech, seed %d", args.output, seconds, speech.seed)

    if args.server:
        remote, voice = remote_for(args)
        if args.source.is_file() and args.source.stat().st_size > MAX_CLIP_BYTES:
            raise InvalidRequest("source", f"a server takes up to {MAX_CLIP_BYTES // 2**20} MB; leave out --server")
        with blame("source"):
            recording = read_clip(args.source)
        asyncio.run(write(remote.convert(recording, voice, args.seed)))
        return

    from vllm_omni_chatterbox.cli.local import open_model, running  # these load torch
    from vllm_omni_chatterbox.synthesis.conversion import check_source, convert

    check_source(args.source, None)
    model = open_model(args)
    speaker = model.voices.find(model.voices.path_or_name(args.voice))
    with running(args, model) as synthesizer:

        async def convert_here() -> None:
            await write(await convert(synthesizer, args.source, speaker, args.seed))

        asyncio.run(convert_here())
