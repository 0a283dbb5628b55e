"""One request's way from tokens to samples, and what it carries from one chunk to the next.

A whole-file request is a stream of one chunk, so both take the same code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch

from vllm_omni_chatterbox.model.constants import (
    AUDIO_TOKENS,
    FRAMES_PER_TOKEN,
    LOOKAHEAD_TOKENS,
    MEL_BANDS,
    SAMPLES_PER_FRAME,
    SAMPLES_PER_TOKEN,
    SILENCE_TOKEN,
    XVECTOR_SIZE,
)
from vllm_omni_chatterbox.model.layers import longs, upload
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.flow import FlowRow
from vllm_omni_chatterbox.model.s3gen.hift import HARMONICS

SETTLING_FRAMES = 10  # 0.2 s that the vocoder and the watermark hear before a chunk's first sample
WITH_FLOAT64 = ("cuda", "meta")  # Apple's GPUs lack it, and most of Intel's, so there the phases stay on the CPU


@dataclass(frozen=True)
class FlowPrompt:
    """What the flow knows of a voice."""

    tokens: torch.Tensor
    mel: torch.Tensor
    xvector: torch.Tensor

    def __post_init__(self) -> None:
        if self.mel.shape != (FRAMES_PER_TOKEN * len(self.tokens), MEL_BANDS) or self.xvector.shape != (XVECTOR_SIZE,):
            raise ValueError(
                f"a voice of {len(self.tokens)} tokens cannot have a mel of shape {list(self.mel.shape)} "
                f"and an x-vector of shape {list(self.xvector.shape)}"
            )
        _check_audio_tokens(self.tokens.tolist())

    def first(self, tokens: int) -> "FlowPrompt":
        return FlowPrompt(self.tokens[:tokens], self.mel[: FRAMES_PER_TOKEN * tokens], self.xvector)


@dataclass(frozen=True)
class Joins:
    context_tokens: int = 25
    crossfade_frames: int = 8


@dataclass(frozen=True)
class Ending:
    """How a variant closes an utterance."""

    added_silence_tokens: int = 0
    drops_last_token: bool = False

    def count_samples(self, tokens: int) -> int:
        dropped = 1 if self.drops_last_token and tokens > 1 else 0
        return (tokens + self.added_silence_tokens - dropped) * SAMPLES_PER_TOKEN


@dataclass(frozen=True)
class _Tail:
    """The last settled frames, and the harmonics' phases after them."""

    mel: torch.Tensor
    source: torch.Tensor
    phases: torch.Tensor


