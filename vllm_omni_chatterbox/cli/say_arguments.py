"""The arguments of `say` and `convert`."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from vllm_omni_chatterbox.audio.formats import FILE_FORMATS, SampleRate
from vllm_omni_chatterbox.cli.arguments import VOICE_HELP, add_model, add_options, add_recognizer, add_server

MAX_SPEED = 1.5


def add_say_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", help="with neither this nor --file, standard input is read")
    parser.add_argument("-f", "--file", help="an EPUB, or a text, Markdown, HTML or subtitle file of any length")
    _add_output(parser, "speech.wav", "a file, FOLDER/ for a file a chapter, or - to stream to a pipe")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--subtitles", type=_path, metavar="FILE", help="also write subtitles, as .srt or .vtt")
    parser.add_argument("--lexicon", type=_path, metavar="FILE", help="pronunciations, as JSON or two columns")
    parser.add_argument("--dry-run", action="store_true", help="print what the model would be given, and the chapters")
    add_server(parser)

    book = parser.add_argument_group("books")
    book.add_argument("--chapters", type=_ranges, metavar="LIST", help="only these, such as 3-5 or 1,4,7-")
    book.add_argument("--cast", type=_path, metavar="FILE", help="a voice for each name, as JSON or two columns")
    book.add_argument("--cache", type=_path, metavar="DIR", help="keep each sentence, and make only those that change")
    book.add_argument(
        "--retake", action="append", default=[], metavar="WORDS", help="make the cached sentence with these words again"
    )
    book.add_argument(
        "--loudness",
        type=_number(-40, -10, "lufs"),
        metavar="LUFS",
        help="of every voice, such as -18 (from -40 to -10)",
    )
    for name in ("title", "author"):
        book.add_argument(f"--{name}", help="for the file's tags (default: the book's)")
    book.add_argument("--cover", type=_path, metavar="PICTURE", help="(default: the book's)")

    dubbing = parser.add_argument_group("dubbing")
    dubbing.add_argument("--timed", action="store_true", help="say each cue of a subtitle file at its time")
    dubbing.add_argument(
        "--max-speed",
        type=_number(1, 2, "x"),
        default=MAX_SPEED,
        metavar="FACTOR",
        help="the most that a long cue is sped up (from 1 to 2; default: %(default)s)",
    )
    add_options(parser)
    add_model(parser)
    add_recognizer(parser)


def add_convert_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a recording of speech")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--seed", type=int, help="makes the audio repeatable (default: random)")
    _add_output(parser, "converted.wav", "a file, or - to stream to a pipe")
    add_server(parser)
    add_model(parser)


def _add_output(parser: ArgumentParser, default: str, places: str) -> None:
    parser.add_argument("-o", "--output", default=default, help=f"{places} (default: %(default)s)")
    parser.add_argument(
        "--format", choices=FILE_FORMATS, help="(default: by the file's suffix; wav for a pipe, mp3 in a folder)"
    )
    parser.add_argument("--bitrate", type=_bit_rate, metavar="RATE", help="such as 64k (default: by the format)")
    parser.add_argument("--sample-rate", type=_sample_rate, metavar="HZ", help="such as 44100 (default: 24000)")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _number(least: float, most: float, unit: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not least <= (number := _float(text.lower().removesuffix(unit))) <= most:
            raise ArgumentTypeError(f"{text!r} is not a number from {least} to {most}")
        return number

    return parse


def _bit_rate(text: str) -> int:
    """64, 64k, 64kbps and 64000 are the same."""
    if not 0 < (number := _float(re.sub(r"k(?:b(?:ps|it|it/s|/s)?)?$", "", text.lower()))) < math.inf:
        raise ArgumentTypeError(f"{text!r} is not a bit rate, such as 64k")
    return round(number if number >= 1000 else 1000 * number)


def _sample_rate(text: str) -> int:
    number = _float(re.sub(r"k?(?:hz)?$", "", text.lower()))
    for rate in get_args(SampleRate):
        if math.isclose(number, rate) or math.isclose(1000 * number, rate):
            return rate
    raise ArgumentTypeError(f"{text!r} is not one of {', '.join(map(str, get_args(SampleRate)))}")


def _float(text: str) -> float:
    try:
        return float(text.replace("−", "-"))
    except ValueError:
        return math.nan


def _ranges(text: str) -> list[tuple[int, int | None]]:
    """Each with its first and last number. None is the book's end."""
    ranges = []
    for piece in filter(str.strip, text.split(",")) if text.strip(", ") else [text]:
        if not (match := re.fullmatch(r"\s*(\d{1,9})\s*([-–]\s*(\d{1,9})?)?\s*", piece)):
            raise ArgumentTypeError(f"{text!r} is not a list of chapters, such as 3-5 or 1,4,7-")
        first, last = int(match[1]), int(match[3]) if match[3] else None if match[2] else int(match[1])
        if not 1 <= first <= (first if last is None else last):
            raise ArgumentTypeError(f"{piece.strip()!r} holds no chapter; they count upwards from 1")
        ranges.append((first, last))
    return ranges
