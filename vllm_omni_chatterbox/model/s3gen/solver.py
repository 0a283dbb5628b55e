"""The flow on batches. A graph holds one Euler step, so ten steps cost no more start-up or memory than one."""

from collections.abc import Collection, Mapping, Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, FRAMES_PER_TOKEN, MEL_BANDS, XVECTOR_SIZE
from vllm_omni_chatterbox.model.graphs import Capture
from vllm_omni_chatterbox.model.layers import upload
from vllm_omni_chatterbox.model.s3gen.batching import Batched, Row
from vllm_omni_chatterbox.model.s3gen.flow import CONDITION_CHANNELS, Flow, FlowRow
from vllm_omni_chatterbox.model.s3gen.shapes import FLOW_OVERHEAD, Shape, plan_groups
from vllm_omni_chatterbox.model.steps import Steps


class Solver:
    def __init__(self, flow: Flow, device: torch.device, max_frames: int) -> None:
        self.flow, self._device, self._max_frames = flow, device, max_frames
        self._encoder = Batched("flow's encoder", flow.conditions, device)
        self._estimator = Batched("flow's estimator", flow.velocity, device)

    def add_graphs(self, shapes: Collection[Shape], capture: Capture) -> int:
        in_tokens = [(rows, frames // FRAMES_PER_TOKEN) for rows, frames in shapes]
        self._encoder.add_graphs(in_tokens, example_voice_and_tokens, capture)
        self._estimator.add_graphs(shapes, lambda frames: example_step(self.flow, frames), capture)
        return len(self._encoder.shapes) + len(self._estimator.shapes)

    def groups(self, frames: Mapping[int, int]) -> list[list[int]]:
        return plan_groups(frames, self._estimator.shapes, FLOW_OVERHEAD, self._max_frames)

    def __call__(self, rows: Sequence[FlowRow]) -> Steps[list[torch.Tensor]]:
        """The mel of each row's new tokens."""
        lengths = [row.noise.shape[0] for row in rows]
        conditions = self._encoder([(row.tokens, row.prompt_mel, row.xvector) for row in rows])[:, : max(lengths)]
        step = self._estimator.given(lengths, conditions)

        def velocity(state: torch.Tensor, time_biases: torch.Tensor, unwanted: int) -> torch.Tensor:
            return step(state, time_biases, unwanted=unwanted)[:, : max(lengths)]

        noise = upload(pad_sequence([row.noise for row in rows], batch_first=True), self._device)
        mels = yield from self.flow.integrate(noise, velocity, len(rows[0].prompt_mel) if len(rows) == 1 else 0)
        return [mel[row.prompt_mel.shape[0] : end] for mel, row, end in zip(mels, rows, lengths, strict=True)]


def example_voice_and_tokens(tokens: int) -> Row:
    prompt_mel = torch.randn(FRAMES_PER_TOKEN * tokens, MEL_BANDS) - 5  # a graph needs room for the longest
    return torch.randint(AUDIO_TOKENS, (tokens,)), prompt_mel, torch.randn(XVECTOR_SIZE)


def example_step(flow: Flow, frames: int) -> Row:
    return torch.randn(frames, CONDITION_CHANNELS), torch.randn(frames, MEL_BANDS), flow.schedule[0][0]
