"""What synthesis needs of an engine: a prompt in, samples out."""

from collections.abc import AsyncGenerator
from typing import Protocol

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.request.prompt import Prompt


class Engine(Protocol):
    @property
    def running(self) -> int:
        """How many prompts are under way."""

    @property
    def default_seed(self) -> int | None:
        """The seed that the stage config gives to requests without one."""

    def token_limit(self, prompt: Prompt) -> int:
        """It refuses a prompt that leaves no room for speech."""

    def reached_limit(self, prompt: Prompt, samples: int) -> bool: ...

    def run(self, prompt: Prompt) -> AsyncGenerator[Samples, None]:
        """Closing it frees the request in both stages."""
