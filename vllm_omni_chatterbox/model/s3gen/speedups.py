"""Faster ways for a GPU. Each is tried against the plain one first, and left out with a warning if it fails."""

from collections.abc import Callable

import torch

from vllm_omni_chatterbox.model.layers import attend, within
from vllm_omni_chatterbox.model.left_out import on_trial
from vllm_omni_chatterbox.model.s3gen.batching import Row
from vllm_omni_chatterbox.model.s3gen.estimator import Attention, AttentionKernel
from vllm_omni_chatterbox.model.s3gen.flow import Flow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT, Snake, SnakeKernel, snake
from vllm_omni_chatterbox.model.s3gen.solver import example_step, example_voice_and_tokens

# Relative errors. A 16-bit network is off by about 2e-3, and a broken one by about 1.
HALF_NETWORK_TOLERANCE = 5e-2
ATTENTION_TOLERANCE = 1e-2
SNAKE_TOLERANCE = 1e-4
TRIAL_LENGTHS = (192, 1, 131, 30)  # a full row, an unused one, and two that end inside a kernel's block


@torch.inference_mode()
def in_half(flow: Flow, device: torch.device, *, encoder: bool) -> Flow:
    """A twin of `flow` that computes in 16 bits, or `flow` itself if that fails."""
    half, lengths = flow, torch.tensor(TRIAL_LENGTHS, device=device)

    def batch(row: Row) -> list[torch.Tensor]:
        return [torch.stack([part] * len(lengths)).to(device) for part in row]

    with on_trial("fp16_estimator"):
        twin = flow.with_half_estimator()
        conditions, state, biases = batch(example_step(flow, max(TRIAL_LENGTHS)))
        ours = twin.velocity(lengths, conditions, state, batch([twin.schedule[0][0]])[0])
        compare(ours, flow.velocity(lengths, conditions, state, biases), HALF_NETWORK_TOLERANCE)
        half = twin
    if encoder and half is not flow:
        with on_trial("fp16_encoder"):
            tokens, valid = batch(example_voice_and_tokens(max(TRIAL_LENGTHS)))[0], within(lengths, max(TRIAL_LENGTHS))
            compare(flow.encode(tokens, valid, half=True), flow.encode(tokens, valid), HALF_NETWORK_TOLERANCE)
            half.half_encoder = True
    return half


@torch.inference_mode()
def use_attention(flow: Flow, load: Callable[[], AttentionKernel], device: torch.device) -> None:
    with on_trial("flash_attention"):
        kernel, lengths, frames = load(), torch.tensor(TRIAL_LENGTHS, device=device), max(TRIAL_LENGTHS)
        layer = next(layer for layer in flow.modules() if isinstance(layer, Attention))
        fused = torch.randn(len(lengths), frames, layer.to_qkv.out_features).to(device, flow.estimator.dtype)
        valid = within(lengths, frames)
        query, key, value = fused.chunk(3, dim=-1)
        ours = kernel(lengths, frames)(query, key, value, layer.heads)
        plain = attend(query.float(), key.float(), value.float(), layer.heads, valid[:, None, None])
        if not ours.isfinite().all():
            raise ArithmeticError("it leaves a row's padding undefined")
        compare(ours * valid[..., None], plain * valid[..., None], ATTENTION_TOLERANCE)
        flow.attention_kernel = kernel


@torch.inference_mode()
def use_snake(hift: HiFT, load: Callable[[], SnakeKernel], device: torch.device) -> None:
    with on_trial("fused_snake"):
        kernel, layers = load(), [layer for layer in hift.modules() if isinstance(layer, Snake)]
        for alpha in {len(layer.alpha): layer.alpha for layer in layers}.values():  # which also compiles each width
            x = 3 * torch.randn(len(TRIAL_LENGTHS), max(TRIAL_LENGTHS), len(alpha)).to(device)
            for lengths in (torch.tensor(TRIAL_LENGTHS, device=device), None):
                compare(kernel(x, alpha, lengths), snake(x, alpha, lengths), SNAKE_TOLERANCE)
        for layer in layers:
            layer.kernel = kernel


def compare(ours: torch.Tensor, plain: torch.Tensor, tolerance: float) -> None:
    """Row by row, or a wrong short row would be lost among the long ones."""
    errors = (ours.float() - plain).flatten(1).norm(dim=1) / plain.flatten(1).norm(dim=1)
    if not (error := float(errors.max())) <= tolerance:
        raise ArithmeticError(f"it differs from the plain way by {error:.1e}")
