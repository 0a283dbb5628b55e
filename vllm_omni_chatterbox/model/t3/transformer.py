"""The talker's transformer, GPT-2 or Llama, in plain PyTorch for any device. A subclass may replace its operators.

Each layer has a paged cache, `[blocks, branches * heads, tokens, 2 * HEAD_SIZE]`, with each key before its value.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import HEAD_SIZE, LLAMA_ROPE, NORM_EPSILON
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions
from vllm_omni_chatterbox.model.layers import rotated

Array = Any  # what the operators work on; here, a tensor
Operator = Callable[[Array], Array]
Attend = Callable[[Array, torch.Tensor], Array]  # takes `[tokens, branches, 3, heads, HEAD_SIZE]` and a layer's cache
Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Layer:
    attention_norm: tuple[Array, Array]  # a gain and a bias; an RMS norm's bias is empty
    qkv: Operator
    attention_out: Operator
    mlp_norm: tuple[Array, Array]
    mlp_in: Operator
    mlp_out: Operator


class Transformer:
    """Products and the cache are in `dtype`. The residual stream and the norms are in float32."""

    def __init__(
        self,
        size: TalkerDimensions,
        tensors: Iterable[tuple[str, torch.Tensor]],
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        """`tensors` come layer by layer, so that the talker is never held twice."""
        self.size, self.device, self.dtype, self._is_gpt2 = size, device, dtype, size.backbone == "gpt2"
        self._layers: list[Layer] = []
        others: dict[str, torch.Tensor] = {}
        for prefix, group in groupby(tensors, lambda named: _layer_prefix(named[0])):
            if prefix:
                own = {name.removeprefix(prefix): tensor for name, tensor in group}
                self._layers.append(self._gpt2_layer(own) if self._is_gpt2 else self._llama_layer(own))
            else:
                others |= {name: tensor.clone() for name, tensor in group}
        self._last_norm = self._norm(others, "ln_f" if self._is_gpt2 else "norm")
        self._learned_positions = others.get("wpe.weight")

    def __call__(
        self, rows: torch.Tensor, positions: torch.Tensor, block_tables: torch.Tensor, caches: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """From embeddings to hidden states, both `[tokens, branches, width]`. Only the caches are on the device.

        `block_tables` has a row for each request, and all requests have equally many of the tokens.
        """
        stream = self._array(rows.flatten(0, -2))
        if self._learned_positions is None:
            update, rotations = self._array(torch.zeros(stream.shape)), self._array(_rotations(positions))
        else:
            update, rotations = self._array(self._learned_positions[positions]), None
        attend = self._attention(positions, block_tables, caches[0].shape[2])
        activation = self._gelu if self._is_gpt2 else self._gated_silu
        for layer, cache in zip(self._layers, caches, strict=True):
            qkv = layer.qkv(self._add_and_normalise(stream, update, *layer.attention_norm, NORM_EPSILON))
            qkv = qkv.reshape(len(positions), -1, 3, self.size.width // HEAD_SIZE, HEAD_SIZE)
            if rotations is not None:
                self._rotate(qkv, rotations)
            update = layer.attention_out(attend(qkv, cache).reshape(stream.shape))
            hidden = layer.mlp_in(self._add_and_normalise(stream, update, *layer.mlp_norm, NORM_EPSILON))
            update = layer.mlp_out(activation(hidden))
        hidden = self._add_and_normalise(stream, update, *self._last_norm, NORM_EPSILON)
        return torch.as_tensor(hidden).cpu().view(rows.shape)

    def _gpt2_layer(self, tensors: Tensors) -> Layer:
        def linear(name: str) -> Operator:
            return self._linear(tensors[f"{name}.weight"].T, tensors[f"{name}.bias"])

        attention = self._norm(tensors, "ln_1"), linear("attn.c_attn"), linear("attn.c_proj")
        return Layer(*attention, self._norm(tensors, "ln_2"), linear("mlp.c_fc"), linear("mlp.c_proj"))

    def _llama_layer(self, tensors: Tensors) -> Layer:
        def linear(block: str, *names: str) -> Operator:
            return self._linear(torch.cat([tensors[f"{block}.{name}_proj.weight"] for name in names]), None)

        attention = self._norm(tensors, "input_layernorm"), linear("self_attn", *"qkv"), linear("self_attn", "o")
        mlp = self._norm(tensors, "post_attention_layernorm"), linear("mlp", "gate", "up"), linear("mlp", "down")
        return Layer(*attention, *mlp)

    def _norm(self, tensors: Tensors, name: str) -> tuple[Array, Array]:
        return self._array(tensors[f"{name}.weight"]), self._array(tensors.get(f"{name}.bias", torch.empty(0)))

    # The operators.

    def _array(self, tensor: torch.Tensor) -> Array:
        return tensor.to(self.device, copy=True)

    def _linear(self, weight: torch.Tensor, bias: torch.Tensor | None) -> Operator:
        dtype, matrix = self.dtype, self._array(weight.to(self.dtype).contiguous())
        shift = None if bias is None else self._array(bias.to(dtype))
        return lambda x: F.linear(x.to(dtype), matrix, shift)

    def _attention(self, positions: torch.Tensor, block_tables: torch.Tensor, block_size: int) -> Attend:
        by_request = positions.view(len(block_tables), -1)
        blocks = self._array(block_tables.gather(1, by_request // block_size).flatten())
        slots, tables = self._array(positions % block_size), self._array(block_tables)
        visible = self._array(torch.arange(block_tables.shape[1] * block_size) <= by_request[:, None, :, None])
        unwritten = ~visible[:, :, -1, :, None]  # it may hold NaN, which a mask alone would let through

        def attend(qkv: torch.Tensor, cache: torch.Tensor) -> torch.Tensor:
            query, key, value = (part.flatten(1, 2) for part in qkv.unbind(2))
            cache[blocks, :, slots] = torch.cat([key, value], dim=-1)
            keys, values = cache[tables].transpose(1, 2).flatten(2, 3).masked_fill_(unwritten, 0).chunk(2, dim=-1)
            queries = query.unflatten(0, by_request.shape).transpose(1, 2)
            return F.scaled_dot_product_attention(queries, keys, values, visible).transpose(1, 2)

        return attend

    @staticmethod
    def _add_and_normalise(stream: Array, update: Array, gain: Array, bias: Array, epsilon: float) -> Array:
        stream += update
        if len(bias):
            return F.layer_norm(stream, gain.shape, gain, bias, epsilon)
        return F.rms_norm(stream, gain.shape, gain, epsilon)

    @staticmethod
    def _rotate(qkv: Array, rotations: Array) -> None:
        qkv[:, :, :2] = rotated(qkv[:, :, :2], *rotations[:, None, None, None].chunk(2, dim=-1))

    @staticmethod
    def _gelu(x: Array) -> Array:
        return F.gelu(x, approximate="tanh")

    @staticmethod
    def _gated_silu(x: Array) -> Array:
        gate, up = x.chunk(2, dim=-1)
        return F.silu(gate) * up


def _layer_prefix(name: str) -> str:
    """Such as `h.3.`, or nothing for a tensor outside the layers."""
    first, second, *_ = name.split(".")
    return f"{first}.{second}." if second.isdecimal() else ""


def _rotations(positions: torch.Tensor) -> torch.Tensor:
    """For each position, the cosines and then the sines. Llama 3 slows its long waves down."""
    rope = LLAMA_ROPE
    speeds = 1 / rope["rope_theta"] ** (torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    cycles = speeds * rope["original_max_position_embeddings"] / (2 * torch.pi)
    kept = ((cycles - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clamp(0, 1)
    angles = positions[:, None] * (speeds / rope["factor"]).lerp(speeds, kept)
    return torch.cat([angles.cos(), angles.sin()], dim=1)
