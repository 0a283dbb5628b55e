"""The talker's transformer on a CPU, where vLLM's small operators would take as long as reading the weights.

It takes the weights that vLLM's GPT-2 or Llama has loaded, and keeps to vLLM's batches and paged cache.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from vllm.config import VllmConfig
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.layers.layernorm import RMSNorm
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.models.gpt2 import GPT2Block, GPT2Model
from vllm.model_executor.models.llama import LlamaDecoderLayer, LlamaModel

from vllm_omni_chatterbox.kernels import paged_attention, rowwise
from vllm_omni_chatterbox.kernels.compiler import start_threads
from vllm_omni_chatterbox.kernels.crowding import Threads
from vllm_omni_chatterbox.kernels.float16 import HAS_FLOAT16, as_array
from vllm_omni_chatterbox.kernels.linear import Linear, fits
from vllm_omni_chatterbox.model.constants import HEAD_SIZE

logger = logging.getLogger(__name__)

LEAST_WEIGHTS_FOR_THREADS = 10_000_000  # below, a loop is over before a second thread has woken

Norm = tuple[np.ndarray, np.ndarray, float]  # gain, bias and epsilon


@dataclass(frozen=True)
class Layer:
    attention_norm: Norm
    qkv: Linear
    attention: Attention  # vLLM's, which is given the layer's cache
    attention_out: Linear
    mlp_norm: Norm
    mlp_in: Linear
    activation: Callable[[np.ndarray], np.ndarray]
    mlp_out: Linear


class CpuTransformer(nn.Module):
    """Called as vLLM's models are. Weights have `bits` bits, and below 32 the cache has 16. Sums have 32."""

    def __init__(self, model: GPT2Model | LlamaModel, bits: int) -> None:
        super().__init__()
        self.bits = bits
        is_small = sum(each.numel() for each in model.parameters()) < LEAST_WEIGHTS_FOR_THREADS
        self._threads = Threads(1 if is_small else torch.get_num_threads())
        is_gpt2 = isinstance(model, GPT2Model)
        self._layers = (
            [_gpt2_layer(each, bits) for each in model.h]
            if is_gpt2
            else [_llama_layer(each, bits) for each in model.layers]
        )
        self._last_norm = _norm(model.ln_f if is_gpt2 else model.norm)
        self._learned_positions = model.wpe.weight.detach().numpy() if is_gpt2 else None
        self._rotations = None if is_gpt2 else model.layers[0].self_attn.rotary_emb.cos_sin_cache.numpy()
        self.attention_layers = nn.ModuleList(layer.attention for layer in self._layers)  # vLLM's loader looks for them
        if bits < 32 and HAS_FLOAT16:
            for layer in self._layers:
                layer.attention.kv_cache_torch_dtype = torch.float16

    def forward(
        self, ids: None, positions: torch.Tensor, earlier_ranks: None, embeddings: torch.Tensor
    ) -> torch.Tensor:
        """`embeddings` are `[tokens, width]`, or `[tokens, branches, width]`."""
        if not (by_layer := get_forward_context().attn_metadata):  # a dummy run, with no cache
            return torch.zeros_like(embeddings)
        self._threads.adapt()
        batch, places = by_layer[self._layers[0].attention.layer_name], positions.numpy()
        block_tables = batch.block_table.numpy().repeat(np.diff(batch.query_start_loc.numpy()), axis=0)
        rotations = None if self._rotations is None else self._rotations[places]
        stream = embeddings.flatten(0, -2).numpy().copy()
        update = np.zeros_like(stream) if self._learned_positions is None else self._learned_positions[places]
        heads = stream.shape[1] // HEAD_SIZE
        for layer in self._layers:
            qkv = layer.qkv(rowwise.add_and_normalise(stream, update, *layer.attention_norm))
            qkv = qkv.reshape(len(places), -1, 3, heads, HEAD_SIZE)
            if rotations is not None:
                paged_attention.rotate(qkv, rotations)
            cache = as_array(layer.attention.kv_cache)
            attended = paged_attention.attend(qkv, cache, block_tables, places)
            update = layer.attention_out(attended.reshape(stream.shape))
            hidden = layer.mlp_in(rowwise.add_and_normalise(stream, update, *layer.mlp_norm))
            update = layer.mlp_out(layer.activation(hidden))
        return torch.from_numpy(rowwise.add_and_normalise(stream, update, *self._last_norm)).view(embeddings.shape)


def use_cpu_transformer(backbone: nn.Module, config: VllmConfig, bits: int) -> None:
    """Call it once the weights are loaded. A stage config that asks for another of vLLM's ways keeps that way."""
    layers = list(backbone.modules())
    suits = (
        config.model_config.dtype == torch.float32
        and config.model_config.enforce_eager
        and config.cache_config.cache_dtype == "auto"
        and config.parallel_config.world_size == 1
        and all(each.get_attn_backend().get_name() == "CPU_ATTN" for each in layers if isinstance(each, Attention))
        and all(fits(each.weight) for each in layers if isinstance(each, LinearBase))
    )
    if suits and start_threads():
        backbone.model = CpuTransformer(backbone.model, bits)
    elif bits == 8:
        logger.warning("int8_talker is left out: it needs the talker's dtype, eager mode and cache as in cpu.yaml")


def _gpt2_layer(block: GPT2Block, bits: int) -> Layer:
    return Layer(
        _norm(block.ln_1),
        _take(block.attn.c_attn, bits),
        block.attn.attn,
        _take(block.attn.c_proj, bits),
        _norm(block.ln_2),
        _take(block.mlp.c_fc, bits),
        rowwise.gelu,
        _take(block.mlp.c_proj, bits),
    )


def _llama_layer(block: LlamaDecoderLayer, bits: int) -> Layer:
    return Layer(
        _norm(block.input_layernorm),
        _take(block.self_attn.qkv_proj, bits),
        block.self_attn.attn,
        _take(block.self_attn.o_proj, bits),
        _norm(block.post_attention_layernorm),
        _take(block.mlp.gate_up_proj, bits),
        rowwise.gated_silu,
        _take(block.mlp.down_proj, bits),
    )


def _norm(norm: nn.LayerNorm | RMSNorm) -> Norm:
    gain = norm.weight.detach().numpy()
    if isinstance(norm, nn.LayerNorm):
        return gain, norm.bias.detach().numpy(), norm.eps
    return gain, np.empty(0, np.float32), norm.variance_epsilon


def _take(layer: LinearBase, bits: int) -> Linear:
    """Frees the float32 weights at once, so that the whole talker is never held twice."""
    packed = Linear(layer.weight.data, layer.bias, bits)
    layer.weight.data = torch.empty(0)
    return packed
