"""Every command's arguments."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from vllm_omni_chatterbox.audio.formats import FORMATS
from vllm_omni_chatterbox.checkpoint.locate import MODEL_NAMES
from vllm_omni_chatterbox.checkpoint.variants import VARIANTS
from vllm_omni_chatterbox.request.options import MODEL_CONTROLS, Options
from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.settings import PRESETS, Settings

DISTRIBUTION = "vllm-omni-chatterbox"
DEFAULT_RECOGNIZER = "openai/whisper-base"
RECOGNIZER_HELP = f"a Whisper model, or a transcription server's URL (default: {DEFAULT_RECOGNIZER})"
MODES = ("whole", "streamed")
VOICE_HELP = "a saved voice's name, or a clip of the voice (default: the built-in voice)"
SETTING_HELP = "one setting; they are, with their defaults: " + ", ".join(
    f"{name}={str(field.default).lower()}" for name, field in Settings.model_fields.items()
)
_BOUNDS = {"ge": "from", "gt": "over", "le": "to"}
_UNSET_OPTIONS = {"seed": "random", "language": "the voice's, or the model's", "max_new_tokens": "by the text's length"}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="chatterbox-omni", description="Chatterbox text-to-speech on vLLM-Omni.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version(DISTRIBUTION)}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_arguments) in _COMMANDS.items():
        add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def _say(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", help="with neither this nor --file, standard input is read")
    parser.add_argument("-f", "--file", help="a text or Markdown file of any length")
    _output(parser, "speech.wav")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--subtitles", type=Path, metavar="FILE", help="also write sentence timings, as .srt or .vtt")
    _server(parser)
    _options(parser)
    _model(parser)
    _recognizer(parser)


def _serve(parser: ArgumentParser) -> None:
    parser.epilog = "Any other argument goes to `vllm serve --omni`."
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
    parser.add_argument("--api-key", nargs="+", action="extend", help="require one (default: $CHATTERBOX_API_KEY)")
    parser.add_argument("--open-listings", action="store_true", help="list voices and models without the key")
    parser.add_argument("--cors-origin", action="append", metavar="ORIGIN", help="let pages from there call the server")
    parser.add_argument(
        "--max-requests",
        type=_positive,
        default=ServerConfig.max_requests,
        help="more at once get a 429 (default: %(default)s)",
    )
    parser.add_argument(
        "--drain-seconds",
        type=float,
        default=ServerConfig.drain_seconds,
        help="patience on SIGTERM (default: %(default)s)",
    )
    parser.add_argument("--verify", action="store_true", help="load a recogniser, so that requests can ask to verify")
    _model(parser)
    _recognizer(parser)


def _convert(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a recording of speech")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--seed", type=int, help="makes the audio repeatable (default: random)")
    _output(parser, "converted.wav")
    _model(parser)


def _voices(parser: ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=["list", "add", "delete"], default="list", help="(default: %(default)s)"
    )
    parser.add_argument("name", nargs="?", help="for add and delete")
    parser.add_argument("clip", nargs="?", type=Path, help="for add, which replaces a voice of the same name")
    parser.add_argument("--language", help="what the voice speaks when a request does not say")
    _voices_dir(parser)


def _make_checkpoint(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--variant", choices=VARIANTS, default="original", help="(default: %(default)s)")
    parser.add_argument("--size", choices=["tiny", "full"], default="tiny", help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")


def _eval(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--sentences", type=Path, metavar="FILE", help="one a line, or a Seed-TTS list (default: 30 of ours)"
    )
    parser.add_argument("--limit", type=_positive, metavar="N", help="only the first N (default: all)")
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="to compare (default: both)")
    parser.add_argument(
        "--presets", nargs="+", choices=PRESETS, help="to compare, with an engine for each (default: that of --preset)"
    )
    parser.add_argument("--seeds", nargs="+", type=_natural, help="to show how much chance alone matters (default: 0)")
    parser.add_argument("--concurrency", type=_positive, default=4, help="requests at once (default: %(default)s)")
    parser.add_argument("--judge", help="the recogniser that scores (default: that of --recognizer)")
    parser.add_argument("--json", type=Path, default="eval.json", metavar="FILE", help="(default: %(default)s)")
    parser.add_argument("--html", type=Path, default="eval.html", metavar="FILE", help="(default: %(default)s)")
    _server(parser)
    _options(parser)
    _model(parser)
    _recognizer(parser)


def _doctor(parser: ArgumentParser) -> None:
    parser.add_argument("--voice", help=VOICE_HELP)
    parser.add_argument("--recognizer", help=RECOGNIZER_HELP)
    _model(parser)


def _server(parser: ArgumentParser) -> None:
    parser.add_argument("--server", metavar="URL", help="use a running server, and start no engine")
    parser.add_argument("--api-key", help="the server's key (default: $CHATTERBOX_API_KEY)")


def _output(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "-o", "--output", default=default, help="a file, or - to stream to a pipe (default: %(default)s)"
    )
    parser.add_argument("--format", choices=FORMATS, help="(default: by the file's suffix, and wav for a pipe)")


def _options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("speech options")
    for name, field in Options.model_fields.items():
        kind: dict[str, Any] = {"metavar": "VALUE"}
        if field.annotation is bool:
            kind = {"action": BooleanOptionalAction}
        elif get_origin(field.annotation) is Literal:
            kind = {"metavar": "{" + ",".join(get_args(field.annotation)) + "}"}
        group.add_argument(f"--{name.replace('_', '-')}", help=_option_help(name, field), **kind)


def _option_help(name: str, field: FieldInfo) -> str:
    bounds = [
        f"{word} {getattr(rule, key)}" for rule in field.metadata for key, word in _BOUNDS.items() if hasattr(rule, key)
    ]
    default = _UNSET_OPTIONS.get(name) or {"True": "on", "False": "off"}.get(str(field.default), field.default)
    if name in MODEL_CONTROLS:
        original, turbo = (VARIANTS[model].controls.get(name, "none") for model in ("original", "turbo"))
        default = original if original == turbo else f"{original} for original, {turbo} for turbo"
    return f"{field.description} ({'; '.join(filter(None, [' '.join(bounds), f'default: {default}']))})"


def _model(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model", help=f"{', '.join(MODEL_NAMES)}, a hub id, a folder or a talker's file (default: original)"
    )
    group.add_argument(
        "--variant",
        choices=VARIANTS,
        help="which talker of a folder, or what a fine-tune was made from (default: recognised)",
    )
    group.add_argument(
        "--base",
        metavar="MODEL",
        help="where the files that a fine-tune lacks come from (default: the published model)",
    )
    group.add_argument(
        "--preset", choices=PRESETS, default="exact", help="fast trades exactness for speed (default: %(default)s)"
    )
    group.add_argument("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=SETTING_HELP)
    group.add_argument(
        "--stage-config",
        "--deploy-config",
        metavar="NAME",
        help="cpu, one_gpu, two_gpus, four_gpus, two_machines or a YAML file (default: cpu or one_gpu, as installed)",
    )
    _voices_dir(group)
    group.add_argument("-v", "--verbose", action="store_true", help="show the engine's logs")


def _voices_dir(parser: Any) -> None:
    parser.add_argument(
        "--voices-dir",
        type=Path,
        metavar="DIR",
        help="saved voices, and clips that serve as voices (default: $CHATTERBOX_VOICES_DIR, or the user's data folder)",
    )


def _recognizer(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("recogniser")
    group.add_argument("--recognizer", help=RECOGNIZER_HELP)
    group.add_argument(
        "--verify-tries", type=_positive, default=3, metavar="N", help="for each segment (default: %(default)s)"
    )


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name.replace("-", "_"), value


def _positive(text: str) -> int:
    if (number := _natural(text)) == 0:
        raise ArgumentTypeError("it must be 1 or more")
    return number


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


_COMMANDS = {
    "say": ("Speak text or a book into a file.", _say),
    "serve": ("Run the OpenAI-compatible server.", _serve),
    "convert": ("Say a recording again in another voice.", _convert),
    "voices": ("List, add and delete saved voices.", _voices),
    "eval": ("Speak sentences, transcribe them, and report error rates.", _eval),
    "doctor": ("Check the installation, from a model's files to its speech.", _doctor),
    "make-checkpoint": ("Write random weights in the published layout, for tests and benchmarks.", _make_checkpoint),
}
