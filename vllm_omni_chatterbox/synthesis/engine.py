"""What synthesis needs of the engine. `host.client` provides it."""

from collections.abc import AsyncGenerator
from typing import Protocol

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.request.prompt import Prompt


class Engine(Protocol):
    slots: int
    default_seed: int | None  # the stage config's
    last_request_failed: bool
    running: int  # prompts under way
    silent_since: float | None  # when work was first given, or last gave audio; it outlasts work that is abandoned

    def token_limit(self, prompt: Prompt) -> int:
        """It refuses a prompt that leaves no room for speech."""

    def reached_limit(self, prompt: Prompt, samples: int) -> bool: ...

    async def check_health(self) -> None: ...

    def busy_seconds(self) -> float:
        """The processor time of the stages that compute on this machine's CPU."""

    def give_up(self, reason: str) -> None:
        """From now on the engine counts as dead."""

    def run(self, prompt: Prompt) -> AsyncGenerator[Samples, None]:
        """Closing it frees the request in both stages."""
