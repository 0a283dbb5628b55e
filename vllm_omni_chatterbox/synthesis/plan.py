"""From a request's text to its steps: a prompt for each segment, and the pauses between them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, replace

from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.request.options import DEFAULT_TOKEN_LIMIT, Options
from vllm_omni_chatterbox.request.prompt import Prompt
from vllm_omni_chatterbox.synthesis.engine import Engine
from vllm_omni_chatterbox.synthesis.live import passages
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.text.script import SENTENCE_PAUSE, Pause, Segment, longest_seconds, write_script
from vllm_omni_chatterbox.voices.library import Speaker

SILENCE_FOR_NOTHING = 0.25  # seconds, for text such as "." that some clients send as a probe


@dataclass(frozen=True)
class Planned:
    segment: Segment
    language: str
    prompt: Prompt  # all but its seed


Step = Planned | Pause


@dataclass
class Planner:
    """One request's. It gives `speech` its warnings and its count of text tokens."""

    model: LoadedModel
    engine: Engine
    speech: Speech
    speaker: Speaker
    options: Options

    async def whole(self, text: str) -> list[Step]:
        return await asyncio.to_thread(self._plan, text) or [Pause(SILENCE_FOR_NOTHING)]

    async def live(self, pieces: AsyncIterable[str]) -> AsyncGenerator[Step, None]:
        after_speech = False
        async with aclosing(passages(pieces, self._language)) as ready:
            async for passage in ready:
                steps = await asyncio.to_thread(self._plan, passage)
                if steps and after_speech and isinstance(steps[0], Planned):
                    yield Pause(SENTENCE_PAUSE)
                for step in steps:
                    after_speech = isinstance(step, Planned)
                    yield step

    @property
    def _language(self) -> str:
        return self.model.language(self.speaker, self.options)

    def _plan(self, text: str) -> list[Step]:
        options = self.options
        with blame("input"):
            script = write_script(text, self._language, normalize=options.normalize, splitting=options.split)
        spoken = " ".join(line.spoken for line in script if isinstance(line, Segment))
        for warning in self.model.warnings(spoken, self.speaker, options):
            self.speech.warn(warning)
        return [self._planned(line) if isinstance(line, Segment) else line for line in script]

    def _planned(self, segment: Segment) -> Planned:
        budget = min(DEFAULT_TOKEN_LIMIT, int(longest_seconds(segment.spoken) * TOKENS_PER_SECOND))
        prompt = self.model.prompt(segment.spoken, self.speaker, self.options)
        has_seed = self.options.seed is not None or self.engine.default_seed is not None
        prompt = replace(prompt, token_limit=self.options.max_new_tokens or budget, any_chunking=not has_seed)
        self.engine.token_limit(prompt)
        self.speech.input_tokens += len(prompt.text_ids)
        return Planned(segment, self._language, prompt)
