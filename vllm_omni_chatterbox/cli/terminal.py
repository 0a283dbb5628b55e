"""Our few lines go to the terminal. What the engine prints goes to a file, unless it is asked for."""

import logging
import os
import re
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

QUOTED_LOG_LINES = 5
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ERROR = re.compile(r"\b\w*(?:Error|Exception|error): .*")


@cache
def stdout() -> BinaryIO:
    """The real standard output, whatever has become of descriptor 1."""
    return os.fdopen(os.dup(1), "wb", buffering=0)


@cache
def _stderr() -> TextIO:
    return os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")


@cache
def console() -> "Console":
    from rich.console import Console

    return Console(file=_stderr(), markup=False, highlight=False, emoji=False, soft_wrap=True)


def output(name: str) -> str | BinaryIO:
    """What `-o` names."""
    if name not in ("-", "/dev/stdout"):
        return name
    if stdout().isatty():
        raise ValueError("standard output is a terminal; pipe it into a player, or give -o FILE")
    return stdout()


def show(text: str) -> None:
    """A command's result, as opposed to its progress."""
    data = memoryview(f"{_inert(text)}\n".encode(errors="backslashreplace"))
    while data:  # without a buffer, a write may take only a part
        data = data[stdout().write(data) :]


def progress() -> "Progress":
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    label, left = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[left]}"))
    return Progress(
        label,
        BarColumn(),
        TaskProgressColumn(),
        left,
        console=console(),
        transient=True,
        disable=not console().is_terminal,
    )


def start_logging() -> None:
    stdout(), _stderr()
    logger = logging.getLogger("vllm_omni_chatterbox")
    logger.addHandler(_Handler())
    logger.setLevel(logging.INFO)
    logger.propagate = False


class EngineLog:
    """Takes over descriptors 1 and 2, which the stages inherit."""

    def __init__(self, verbose: bool) -> None:
        self.path: Path | None = None
        self._explained: int | None = None  # how many of its bytes
        if verbose:
            os.dup2(2, 1)  # standard output may be carrying audio
            return
        descriptor, name = tempfile.mkstemp(prefix="chatterbox-omni-", suffix=".log")
        self.path = Path(name)
        sys.stdout.flush()
        for standard in (1, 2):
            os.dup2(descriptor, standard)
        os.close(descriptor)

    def explain(self) -> str:
        """The first errors since the last call, which are the cause of those that follow. The file is then kept."""
        if self.path is None:
            return ""
        with self.path.open(errors="replace") as file:
            file.seek(self._explained or 0)
            lines, self._explained = [line for line in file.read().splitlines() if "WARNING" not in line], file.tell()
        errors = dict.fromkeys(match[0] for line in lines if (match := _ERROR.search(line)))
        return (
            "".join(f"\n  {error}" for error in list(errors)[:QUOTED_LOG_LINES]) + f"\nThe engine's log is {self.path}"
        )

    def close(self) -> None:
        if self.path is not None and self._explained is None:
            with open(os.devnull, "wb") as nowhere:  # Windows deletes no file that is open
                for standard in (1, 2):
                    os.dup2(nowhere.fileno(), standard)
            self.path.unlink(missing_ok=True)


def _inert(text: str) -> str:
    """Messages quote documents, names and servers, whose control characters must not act on the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        """A book is thousands of requests, and many warnings hold for each of them."""
        if record.levelno != logging.WARNING:
            return True
        is_new = record.getMessage() not in self._warned
        self._warned.add(record.getMessage())
        return is_new

    def format(self, record: logging.LogRecord) -> str:
        label = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return _inert(label + super().format(record))

    def emit(self, record: logging.LogRecord) -> None:
        console().print(
            self.format(record), style={logging.WARNING: "yellow", logging.ERROR: "red"}.get(record.levelno)
        )
