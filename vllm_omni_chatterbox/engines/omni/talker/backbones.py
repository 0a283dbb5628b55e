"""vLLM's Llama and GPT-2 behind one call: rows of embeddings in, hidden states out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from vllm.config import VllmConfig, get_current_vllm_config
from vllm.model_executor.layers.attention import Attention
from vllm.model_executor.models.gpt2 import GPT2Model
from vllm.model_executor.models.llama import LlamaAttention, LlamaDecoderLayer, LlamaModel

from vllm_omni_chatterbox.model.t3.embeddings import guided
from vllm_omni_chatterbox.stages.talker.transfer import to_device

BRANCHES = 2
# The others size some buffers by the config's head count, which is half of ours.
BACKENDS_THAT_ASK_THE_LAYERS = ("FLASH_ATTN", "CPU_ATTN")


class Gpt2Backbone(nn.Module):
    def __init__(self, vllm_config: VllmConfig, prefix: str) -> None:
        super().__init__()
        self.model = GPT2Model(vllm_config=vllm_config, prefix=f"{prefix}.model")
        self.model.wte = nn.Identity()
        for block in self.model.h:  # the same function in one kernel, where vLLM's takes eight on a CPU
            block.mlp.act = nn.GELU(approximate="tanh")

    def pack(self, rows: torch.Tensor, cfg_weights: Sequence[float] | torch.Tensor) -> torch.Tensor:
        return rows[:, 0]

    def forward(self, positions: torch.Tensor, packed: torch.Tensor) -> torch.Tensor:
        return self.model(None, positions, None, packed)


class GuidedLlamaBackbone(nn.Module):
    """Runs both branches of classifier-free guidance inside one sequence.

    Hidden states are `[tokens, 2, width]`, and attention sees the second branch as further heads.
    So the scheduler, the KV cache and the sampler all see one ordinary request.
    """

    def __init__(self, vllm_config: VllmConfig, prefix: str) -> None:
        super().__init__()
        layer = partial(LlamaDecoderLayer, attn_layer_type=BranchedAttention)
        self.model = LlamaModel(vllm_config=vllm_config, prefix=f"{prefix}.model", layer_type=layer)
        self.model.embed_tokens = nn.Identity()
        # A CUDA graph replays fixed addresses, so the input cannot be a fresh tensor.
        shape = (vllm_config.scheduler_config.max_num_batched_tokens, BRANCHES, self.model.config.hidden_size)
        self._branches = torch.zeros(shape)

    def pack(self, rows: torch.Tensor, cfg_weights: Sequence[float] | torch.Tensor) -> torch.Tensor:
        """One weight for each row, or one for all."""
        weights = to_device(cfg_weights, rows.dtype, rows.device).expand(len(rows))
        return torch.cat([rows.flatten(1), weights[:, None]], dim=1)

    def forward(self, positions: torch.Tensor, packed: torch.Tensor) -> torch.Tensor:
        branches = self._branches[: len(packed)]
        branches.flatten(1).copy_(packed[:, :-1])
        return guided(self.model(None, positions, None, branches).float(), packed[:, -1]).to(packed.dtype)


class BranchedAttention(LlamaAttention):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        name = f"{kwargs['prefix']}.attn"
        # The KV cache is sized from the layers in this table, which takes no name twice.
        del get_current_vllm_config().compilation_config.static_forward_context[name]
        self.attn = Attention(
            BRANCHES * self.num_heads,
            self.head_dim,
            self.scaling,
            num_kv_heads=BRANCHES * self.num_kv_heads,
            cache_config=kwargs["cache_config"],
            quant_config=kwargs["quant_config"],
            prefix=name,
        )
        check_backend(self.attn.get_attn_backend().get_name())

    def forward(self, positions: torch.Tensor, hidden_states: torch.Tensor) -> torch.Tensor:
        fused, _ = self.qkv_proj(hidden_states)
        query, key, value = (part.flatten(1) for part in fused.split([self.q_size, self.kv_size, self.kv_size], dim=-1))
        query, key = self.rotary_emb(positions, query, key)
        output, _ = self.o_proj(self.attn(query, key, value).unflatten(1, (BRANCHES, self.q_size)))
        return output


def check_backend(name: str) -> None:
    if name not in BACKENDS_THAT_ASK_THE_LAYERS:
        raise ValueError(
            f"the attention backend {name} would misread this talker's two guidance branches. Set the talker's "
            "attention_backend to FLASH_ATTN (it needs an Ampere GPU or later), or use the turbo or nano model."
        )


BACKBONES: dict[str, type[GuidedLlamaBackbone | Gpt2Backbone]] = {"llama": GuidedLlamaBackbone, "gpt2": Gpt2Backbone}
