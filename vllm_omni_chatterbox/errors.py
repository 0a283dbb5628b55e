"""What can go wrong. Every message names the cause or the remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class CheckpointError(Exception):
    """The model's files are missing, damaged or not Chatterbox's."""


class HubUnavailableError(CheckpointError):
    """The hub refused a download or could not be reached."""


class MissingExtra(ImportError):
    """The bare package cannot do this. The message has the command that installs what can."""


class SynthesisError(RuntimeError):
    """The engine failed on a request that was in order."""

    item: int | None = None  # its place in a batch, from 0


class EngineUnavailable(SynthesisError):
    """The model was not loaded, and its engine did not start. The next request tries again."""


class InvalidRequest(ValueError):
    """The caller's mistake, in the field that `field` names."""

    item: int | None = None  # its place in a batch, from 0

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field, self.problem = field, problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


@contextmanager
def blame(field: str) -> Iterator[None]:
    """Attribute a `ValueError` from a lower layer, which knows no field names, to `field`."""
    try:
        yield
    except InvalidRequest:
        raise
    except ValueError as error:
        raise InvalidRequest(field, str(error)) from error
