"""Parses the command line, runs a command, and turns what goes wrong into a message and an exit code."""

import logging
import signal
import sys
from importlib import import_module

from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.cli.parser import parse_arguments
from vllm_omni_chatterbox.engines.collector import collect_rarely
from vllm_omni_chatterbox.engines.threads import set_thread_settings
from vllm_omni_chatterbox.errors import CheckpointError, MissingExtra, SynthesisError
from vllm_omni_chatterbox.extras import require_speech

logger = logging.getLogger(__name__)

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
TORCH_COMMANDS = ("serve", "doctor", "eval", "make-checkpoint")  # the others import it only for an engine


def main() -> int:
    args = parse_arguments(sys.argv[1:])
    collect_rarely()
    terminal.start_logging()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        if args.command in TORCH_COMMANDS:
            require_speech()
            set_thread_settings()
        return import_module(f"{__package__}.{args.command.replace('-', '_')}").run(args) or 0
    except KeyboardInterrupt:
        logger.info("Interrupted")
        return INTERRUPTED
    except BrokenPipeError:  # the player has gone
        return FAILED
    except (ValueError, CheckpointError, SynthesisError, MissingExtra, OSError) as error:
        logger.error("%s", error, exc_info=getattr(args, "verbose", False))
        return BAD_INPUT if isinstance(error, ValueError) else FAILED


if __name__ == "__main__":
    sys.exit(main())
