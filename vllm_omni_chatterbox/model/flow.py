"""Speech tokens to mel frames, by flow matching. Rows of any length share one solve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, FRAMES_PER_TOKEN, MEL_BANDS, XVECTOR_SIZE
from vllm_omni_chatterbox.model.dimensions import DecoderDimensions
from vllm_omni_chatterbox.model.estimator import Estimator
from vllm_omni_chatterbox.model.flow_encoder import FlowEncoder

GUIDANCE = 0.7
GUIDED_STEPS = 10
MEANFLOW_STEPS = 2


@dataclass(frozen=True)
class FlowRow:
    tokens: torch.Tensor  # the voice prompt's, then the new ones
    prompt_mel: torch.Tensor  # [prompt frames, bands]
    xvector: torch.Tensor
    noise: torch.Tensor  # [all frames, bands]


class Flow(nn.Module):
    def __init__(self, size: DecoderDimensions) -> None:
        super().__init__()
        self.meanflow = size.meanflow
        self.input_embedding = nn.Embedding(AUDIO_TOKENS, size.encoder_width)
        self.spk_embed_affine_layer = nn.Linear(XVECTOR_SIZE, MEL_BANDS)
        self.encoder = FlowEncoder(size)
        self.encoder_proj = nn.Linear(size.encoder_width, MEL_BANDS)
        self.decoder = nn.ModuleDict({"estimator": Estimator(size)})

    @property
    def estimator(self) -> Estimator:
        return cast(Estimator, self.decoder["estimator"])

    def forward(self, rows: Sequence[FlowRow]) -> list[torch.Tensor]:
        """The mel of each row's new tokens, `[frames, bands]`."""
        device = self.encoder_proj.weight.device
        lengths = [len(row.tokens) for row in rows]
        tokens = pad_sequence([row.tokens for row in rows], batch_first=True).to(device)
        noise = pad_sequence([row.noise for row in rows], batch_first=True).to(device)
        prompts = pad_sequence([row.prompt_mel for row in rows], batch_first=True).to(device)
        xvectors = torch.stack([row.xvector for row in rows]).to(device)
        valid = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).to(device)

        content = self.encoder_proj(self.encoder(self.input_embedding(tokens), valid))
        speakers = self.spk_embed_affine_layer(F.normalize(xvectors, dim=1))[:, None].expand_as(content)
        prompts = F.pad(prompts, (0, 0, 0, content.shape[1] - prompts.shape[1]))
        padded = min(lengths) < max(lengths)
        mask = valid.repeat_interleave(FRAMES_PER_TOKEN, dim=1)[:, None, None] if padded else None
        mels = self._solve(noise, torch.cat([content, speakers, prompts], dim=-1), mask)
        return [mel[len(row.prompt_mel) : len(row.noise)] for mel, row in zip(mels, rows, strict=True)]

    def _solve(self, state: torch.Tensor, conditions: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        """Euler steps from noise to mel. The state stays in float32 whatever the estimator's type."""
        steps = MEANFLOW_STEPS if self.meanflow else GUIDED_STEPS
        times = torch.linspace(0, 1, steps + 1, dtype=torch.float32, device=state.device)
        branches = 1
        if not self.meanflow:
            times = 1 - (times * 0.5 * torch.pi).cos()
            branches = 2
            conditions = torch.cat([conditions, torch.zeros_like(conditions)])
            mask = None if mask is None else mask.repeat(branches, 1, 1, 1)
        for time, duration in zip(self.estimator.embed_steps(times), times.diff(), strict=True):
            inputs = torch.cat([state.repeat(branches, 1, 1), conditions], dim=-1).to(self.estimator.dtype)
            velocity = self.estimator(inputs, time, mask).float()
            if not self.meanflow:
                conditional, unconditional = velocity.chunk(branches)
                velocity = (1 + GUIDANCE) * conditional - GUIDANCE * unconditional
            state = state + duration * velocity
        return state
