"""The config that vLLM wants, read off the talker's tensors: the published folders have no config.json."""

from pathlib import Path
from typing import Any

from transformers import GPT2Config, LlamaConfig, PreTrainedConfig

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import GPT2_POSITIONS, HEAD_SIZE, LLAMA_ROPE, NORM_EPSILON
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions


def read_config(model: str | Path) -> tuple[dict[str, Any], PreTrainedConfig]:
    size = Weights(locate(Path(model))).talker_size
    config_class, fields = {"llama": (LlamaConfig, _llama), "gpt2": (GPT2Config, _gpt2)}[size.backbone]
    config = config_class(
        architectures=["ChatterboxTalker"],
        vocab_size=max(size.text_vocabulary, size.speech_vocabulary),  # a prompt holds ids of both kinds
        bos_token_id=None,
        eos_token_id=None,
        **fields(size),
    )
    return config.to_dict(), config


def _llama(size: TalkerDimensions) -> dict[str, Any]:
    return {
        "hidden_size": size.width,
        "intermediate_size": size.mlp_width,
        "num_hidden_layers": size.layers,
        "num_attention_heads": size.width // HEAD_SIZE,
        "num_key_value_heads": size.width // HEAD_SIZE,
        "head_dim": HEAD_SIZE,
        "rms_norm_eps": NORM_EPSILON,
        "max_position_embeddings": 16384,
        "rope_parameters": {"rope_type": "llama3", **LLAMA_ROPE},
        # The width of the runner's `inputs_embeds`: both branches, and the guidance weight.
        "projection_size": 2 * size.width + 1,
    }


def _gpt2(size: TalkerDimensions) -> dict[str, Any]:
    return {
        "n_embd": size.width,
        "n_inner": size.mlp_width,
        "n_layer": size.layers,
        "n_head": size.width // HEAD_SIZE,
        "n_positions": GPT2_POSITIONS,
    }
