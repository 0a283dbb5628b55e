"""The arguments of `say` and `convert`."""

from argparse import ArgumentParser
from pathlib import Path

from vllm_omni_chatterbox.cli.arguments import (
    VOICE_HELP,
    add_model,
    add_options,
    add_output,
    add_recognizer,
    add_server,
)


def add_say_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", help="with neither this nor --file, standard input is read")
    parser.add_argument("-f", "--file", help="a text or Markdown file of any length")
    add_output(parser, "speech.wav")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--subtitles", type=Path, metavar="FILE", help="also write sentence timings, as .srt or .vtt")
    add_server(parser)
    add_options(parser)
    add_model(parser)
    add_recognizer(parser)


def add_convert_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a recording of speech")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--seed", type=int, help="makes the audio repeatable (default: random)")
    add_output(parser, "converted.wav")
    add_model(parser)
