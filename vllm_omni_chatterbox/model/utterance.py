"""One request's way from tokens to samples, and what it carries from one chunk to the next.

A whole-file request is a stream of one chunk, so both take the same code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from vllm_omni_chatterbox.model.flow import FlowRow
from vllm_omni_chatterbox.model.hift import HARMONICS, HiFT
from vllm_omni_chatterbox.model.noise import Noise

SETTLING_FRAMES = 10  # 0.2 s that the vocoder and the watermark hear before a chunk's first sample

Watermark = Callable[[torch.Tensor], torch.Tensor]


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


class Utterance:
    """Call `extend` with new tokens, solve `flow_row()`, and give the mel to `vocode`."""

    def __init__(self, prompt: FlowPrompt, noise: Noise, joins: Joins, ending: Ending) -> None:
        self._prompt, self._noise, self._joins, self._ending = prompt, noise, joins, ending
        self._tokens: list[int] = []
        self.received_tokens = 0
        self.emitted_samples = 0
        self.complete = False
        self._settled = 0  # tokens whose mel is final
        self._mel_tail = torch.empty(0, MEL_BANDS, dtype=torch.float32, device="cpu")
        self._source_tail = torch.empty(0, SAMPLES_PER_FRAME, dtype=torch.float32, device="cpu")
        self._phases = noise.phases(HARMONICS)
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
        start, end = (len(prompt.mel) + FRAMES_PER_TOKEN * token for token in (first, len(self._tokens)))
        return FlowRow(
            tokens=torch.cat([prompt.tokens, torch.tensor(self._tokens[first:], device="cpu")]),
            prompt_mel=prompt.mel,
            xvector=prompt.xvector,
            noise=torch.cat([self._noise.mel(0, len(prompt.mel)), self._noise.mel(start, end)]),
        )

    def vocode(self, mel: torch.Tensor, hift: HiFT, watermark: Watermark | None) -> torch.Tensor:
        """Return the samples that are now final, on the CPU.

        The look-ahead tokens' frames are vocoded too, and thrown away: they keep the vocoder's edge
        away from the samples that are kept.
        """
        new_mel = mel[FRAMES_PER_TOKEN * (self._settled - self._first_context_token) :]
        first_new_frame, old_frames = FRAMES_PER_TOKEN * self._settled, len(self._mel_tail)
        mel = torch.cat([self._mel_tail.to(mel), new_mel])
        noise = self._noise.source(first_new_frame, first_new_frame + len(new_mel)).to(mel)
        new_source, phases = hift.m_source(hift.f0_predictor(mel)[old_frames:], self._phases.to(mel.device), noise)
        source = torch.cat([self._source_tail.to(mel), new_source])
        samples = hift(mel, source).cpu()
        if not samples.isfinite().all():
            raise ArithmeticError("the decoder produced samples that are not finite")

        settled_frames = FRAMES_PER_TOKEN * (self._settleable - self._settled)
        kept = old_frames + settled_frames
        tail = slice(max(0, kept - SETTLING_FRAMES - self._joins.crossfade_frames), kept)
        self._mel_tail, self._source_tail, self._phases = mel[tail], source[tail], phases[settled_frames - 1]
        self._settled = self._settleable
        return self._release(samples, (first_new_frame - old_frames) * SAMPLES_PER_FRAME, watermark)

    def _release(self, samples: torch.Tensor, offset: int, watermark: Watermark | None) -> torch.Tensor:
        """`samples` starts `offset` samples into the utterance."""
        end = self._settled * SAMPLES_PER_TOKEN
        if offset == 0:
            _fade_in(samples)
        if self.complete:
            end = self._ending.count_samples(self.received_tokens)
            samples = samples[: end - offset]
        if watermark is not None:
            samples = watermark(samples)
        samples = samples[self.emitted_samples - offset : end - offset].clone()
        overlap = len(self._held)
        samples[:overlap] = self._held.lerp(samples[:overlap], _raised_cosine(overlap))
        released = len(samples)
        if not self.complete:
            released = max(0, released - self._joins.crossfade_frames * SAMPLES_PER_FRAME)
        self._held = samples[released:]
        self.emitted_samples += released
        return samples[:released]

    @property
    def _settleable(self) -> int:
        return len(self._tokens) - (0 if self.complete else LOOKAHEAD_TOKENS)

    @property
    def _first_context_token(self) -> int:
        return max(0, self._settled - self._joins.context_tokens)


def _check_audio_tokens(tokens: Sequence[int]) -> None:
    # On a GPU a bad index is not an exception but the end of the process.
    if strays := [token for token in tokens if not 0 <= token < AUDIO_TOKENS]:
        raise ValueError(f"{strays[0]} is not an audio token")


def _raised_cosine(length: int) -> torch.Tensor:
    return (torch.linspace(torch.pi, 0, length, dtype=torch.float32, device="cpu").cos() + 1) / 2


def _fade_in(samples: torch.Tensor) -> None:
    """The first frame holds spill from the voice prompt."""
    samples[:SAMPLES_PER_FRAME] = 0
    samples[SAMPLES_PER_FRAME : 2 * SAMPLES_PER_FRAME] *= _raised_cosine(SAMPLES_PER_FRAME)
