"""Speech tokens to mel frames, by flow matching. Rows of any length share one solve."""

from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import nn
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, FRAMES_PER_TOKEN, MEL_BANDS, XVECTOR_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.layers import within
from vllm_omni_chatterbox.model.s3gen.estimator import Estimator
from vllm_omni_chatterbox.model.s3gen.flow_encoder import FlowEncoder

GUIDANCE = 0.7
GUIDED_STEPS = 10
MEANFLOW_STEPS = 2


class FlowRow(NamedTuple):
    tokens: torch.Tensor  # the voice prompt's, then the new ones
    prompt_mel: torch.Tensor  # [prompt frames, bands]
    xvector: torch.Tensor
    noise: torch.Tensor  # [all frames, bands]


class Flow(nn.Module):
    def __init__(self, size: S3GenDimensions) -> None:
        super().__init__()
        self.meanflow = size.meanflow
        self.steps = MEANFLOW_STEPS if size.meanflow else GUIDED_STEPS  # fixed by the first solve
        self.input_embedding = nn.Embedding(AUDIO_TOKENS, size.encoder_width)
        self.spk_embed_affine_layer = nn.Linear(XVECTOR_SIZE, MEL_BANDS)
        self.encoder = FlowEncoder(size)
        self.encoder_proj = nn.Linear(size.encoder_width, MEL_BANDS)
        self.decoder = nn.ModuleDict({"estimator": Estimator(size)})

    @property
    def estimator(self) -> Estimator:
        return cast(Estimator, self.decoder["estimator"])

    def forward(
        self,
        lengths: torch.Tensor | None,
        tokens: torch.Tensor,
        prompt_mels: torch.Tensor,
        xvectors: torch.Tensor,
        noise: torch.Tensor,
    ) -> torch.Tensor:
        """Padded `FlowRow`s in, `[batch, frames, bands]` out. The voice prompt's frames there mean nothing."""
        valid = torch.ones_like(tokens, dtype=torch.bool) if lengths is None else within(lengths, tokens.shape[1])
        content = self.encoder_proj(self.encoder(self.input_embedding(tokens), valid))
        speakers = self.spk_embed_affine_layer(F.normalize(xvectors, dim=1))[:, None].expand_as(content)
        prompts = F.pad(prompt_mels, (0, 0, 0, content.shape[1] - prompt_mels.shape[1]))
        mask = None if lengths is None else within(FRAMES_PER_TOKEN * lengths, content.shape[1])[:, None, None]
        prompt_frames = prompt_mels.shape[1] if lengths is None and len(tokens) == 1 else 0  # padding hides it
        return self._solve(noise, torch.cat([content, speakers, prompts], dim=-1), mask, prompt_frames)

    def _solve(
        self, state: torch.Tensor, conditions: torch.Tensor, mask: torch.Tensor | None, prompt_frames: int
    ) -> torch.Tensor:
        """Euler steps from noise to mel. The state stays in float32 whatever the estimator's type."""
        branches = 1 if self.meanflow else 2
        if not self.meanflow:
            conditions = torch.cat([conditions, torch.zeros_like(conditions)])
            mask = None if mask is None else mask.repeat(branches, 1, 1, 1)
        if mask is not None:  # attention would turn a mask of truth values into this in every layer
            mask = torch.zeros_like(mask, dtype=self.estimator.dtype).masked_fill(~mask, -torch.inf)
        for step, (time_biases, duration) in enumerate(self._schedule, 1):
            inputs = torch.cat([state.repeat(branches, 1, 1), conditions], dim=-1).to(self.estimator.dtype)
            velocity = self.estimator(inputs, time_biases, mask, prompt_frames if step == self.steps else 0).float()
            if not self.meanflow:
                conditional, unconditional = velocity.chunk(branches)
                velocity = (1 + GUIDANCE) * conditional - GUIDANCE * unconditional
            state = state + duration * velocity
        return state

    @cached_property
    def _schedule(self) -> list[tuple[torch.Tensor, float]]:
        times = torch.linspace(0, 1, self.steps + 1, dtype=torch.float32, device=self.input_embedding.weight.device)
        if not self.meanflow:
            times = 1 - (times * 0.5 * torch.pi).cos()
        return list(zip(self.estimator.time_biases(times), times.diff().tolist(), strict=True))
