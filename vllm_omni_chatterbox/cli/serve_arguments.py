"""The arguments of `serve`."""

from argparse import ArgumentParser
from pathlib import Path

from vllm_omni_chatterbox.cli.arguments import add_model, add_recognizer, natural, positive
from vllm_omni_chatterbox.server.config import ServerConfig


def add_serve_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Any other argument goes to `vllm serve --omni`."
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="(default: %(default)s)")
    parser.add_argument("--api-key", nargs="+", action="extend", help="require one (default: $CHATTERBOX_API_KEY)")
    parser.add_argument("--open-listings", action="store_true", help="list voices and models without the key")
    parser.add_argument("--cors-origin", action="append", metavar="ORIGIN", help="let pages from there call the server")
    parser.add_argument(
        "--max-requests",
        type=positive,
        default=ServerConfig.max_requests,
        help="more at once get a 429 (default: %(default)s)",
    )
    parser.add_argument(
        "--drain-seconds",
        type=float,
        default=ServerConfig.drain_seconds,
        help="patience on SIGTERM (default: %(default)s)",
    )
    parser.add_argument(
        "--watchdog-seconds",
        type=natural,
        default=ServerConfig.watchdog_seconds,
        help="work that waits this long with no progress ends the server; 0 is never (default: %(default)s)",
    )
    parser.add_argument(
        "--unload-after",
        type=float,
        metavar="SECONDS",
        help="end the engine's processes after this long without speech; the next request waits for them",
    )
    parser.add_argument(
        "--word-timestamps", action="store_true", help="load an aligner, so that requests can ask for words"
    )
    parser.add_argument("--aligner", metavar="MODEL", help="a Whisper model for that (default: openai/whisper-base)")
    parser.add_argument(
        "--lexicon",
        type=lambda path: Path(path).expanduser().absolute(),
        metavar="FILE",
        help="pronunciations for every request, as JSON or two columns",
    )
    parser.add_argument("--verify", action="store_true", help="load a recogniser, so that requests can ask to verify")
    parser.add_argument(
        "--wyoming-port", type=positive, metavar="PORT", help="also speak Wyoming, for Home Assistant; usually 10200"
    )
    parser.add_argument(
        "--wyoming-without-key",
        action="store_true",
        help="let the network reach Wyoming, which has no key, though --api-key is set",
    )
    parser.add_argument("--no-wyoming-discovery", action="store_true", help="do not announce Wyoming on the network")
    add_model(parser)
    add_recognizer(parser)