class Utterance:
    """For each chunk, the public methods are called in the order in which they stand."""

    def __init__(self, prompt: FlowPrompt, noise: Noise, joins: Joins, ending: Ending) -> None:
        self._prompt, self._noise, self._joins, self._ending = prompt, noise, joins, ending
        self._tokens: list[int] = []
        self.received_tokens = 0
        self.emitted_samples = 0
        self.complete = False
        self._settled = 0  # tokens whose mel is final
        self._tail = self._next_tail = _Tail(
            torch.empty(0, MEL_BANDS), torch.empty(0, SAMPLES_PER_FRAME), noise.phases(HARMONICS)
        )
        self._held = torch.empty(0, dtype=torch.float32, device="cpu")  # fades out under the next chunk

    def extend(self, tokens: Sequence[int], *, last: bool) -> None:
        _check_audio_tokens(tokens)
        self._tokens += tokens
        self.received_tokens += len(tokens)
        if last:
            self._tokens += [SILENCE_TOKEN] * self._ending.added_silence_tokens
        self.complete = last

    @property
    def has_work(self) -> bool:
        return self._settleable > self._settled

    def flow_row(self) -> FlowRow:
        prompt, first = self._prompt, self._first_context_token
        start, end = (prompt.mel.shape[0] + FRAMES_PER_TOKEN * token for token in (first, len(self._tokens)))
        return FlowRow(
            tokens=torch.cat([prompt.tokens, longs(self._tokens[first:])]),
            prompt_mel=prompt.mel,
            xvector=prompt.xvector,
            noise=torch.cat([self._prompt_noise, self._noise.mel(start, end)]),
        )

    def with_context(self, mel: torch.Tensor) -> torch.Tensor:
        """From the flow's mel, the one to vocode: settled frames, new ones, and the look-ahead tokens'.

        The look-ahead's samples are thrown away. They keep the vocoder's edge far from those that are kept.
        """
        return torch.cat(
            [self._tail.mel.to(mel), mel[FRAMES_PER_TOKEN * (self._settled - self._first_context_token) :]]
        )

    def source_row(self, f0: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """What `HarmonicSource` needs for the new frames, to go on in phase from the previous chunk."""
        first_new, new = FRAMES_PER_TOKEN * self._settled, f0[self._tail.mel.shape[0] :]
        phases = upload(self._tail.phases, f0.device) if f0.device.type in WITH_FLOAT64 else self._tail.phases
        return new, phases, self._noise.source(first_new, first_new + new.shape[0])

    def with_source_context(self, mel: torch.Tensor, new_source: torch.Tensor, phases: torch.Tensor) -> torch.Tensor:
        """From `HarmonicSource`'s results, which may be padded, the source for all of `mel`."""
        old = self._tail.mel.shape[0]
        source = torch.cat([self._tail.source.to(mel), new_source[: mel.shape[0] - old]])
        settling = FRAMES_PER_TOKEN * (self._settleable - self._settled)
        kept = slice(max(0, old + settling - SETTLING_FRAMES - self._joins.crossfade_frames), old + settling)
        self._next_tail = _Tail(mel[kept].clone(), source[kept].clone(), phases[settling - 1].clone())
        return source

    def shape(self, frames: torch.Tensor) -> torch.Tensor:
        """The vocoder's output as samples, with the utterance's own start and end."""
        samples = frames.flatten()
        if self._offset == 0:
            _fade_in(samples)
        return samples[: self._end - self._offset] if self.complete else samples

    def release(self, samples: torch.Tensor) -> torch.Tensor:
        """Closes the chunk, and returns the samples that are now final. Until here, it can be done again."""
        offset, end = self._offset, self._end
        self._settled, self._tail = self._settleable, self._next_tail
        samples = samples[self.emitted_samples - offset : end - offset]
        overlap = self._held.shape[0]
        if overlap:
            samples[:overlap] = self._held.lerp(samples[:overlap], _raised_cosine(overlap))
        released = samples.shape[0]
        if not self.complete:
            released = max(0, released - self._joins.crossfade_frames * SAMPLES_PER_FRAME)
        self._held = samples[released:].clone()  # or it would keep the whole batch's samples
        self.emitted_samples += released
        return samples[:released]

    @cached_property
    def _prompt_noise(self) -> torch.Tensor:
        return self._noise.mel(0, len(self._prompt.mel))

    @property
    def _offset(self) -> int:
        """Where in the utterance this chunk's samples begin."""
        return (FRAMES_PER_TOKEN * self._settled - self._tail.mel.shape[0]) * SAMPLES_PER_FRAME

    @property
    def _end(self) -> int:
        return (
            self._ending.count_samples(self.received_tokens) if self.complete else self._settleable * SAMPLES_PER_TOKEN
        )

    @property
    def _settleable(self) -> int:
        return len(self._tokens) - (0 if self.complete else LOOKAHEAD_TOKENS)

    @property
    def _first_context_token(self) -> int:
        return max(0, self._settled - self._joins.context_tokens)


def _check_audio_tokens(tokens: Sequence[int]) -> None:
    # On a GPU a bad index is not an exception but the end of the process.
    for extreme in (min(tokens, default=0), max(tokens, default=0)):
        if not 0 <= extreme < AUDIO_TOKENS:
            raise ValueError(f"{extreme} is not an audio token")


@lru_cache(maxsize=16)
def _raised_cosine(length: int) -> torch.Tensor:
    return (torch.linspace(torch.pi, 0, length, dtype=torch.float32, device="cpu").cos() + 1) / 2


def _fade_in(samples: torch.Tensor) -> None:
    """The first frame holds spill from the voice prompt."""
    samples[:SAMPLES_PER_FRAME].zero_()
    samples[SAMPLES_PER_FRAME : 2 * SAMPLES_PER_FRAME] *= upload(_raised_cosine(SAMPLES_PER_FRAME), samples.device)
