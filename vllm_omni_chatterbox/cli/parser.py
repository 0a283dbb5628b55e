"""The command line, and the arguments of its smaller commands."""

import re
from argparse import ArgumentParser, Namespace
from importlib.metadata import version
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.cli.arguments import (
    MODES,
    RECOGNIZER_HELP,
    VOICE_FLAGS,
    VOICE_HELP,
    add_model,
    add_options,
    add_recognizer,
    add_server,
    add_voices_dir,
    natural,
    positive,
)
from vllm_omni_chatterbox.cli.config_file import config_words
from vllm_omni_chatterbox.cli.say_arguments import add_convert_arguments, add_say_arguments
from vllm_omni_chatterbox.cli.serve_arguments import add_serve_arguments
from vllm_omni_chatterbox.engines.omni.flags import flag_names
from vllm_omni_chatterbox.settings import PRESETS

DISTRIBUTION = "vllm-omni-chatterbox"


def parse_arguments(words: list[str]) -> Namespace:
    """Exits with a message if they are wrong. `serve` keeps the flags that are not its own as `engine_flags`."""
    parser = build_parser()
    if words[:1] == ["serve"]:  # vLLM takes its flags with underscores too
        words = [re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word) for word in words]
    args, others = parser.parse_known_args(words)
    if args.command != "serve":
        return parser.parse_args(words)
    if args.config:
        try:
            from_file = config_words(args.config, overridden=flag_names(words))
        except ValueError as error:
            parser.exit(2, f"error: {error}\n")
        args, others = parser.parse_known_args([words[0], *from_file, *words[1:]])
    args.engine_flags = others
    return args


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="chatterbox-omni", description="Chatterbox text-to-speech on vLLM-Omni.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version(DISTRIBUTION)}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_arguments) in _COMMANDS.items():
        add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def _voices(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=["list", "add", "set", "restore", "delete"],
        default="list",
        help="(default: %(default)s)",
    )
    parser.add_argument("name", nargs="?", help="for all but list")
    parser.add_argument("clip", nargs="?", type=Path, help="for add; restore brings back a voice that it replaced")
    parser.add_argument("--language", help="what the voice speaks when a request does not say")
    add_options(parser, "the voice's own defaults, for add and set", VOICE_FLAGS)
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="the voice's own pronunciations")
    parser.add_argument("--unset", nargs="+", default=[], metavar="OPTION", help="remove these defaults")
    add_voices_dir(parser)
    add_server(parser)


def _make_checkpoint(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--variant", choices=VARIANTS, default="original", help="(default: %(default)s)")
    parser.add_argument("--size", choices=["tiny", "full"], default="tiny", help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")


def _eval(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sentences", type=Path, metavar="FILE", help="one a line, or a Seed-TTS list (default: 30 of ours)"
    )
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N (default: all)")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="to compare (default: both)")
    parser.add_argument(
        "--presets", nargs="+", choices=PRESETS, help="to compare, with an engine for each (default: that of --preset)"
    )
    parser.add_argument("--seeds", nargs="+", type=natural, help="to show how much chance alone matters (default: 0)")
    parser.add_argument("--concurrency", type=positive, default=4, help="requests at once (default: %(default)s)")
    parser.add_argument("--judge", help="the recogniser that scores (default: that of --recognizer)")
    parser.add_argument("--json", type=Path, default="eval.json", metavar="FILE", help="(default: %(default)s)")
    parser.add_argument("--html", type=Path, default="eval.html", metavar="FILE", help="(default: %(default)s)")
    add_server(parser)
    add_options(parser)
    add_model(parser)
    add_recognizer(parser)


def _doctor(parser: ArgumentParser) -> None:
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--recognizer", help=RECOGNIZER_HELP)
    add_model(parser)


_COMMANDS = {
    "say": ("Speak text or a book into a file.", add_say_arguments),
    "serve": ("Run the OpenAI-compatible server.", add_serve_arguments),
    "convert": ("Say a recording again in another voice.", add_convert_arguments),
    "voices": ("List, add, restore and delete saved voices, and set their defaults.", _voices),
    "eval": ("Speak sentences, transcribe them, and report error rates.", _eval),
    "doctor": ("Check the installation, from a model's files to its speech.", _doctor),
    "make-checkpoint": ("Write random weights in the published layout, for tests and benchmarks.", _make_checkpoint),
}
