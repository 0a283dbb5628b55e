"""Speaks text of any length: its segments run concurrently, and come out in order as one stream."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE, TOKENS_PER_SECOND
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.request.options import DEFAULT_TOKEN_LIMIT, Options
from vllm_omni_chatterbox.request.prompt import Prompt
from vllm_omni_chatterbox.request.seeds import derive_seed, random_seed
from vllm_omni_chatterbox.synthesis.engine import Engine
from vllm_omni_chatterbox.synthesis.live import passages
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.result import TOKEN_LIMIT_WARNING, Speech
from vllm_omni_chatterbox.synthesis.timeline import Event, Opening, Timeline, lay_out
from vllm_omni_chatterbox.text.script import SENTENCE_PAUSE, Pause, Segment, longest_seconds, write_script
from vllm_omni_chatterbox.text.split import weigh
from vllm_omni_chatterbox.voices.library import Speaker

SILENCE_FOR_NOTHING = 0.25  # seconds, for text such as "." that some clients send as a probe
TRIES_AFTER_A_RUNAWAY = 2
QUOTED_CHARACTERS = 60


class Verifier(Protocol):
    tries: int
    tolerance: float

    async def error_rate(self, samples: Samples, rate: int, text: str, language: str) -> float: ...


@dataclass(frozen=True)
class _Request:
    speech: Speech
    speaker: Speaker
    options: Options
    language: str


@dataclass(frozen=True)
class _Planned:
    segment: Segment
    prompt: Prompt  # all but its seed


Step = _Planned | Pause


@dataclass
class Synthesizer:
    model: LoadedModel
    engine: Engine
    ahead: int  # segments of one request that may be under way
    verifier: Verifier | None = None

    async def speak(
        self, text: str | AsyncIterable[str], speaker: Speaker, options: Options, *, stream: bool
    ) -> Speech:
        """Whatever can be refused is refused here, before the engine sees it."""
        if options.verify and self.verifier is None:
            raise InvalidRequest("verify", "there is no recogniser; start with --recognizer, or pass recognizer=")
        speech = Speech(self.seed_for(options))
        request = _Request(speech, speaker, options, self.model.language(speaker, options))
        lines: AsyncIterable[Step]
        if isinstance(text, str):
            if not text.strip():
                raise InvalidRequest("input", "there is no text to speak")
            lines = from_iterable(await asyncio.to_thread(self._plan, text, request) or [Pause(SILENCE_FOR_NOTHING)])
        else:
            lines = self._live_lines(text, request)
        jobs = self._jobs(lines, request, stream=stream and not options.verify, live=not isinstance(text, str))
        speech.chunks = lay_out(in_order(jobs, self.ahead, first_alone=stream), Timeline(speech.cues, options.speed))
        return speech

    def seed_for(self, options: Options) -> int:
        return next(seed for seed in (options.seed, self.engine.default_seed, random_seed()) if seed is not None)

    async def try_out(self) -> None:
        """A short trial, which raises if the engine cannot speak."""
        async with aclosing(self.engine.run(self.model.trial_prompt())) as chunks:
            async for _ in chunks:
                pass

    def _plan(self, text: str, request: _Request) -> list[Step]:
        options = request.options
        with blame("input"):
            script = write_script(text, request.language, normalize=options.normalize, splitting=options.split)
        spoken = " ".join(line.spoken for line in script if isinstance(line, Segment))
        for warning in self.model.warnings(spoken, request.speaker, options):
            request.speech.warn(warning)
        return [self._planned(line, request) if isinstance(line, Segment) else line for line in script]

    def _planned(self, segment: Segment, request: _Request) -> _Planned:
        budget = min(DEFAULT_TOKEN_LIMIT, int(longest_seconds(segment.spoken) * TOKENS_PER_SECOND))
        prompt = self.model.prompt(segment.spoken, request.speaker, request.options)
        prompt = replace(prompt, token_limit=request.options.max_new_tokens or budget)
        self.engine.token_limit(prompt)
        request.speech.input_tokens += len(prompt.text_ids)
        return _Planned(segment, prompt)

    async def _live_lines(self, pieces: AsyncIterable[str], request: _Request) -> AsyncGenerator[Step, None]:
        after_speech = False
        async with aclosing(passages(pieces, request.language)) as ready:
            async for passage in ready:
                script = await asyncio.to_thread(self._plan, passage, request)
                if script and after_speech and isinstance(script[0], _Planned):
                    yield Pause(SENTENCE_PAUSE)
                for line in script:
                    after_speech = isinstance(line, _Planned)
                    yield line

    async def _jobs(
        self, lines: AsyncIterable[Step], request: _Request, *, stream: bool, live: bool
    ) -> AsyncGenerator[AsyncGenerator[Event, None], None]:
        pause, index, said = 0.0, 0, 0.0
        async for line in lines:
            if isinstance(line, Pause):
                pause += line.seconds
                continue
            # One exact pass is cheaper than chunks, and will do once enough speech is ahead of it.
            chunked = stream and (live or said < weigh(line.segment.spoken) / 2)
            yield self._segment(request, line, index, pause, chunked)
            pause, index, said = 0.0, index + 1, said + weigh(line.segment.spoken)
        if pause:
            yield from_iterable([Pause(pause)])

    async def _segment(
        self, request: _Request, planned: _Planned, index: int, pause: float, chunked: bool
    ) -> AsyncGenerator[Event, None]:
        segment = planned.segment
        if not chunked:
            samples, cut_short, verified = await self._best_take(request, planned, index)
            yield Opening(segment.text, pause, verified)
            yield samples
        else:
            prompt, count = replace(planned.prompt, seed=derive_seed(request.speech.seed, index, 0), chunked=True), 0
            async with aclosing(self.engine.run(prompt)) as chunks:
                async for samples in chunks:
                    if count == 0:
                        yield Opening(segment.text, pause)
                    count += len(samples)
                    yield samples
            cut_short, verified = self.engine.reached_limit(prompt, count), None
        quoted = segment.text[:QUOTED_CHARACTERS]
        if cut_short:
            request.speech.warn(f'{TOKEN_LIMIT_WARNING} in segment {index + 1}, "{quoted}"')
        if verified is False:
            request.speech.warn(f'no try matched the text of segment {index + 1}, "{quoted}"')

    async def _best_take(self, request: _Request, planned: _Planned, index: int) -> tuple[Samples, bool, bool | None]:
        """The samples, whether they reached the token limit, and whether they passed verification."""
        verifier = self.verifier if request.options.verify else None
        tries = verifier.tries if verifier else TRIES_AFTER_A_RUNAWAY
        spoken, takes = planned.segment.spoken, []
        for attempt in range(1 if request.options.temperature == 0 else tries):  # greedy would repeat itself
            prompt = replace(planned.prompt, seed=derive_seed(request.speech.seed, index, attempt))
            async with aclosing(self.engine.run(prompt)) as chunks:
                samples = np.concatenate([chunk async for chunk in chunks])
            cut_short = self.engine.reached_limit(prompt, len(samples))
            ran_away = cut_short and request.options.max_new_tokens is None
            error = await verifier.error_rate(samples, SAMPLE_RATE, spoken, request.language) if verifier else 0
            verified = bool(error <= verifier.tolerance) if verifier else None
            takes.append(((verified is False, ran_away, error), (samples, cut_short, verified)))
            if not ran_away and verified is not False:
                break
        return min(takes, key=lambda take: take[0])[1]
