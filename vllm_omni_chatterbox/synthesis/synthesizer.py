"""Speaks text of any length: its segments run concurrently, and come out in order as one stream."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.request.seeds import derive_seed, random_seed
from vllm_omni_chatterbox.synthesis.engine import Engine
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.plan import Planned, Planner, Step
from vllm_omni_chatterbox.synthesis.result import TOKEN_LIMIT_WARNING, Speech
from vllm_omni_chatterbox.synthesis.timeline import Event, Opening, Timeline, lay_out
from vllm_omni_chatterbox.text.script import Pause
from vllm_omni_chatterbox.text.split import weigh
from vllm_omni_chatterbox.voices.library import Speaker

TRIES_AFTER_A_RUNAWAY = 2
QUOTED_CHARACTERS = 60


class Verifier(Protocol):
    tries: int
    tolerance: float

    async def error_rate(self, samples: Samples, rate: int, text: str, language: str) -> float: ...


@dataclass(frozen=True)
class _Request:
    speech: Speech
    options: Options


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
        request, planner = _Request(speech, options), Planner(self.model, self.engine, speech, speaker, options)
        if isinstance(text, str) and not text.strip():
            raise InvalidRequest("input", "there is no text to speak")
        steps = from_iterable(await planner.whole(text)) if isinstance(text, str) else planner.live(text)
        jobs = self._jobs(steps, request, stream=stream and not options.verify, live=not isinstance(text, str))
        speech.chunks = lay_out(in_order(jobs, self.ahead, first_alone=stream), Timeline(speech.cues, options.speed))
        return speech

    def seed_for(self, options: Options) -> int:
        return next(seed for seed in (options.seed, self.engine.default_seed, random_seed()) if seed is not None)

    async def try_out(self) -> None:
        """A short trial, which raises if the engine cannot speak."""
        async with aclosing(self.engine.run(self.model.trial_prompt())) as chunks:
            async for _ in chunks:
                pass

    async def _jobs(
        self, steps: AsyncIterable[Step], request: _Request, *, stream: bool, live: bool
    ) -> AsyncGenerator[AsyncGenerator[Event, None], None]:
        pause, index, said = 0.0, 0, 0.0
        async for step in steps:
            if isinstance(step, Pause):
                pause += step.seconds
                continue
            # One exact pass is cheaper than chunks, and will do once enough speech is ahead of it.
            chunked = stream and (live or said < weigh(step.segment.spoken) / 2)
            yield self._segment(request, step, index, pause, chunked)
            pause, index, said = 0.0, index + 1, said + weigh(step.segment.spoken)
        if pause:
            yield from_iterable([Pause(pause)])

    async def _segment(
        self, request: _Request, planned: Planned, index: int, pause: float, chunked: bool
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

    async def _best_take(self, request: _Request, planned: Planned, index: int) -> tuple[Samples, bool, bool | None]:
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
            error = await verifier.error_rate(samples, SAMPLE_RATE, spoken, planned.language) if verifier else 0
            verified = bool(error <= verifier.tolerance) if verifier else None
            takes.append(((verified is False, ran_away, error), (samples, cut_short, verified)))
            if not ran_away and verified is not False:
                break
        return min(takes, key=lambda take: take[0])[1]
