"""What a runtime needs of an engine, beyond speaking: starting it, stopping it and watching it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.synthesis.engine import Engine

if TYPE_CHECKING:
    from prometheus_client import Metric


@dataclass(frozen=True)
class ReplicaStatus:
    """One replica of a stage, at one moment."""

    name: str
    has_answered: bool  # since it was last asked
    is_at_work: bool


class ManagedEngine(Engine, Protocol):
    """It can be started again after a stop. Its properties also answer while it is stopped."""

    description: str  # which engine it is, for the log
    last_request_failed: bool
    silent_since: float | None  # since when work has waited for any audio
    left_out: dict[str, str]  # the speed-ups that it does without, and why

    @property
    def slots(self) -> int:
        """How many prompts the talker runs at once. A start may lower it, to fit a GPU."""

    @property
    def settings(self) -> Settings: ...

    @property
    def configured_controls(self) -> Mapping[str, Any]:
        """The sampling controls that the stage config sets for requests that do not give their own."""

    def custom_sound(self) -> list[Any] | None:
        """As JSON, what a user's own stage config changes in the sound. None if it changes nothing."""

    def has_room(self) -> bool:
        """Whether the memory that is free now should be enough for a start."""

    def start(self) -> None:
        """Blocks until it can speak."""

    def stop(self) -> None:
        """Blocks until its memory is free."""

    def kill(self, reason: str) -> None:
        """Ends its work at once, also a start. Its requests and `check_health` then fail with `reason`."""

    async def check_health(self) -> None:
        """Raises `SynthesisError` if a stage has died."""

    def ask_replicas(self, *, engine_is_silent: bool) -> list[ReplicaStatus]:
        """For a watchdog to call at intervals."""

    def metrics(self) -> Iterable["Metric"]: ...
