"""`convert`: a recording, said again in another voice."""

from argparse import Namespace

from vllm_omni_chatterbox.cli import report, terminal
from vllm_omni_chatterbox.cli.engine import speaking


def run(args: Namespace) -> int:
    options = {name: getattr(args, name) for name in ("seed", "format", "bitrate", "sample_rate")}
    with speaking(args) as tts:
        result = tts.convert_file(args.source, terminal.output(args.output), args.voice, **options)
    return report.show_result(result, args.output)
