"""From a request's text to its steps: a prompt for each segment, and the pauses between them."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.model.constants import TOKENS_PER_SECOND
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.request.options import DEFAULT_TOKEN_LIMIT, Options
from vllm_omni_chatterbox.request.prompt import Prompt
from vllm_omni_chatterbox.synthesis.engine import Engine
from vllm_omni_chatterbox.synthesis.live import Flush, passages
from vllm_omni_chatterbox.synthesis.preview import preview_json
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.script import (
    Line,
    Pause,
    Segment,
    VoiceChange,
    longest_seconds,
    pause_after,
    write_script,
)
from vllm_omni_chatterbox.voices.library import Speaker

SILENCE_FOR_NOTHING = 0.25  # seconds, for text such as "." that some clients send as a probe
_SHORT_AND_PLAIN = re.compile(r"[A-Za-z .,;:!?'\"‘’“”—-]{1,200}")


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
    speaker: Speaker  # the request's own
    options: Options
    _speaking: Speaker = field(init=False)  # the one who speaks next

    def __post_init__(self) -> None:
        self._speaking = self.speaker

    async def whole(self, text: str) -> list[Step]:
        steps = self._plan(text) if self._is_quick(text) else await asyncio.to_thread(self._plan, text)
        return steps or [Pause(SILENCE_FOR_NOTHING)]

    async def live(self, pieces: AsyncIterable[str | Flush]) -> AsyncGenerator[Step, None]:
        gap, language = 0.0, self.model.language(self.speaker, self.options)
        ready = passages(pieces, language, normalize=self.options.normalize, lexicon=self._lexicon)
        async with aclosing(ready):
            async for passage in ready:
                if steps := await asyncio.to_thread(self._plan, passage):
                    if gap and isinstance(steps[0], Planned):
                        yield Pause(gap)
                    for step in steps:
                        yield step
                    gap = pause_after(passage) if isinstance(steps[-1], Planned) else 0

    async def preview(self, text: str) -> dict[str, Any]:
        script = await asyncio.to_thread(self._script, text)
        return preview_json([line for line, _ in script], self.speech.warnings, normalize=self.options.normalize)

    @cached_property
    def _lexicon(self) -> Lexicon:
        with blame("pronunciations"):
            return self.model.lexicon.overlaid(self.options.pronunciations)

    def _is_quick(self, text: str) -> bool:
        """Whether planning costs less than a thread's hop. Figures may compile rules, and a tag may load a voice."""
        is_english = self.model.language(self.speaker, self.options) == "en"
        return is_english and not self.options.pronunciations and bool(_SHORT_AND_PLAIN.fullmatch(text))

    def _plan(self, text: str) -> list[Step]:
        script = self._script(text)
        return [
            line if isinstance(line, Pause) else self._planned(line, speaker)
            for line, speaker in script
            if not isinstance(line, VoiceChange)
        ]

    def _script(self, text: str) -> list[tuple[Line, Speaker]]:
        """Each voice's part is read in that voice's language."""
        parts_in = cache(lambda language: self._parts(text, language))
        find = cache(self.model.voices.find)  # a name is never taken for a path
        parts, script = parts_in(self.model.language(self._speaking, self.options)), []
        for index, part in enumerate(parts):
            if part and isinstance(change := part[0], VoiceChange):
                self._speaking = self.speaker if change.name is None else find(change.name)
            lines = parts_in(self.model.language(self._speaking, self.options))[index]
            script += [(line, self._speaking) for line in lines]
            spoken = " ".join(line.spoken for line in lines if isinstance(line, Segment))
            for warning in self.model.warnings(spoken, self._speaking, self.options):
                self.speech.warn(warning)
        return script

    def _parts(self, text: str, language: str) -> list[list[Line]]:
        """The script, cut before each change of voice."""
        parts: list[list[Line]] = [[]]
        with blame("input"):
            script = write_script(
                text,
                language,
                normalize=self.options.normalize,
                splitting=self.options.split,
                lexicon=self._lexicon,
                tags=self.model.sound_tags,
                warn=self.speech.warn,
                voices=True,
            )
        for line in script:
            if isinstance(line, VoiceChange):
                parts.append([])
            parts[-1].append(line)
        return parts

    def _planned(self, segment: Segment, speaker: Speaker) -> Planned:
        budget = min(DEFAULT_TOKEN_LIMIT, int(longest_seconds(segment.spoken) * TOKENS_PER_SECOND))
        prompt = self.model.prompt(segment.spoken, speaker, self.options)
        has_seed = self.options.seed is not None or self.engine.default_seed is not None
        prompt = replace(prompt, token_limit=self.options.max_new_tokens or budget, any_chunking=not has_seed)
        self.engine.token_limit(prompt)
        self.speech.input_tokens += len(prompt.text_ids)
        return Planned(segment, self.model.language(speaker, self.options), prompt)
