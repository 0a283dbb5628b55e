"""Gathers a batch's per-request sampling state, and draws its tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from vllm_omni_chatterbox.model.constants import END_OF_SPEECH, START_OF_SPEECH
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.t3.sampling import SamplingControls, sample
from vllm_omni_chatterbox.stages.talker.transfer import to_device

VOCABULARY = END_OF_SPEECH + 1


class BatchSampler:
    """Made when the batch's requests change, and used for every step until they change again."""

    def __init__(self, requests: Sequence[Mapping[str, Any]], device: torch.device, *, penalty_last: bool) -> None:
        def column(values: list[float], off: float) -> torch.Tensor | None:
            return None if all(value == off for value in values) else to_device(values, torch.float32, device)

        self._penalty_last = penalty_last
        self._noises = [Noise(request["seed"]) for request in requests]
        self._limits = to_device([request["token_limit"] for request in requests], torch.long, device)
        self._controls = SamplingControls(
            temperature=to_device([request["temperature"] for request in requests], torch.float32, device),
            repetition_penalty=column([request["repetition_penalty"] for request in requests], off=1),
            top_k=column(
                [request["top_k"] if request["top_k"] > 0 else VOCABULARY for request in requests], VOCABULARY
            ),
            min_p=column([request["min_p"] for request in requests], off=0),
            top_p=column([request["top_p"] for request in requests], off=1),
        )

    def draw(self, logits: torch.Tensor, generated: Sequence[Sequence[int]]) -> torch.Tensor:
        """`generated` holds each request's speech so far, and none of its prompt."""
        lengths = [len(tokens) for tokens in generated]
        history = np.full((len(generated), max(lengths) + 1), START_OF_SPEECH)
        for row, tokens in zip(history, generated, strict=True):
            row[: len(tokens)] = tokens
        draws = [noise.token_draw(step) for noise, step in zip(self._noises, lengths, strict=True)]
        steps = to_device(lengths, torch.long, logits.device)

        logits[:, END_OF_SPEECH].masked_fill_(steps == 0, -torch.inf)  # no tokens would be no audio
        drawn = sample(
            logits,
            to_device(history, torch.long, logits.device),
            self._controls,
            to_device(draws, torch.float64, logits.device),
            penalty_last=self._penalty_last,
        )
        return drawn.masked_fill(steps >= self._limits, END_OF_SPEECH)
