"""Puts the CPU's transformer in the place of vLLM's GPT-2 or Llama. It keeps to vLLM's batches and paged cache."""

import logging

import torch
from torch import nn
from vllm.config import VllmConfig
from vllm.forward_context import get_forward_context
from vllm.model_executor.layers.attention import Attention

from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.kernels.transformer import CpuTransformer

logger = logging.getLogger(__name__)


class CpuModel(nn.Module):
    """Called as vLLM's models are. It keeps their attention layers, to which vLLM gives the cache."""

    def __init__(self, transformer: CpuTransformer, attention_layers: list[Attention]) -> None:
        super().__init__()
        self._transformer, self.bits, self._layers = transformer, transformer.bits, attention_layers
        self.attention_layers = nn.ModuleList(attention_layers)  # vLLM's loader looks for them
        for layer in attention_layers:
            layer.kv_cache_torch_dtype = transformer.dtype

    def forward(
        self, ids: None, positions: torch.Tensor, earlier_ranks: None, embeddings: torch.Tensor
    ) -> torch.Tensor:
        if not (by_layer := get_forward_context().attn_metadata):  # a dummy run, with no cache
            return torch.zeros_like(embeddings)
        batch = by_layer[self._layers[0].layer_name]
        tables = batch.block_table.repeat_interleave(batch.query_start_loc.diff(), dim=0)
        return self._transformer(embeddings, positions, tables, [layer.kv_cache for layer in self._layers])


def load_cpu_model(theirs: nn.Module, weights: Weights, config: VllmConfig, bits: int) -> CpuModel | None:
    """None if the stage config asks for another of vLLM's ways."""
    attention_layers = [layer for layer in theirs.modules() if isinstance(layer, Attention)]
    suits = (
        config.model_config.dtype == torch.float32
        and config.model_config.enforce_eager
        and config.model_config.quantization is None
        and config.cache_config.cache_dtype == "auto"
        and config.parallel_config.world_size == 1
        and all(layer.get_attn_backend().get_name() == "CPU_ATTN" for layer in attention_layers)
    )
    if suits and CpuTransformer.suits(weights.talker_size):
        return CpuModel(CpuTransformer(weights.talker_size, weights.backbone_tensors(), bits), attention_layers)
    if bits == 8:
        logger.warning("int8_talker is left out: it needs the talker's dtype, eager mode and cache as in cpu.yaml")
    return None
