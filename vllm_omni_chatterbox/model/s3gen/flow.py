"""Speech tokens to mel frames, by flow matching. Rows of any length share one solve."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial
from typing import NamedTuple, cast

import torch
from torch import nn
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, FRAMES_PER_TOKEN, MEL_BANDS, XVECTOR_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.layers import within
from vllm_omni_chatterbox.model.s3gen.estimator import Attend, AttentionKernel, Estimator, Padding
from vllm_omni_chatterbox.model.s3gen.flow_encoder import FlowEncoder
from vllm_omni_chatterbox.model.steps import Steps, finish

GUIDANCE = 0.7
GUIDED_STEPS = 10
MEANFLOW_STEPS = 2
CONDITION_CHANNELS = 3 * MEL_BANDS

Velocity = Callable[[torch.Tensor, torch.Tensor, int], torch.Tensor]  # from the state, time biases and unwanted frames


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
        self.half_encoder = False
        self.attention_kernel: AttentionKernel | None = None

    @property
    def estimator(self) -> Estimator:
        return cast(Estimator, self.decoder["estimator"])

    def with_half_estimator(self) -> "Flow":
        """A twin that shares every other weight."""
        shared = {id(layer): layer for layer in self.children() if layer is not self.decoder}
        twin = copy.deepcopy(self, shared)
        twin.estimator.half()
        vars(twin).pop("schedule", None)
        return twin

    def forward(
        self,
        lengths: torch.Tensor | None,
        tokens: torch.Tensor,
        prompt_mels: torch.Tensor,
        xvectors: torch.Tensor,
        noise: torch.Tensor,
    ) -> torch.Tensor:
        """Padded `FlowRow`s in, `[batch, frames, bands]` out. The voice prompt's frames there mean nothing."""
        frames = None if lengths is None else FRAMES_PER_TOKEN * lengths
        velocity = partial(self.velocity, frames, self.conditions(lengths, tokens, prompt_mels, xvectors))
        prompt_frames = prompt_mels.shape[1] if lengths is None and len(tokens) == 1 else 0  # padding hides it
        return finish(self.integrate(noise, velocity, prompt_frames))

    def conditions(
        self, lengths: torch.Tensor | None, tokens: torch.Tensor, prompt_mels: torch.Tensor, xvectors: torch.Tensor
    ) -> torch.Tensor:
        """What every step is given for each frame: the content, the speaker and the voice prompt's mel."""
        valid = torch.ones_like(tokens, dtype=torch.bool) if lengths is None else within(lengths, tokens.shape[1])
        content = self.encode(tokens, valid, half=self.half_encoder)
        speakers = self.spk_embed_affine_layer(F.normalize(xvectors, dim=1))[:, None].expand_as(content)
        prompts = F.pad(prompt_mels, (0, 0, 0, content.shape[1] - prompt_mels.shape[1]))
        return torch.cat([content, speakers, prompts], dim=-1)

    def encode(self, tokens: torch.Tensor, valid: torch.Tensor, *, half: bool = False) -> torch.Tensor:
        """With `half`, products are in 16 bits. On a GPU the norms and the sums between layers stay in float32."""
        with torch.autocast(tokens.device.type, torch.float16, cache_enabled=False) if half else nullcontext():
            encoded = self.encoder(self.input_embedding(tokens), valid)
        return self.encoder_proj(encoded.float())

    def velocity(
        self,
        lengths: torch.Tensor | None,
        conditions: torch.Tensor,
        state: torch.Tensor,
        time_biases: torch.Tensor,
        unwanted: int = 0,
        attend: Attend | None = None,
    ) -> torch.Tensor:
        """`lengths` count frames. Every row of `time_biases` is the same. `attend` replaces each layer's own."""
        if not self.meanflow:
            conditions, state = torch.cat([conditions, torch.zeros_like(conditions)]), state.repeat(2, 1, 1)
            lengths = None if lengths is None else lengths.repeat(2)
        inputs = torch.cat([state, conditions], dim=-1).to(self.estimator.dtype)
        padding = attend or self._padding(lengths, state.shape[1])
        velocity = self.estimator(inputs, time_biases[0], padding, unwanted).float()
        if self.meanflow:
            return velocity
        conditional, unconditional = velocity.chunk(2)
        return (1 + GUIDANCE) * conditional - GUIDANCE * unconditional

    def integrate(self, state: torch.Tensor, velocity: Velocity, prompt_frames: int) -> Steps[torch.Tensor]:
        """Euler steps from noise to mel. The state stays in float32 whatever the estimator's type."""
        for step, (time_biases, duration) in enumerate(self.schedule, 1):
            yield
            unwanted = prompt_frames if step == self.steps else 0
            state = state + duration * velocity(state, time_biases.expand(len(state), -1, -1), unwanted)
        return state

    def _padding(self, lengths: torch.Tensor | None, frames: int) -> Padding:
        if lengths is None:
            return None
        if self.attention_kernel:
            return self.attention_kernel(lengths, frames)
        valid = within(lengths, frames)[:, None, None]
        # Attention would turn a mask of truth values into this in every layer.
        return torch.zeros_like(valid, dtype=self.estimator.dtype).masked_fill(~valid, -torch.inf)

    @cached_property
    def schedule(self) -> list[tuple[torch.Tensor, float]]:
        """Each step's time biases and duration."""
        times = torch.linspace(0, 1, self.steps + 1, dtype=torch.float32, device=self.input_embedding.weight.device)
        if not self.meanflow:
            times = 1 - (times * 0.5 * torch.pi).cos()
        return list(zip(self.estimator.time_biases(times), times.diff().tolist(), strict=True))
