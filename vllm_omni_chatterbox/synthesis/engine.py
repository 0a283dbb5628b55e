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

    def token_limit(self, prompt: Prompt) -> int:
        """It refuses a prompt that leaves no room for speech."""

    def reached_limit(self, prompt: Prompt, samples: int) -> bool: ...

    async def check_health(self) -> None: ...

    def run(self, prompt: Prompt) -> AsyncGenerator[Samples, None]:
        """Closing it frees the request in both stages."""
