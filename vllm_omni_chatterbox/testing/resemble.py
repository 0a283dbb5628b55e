"""Loads a checkpoint of any size with Resemble's package, chatterbox-tts 0.1.7."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from vllm_omni_chatterbox.checkpoint.adapter import talker_tensors
from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.checkpoint.layout import UNUSED
from vllm_omni_chatterbox.checkpoint.variants import MULTILINGUAL, MULTILINGUAL_V1, ORIGINAL, TURBO
from vllm_omni_chatterbox.checkpoint.weight_file import read_pickled_tensors
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import HEAD_SIZE
from vllm_omni_chatterbox.text.tokenizer import MultilingualTokenizer

# For each text scheme: their class, and the variant whose file names it expects.
_FRONT_ENDS = {
    "english": ("chatterbox.tts", "ChatterboxTTS", ORIGINAL),
    "multilingual": ("chatterbox.mtl_tts", "ChatterboxMultilingualTTS", MULTILINGUAL),
    "gpt2": ("chatterbox.tts_turbo", "ChatterboxTurboTTS", TURBO),
}


def is_installed() -> bool:
    return find_spec("chatterbox") is not None


def load_resemble_model(checkpoint: Checkpoint, device: str = "cpu") -> Any:
    module, class_name, named_like = _FRONT_ENDS[checkpoint.variant.text_scheme]
    files = {path.name: path for path in checkpoint.talker.parent.glob("*_*.json")} | checkpoint.others
    files |= {named_like.talker_file: checkpoint.talker, named_like.s3gen_files[0]: checkpoint.s3gen}
    files[named_like.voice_encoder_files[0]] = checkpoint.voice_encoder
    tokenizer_name = named_like.tokenizer_file_sets[0][0]
    if checkpoint.variant.text_scheme == "multilingual":
        files[tokenizer_name] = next(
            files[name] for name in MultilingualTokenizer.file_names if name in checkpoint.others
        )
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for context in (_sized_for(Weights(checkpoint)), _local_chinese(checkpoint), _any_layout(checkpoint, module)):
            stack.enter_context(context)
        for name, path in files.items():
            Path(folder, name).symlink_to(path.resolve())
        if "vocab.json" in files and "tokenizer_config.json" not in files:  # a file that we do not download
            Path(folder, "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
        model = getattr(import_module(module), class_name).from_local(folder, device)
    model.t3.hp.text_tokens_dict_size = 0  # turns off Multilingual's attention monitor, as their main branch does
    if checkpoint.variant is MULTILINGUAL_V1:  # this step came with v2
        model.tokenizer.preprocess_text = lambda text, **_: text
    if normalise := getattr(model, "norm_loudness", None):
        model.norm_loudness = lambda *args: normalise(*args).astype(np.float32)  # NumPy 2 would make it float64
    return model


@contextmanager
def _sized_for(weights: Weights) -> Iterator[None]:
    """Their constructors know only the published sizes."""
    talker, size = weights.talker_size, weights.s3gen_size
    heads, width = talker.width // HEAD_SIZE, size.encoder_width
    constructors: dict[str, dict[str, Any]] = {
        "t3.modules.cond_enc.Perceiver": {"pre_attention_query_size": talker.width, "embedding_dim": talker.width},
        "s3gen.s3gen.CausalMaskedDiffWithXvec": {"input_size": width},
        "s3gen.s3gen.UpsampleConformerEncoder": {
            "input_size": width,
            "output_size": width,
            "attention_heads": size.encoder_heads,
            "linear_units": size.encoder_mlp_width,
            "num_blocks": size.encoder_layers,
        },
        "s3gen.transformer.upsample_encoder.PreLookaheadLayer": {"channels": width},
        "s3gen.transformer.upsample_encoder.Upsample1D": {"channels": width, "out_channels": width},
        "s3gen.s3gen.ConditionalDecoder": {
            "channels": [size.estimator_width],
            "num_heads": size.estimator_heads,
            "attention_head_dim": size.estimator_head_size,
            "n_blocks": size.estimator_blocks,
            "num_mid_blocks": size.estimator_mid_groups,
        },
        "s3gen.s3gen.HiFTGenerator": {"base_channels": size.vocoder_width},
        "s3gen.s3gen.ConvRNNF0Predictor": {"cond_channels": size.f0_width},
        "s3gen.s3gen.CAMPPlus": {"growth_rate": size.campplus_growth, "init_channels": size.campplus_width},
    }
    backbones = import_module("chatterbox.models.t3.llama_configs").LLAMA_CONFIGS
    llama = {"intermediate_size": talker.mlp_width, "num_hidden_layers": talker.layers}
    llama |= {"num_attention_heads": heads, "num_key_value_heads": heads}
    gpt2 = {"n_embd": talker.width, "n_layer": talker.layers, "n_head": heads}
    tokenizer = {"n_audio_state": size.tokenizer_width, "n_audio_layer": size.tokenizer_layers}
    tokenizer["n_audio_head"] = size.tokenizer_width // HEAD_SIZE
    tokenizer_config = import_module("s3tokenizer.model_v2").S3TokenizerV2.__init__.__defaults__[0]
    with ExitStack() as patches:
        for name, sizes in (("Llama_520M", llama), ("GPT2_medium", gpt2)):
            patches.enter_context(patch.dict(backbones[name], sizes | {"hidden_size": talker.width}))
        patches.enter_context(patch.dict(vars(tokenizer_config), tokenizer))
        config = import_module("chatterbox.models.t3.modules.t3_config").T3Config
        configure = config.__init__
        patches.enter_context(patch.object(config, "__init__", lambda hp, **_: configure(hp, talker.text_vocabulary)))
        for path, sizes in constructors.items():
            module, _, name = f"chatterbox.models.{path}".rpartition(".")
            owner = import_module(module)
            patches.enter_context(patch.object(owner, name, _overriding(getattr(owner, name), sizes)))
        yield


@contextmanager
def _any_layout(checkpoint: Checkpoint, module: str) -> Iterator[None]:
    """They read each part in one format, with no adapter, and want the tensors that synthesis does not use."""
    talker, load_state = talker_tensors(checkpoint.talker, checkpoint.adapter), nn.Module.load_state_dict
    parts = {path.resolve(): path for path in (checkpoint.s3gen, checkpoint.voice_encoder)}

    def reading(theirs: Callable[..., Any], suffix: str) -> Callable[..., Any]:
        def read(link: Path, **options: Any) -> Any:
            if Path(link).resolve() == checkpoint.talker.resolve() and suffix == ".safetensors":
                return dict(talker.read(talker.shapes))
            path = parts.get(Path(link).resolve())
            if path is None or path.suffix == suffix:
                return theirs(link, **options)
            return load_file(path) if suffix == ".pt" else read_pickled_tensors(path)

        return read

    def load_with_unused(network: nn.Module, state: dict[str, Any], **options: Any) -> Any:
        unused = {name: tensor for name, tensor in network.state_dict().items() if name.endswith(UNUSED)}
        return load_state(network, unused | state, **options)

    front_end = import_module(module)
    name = "load_file" if hasattr(front_end, "load_file") else "load_safetensors"
    their_torch = SimpleNamespace(**vars(torch) | {"load": reading(torch.load, ".pt")})
    with (
        patch.object(front_end, "torch", their_torch),
        patch.object(front_end, name, reading(load_file, ".safetensors")),
        patch.object(nn.Module, "load_state_dict", load_with_unused),
    ):
        yield


@contextmanager
def _local_chinese(checkpoint: Checkpoint) -> Iterator[None]:
    """Their tokenizer would download the Cangjie table and a word cutter."""
    module = import_module("chatterbox.models.tokenizers.tokenizer")
    with (
        patch.object(module, "hf_hub_download", lambda **_: checkpoint.others["Cangjie5_TC.json"]),
        patch.object(module.ChineseCangjieConverter, "_init_segmenter"),
    ):
        yield


def _overriding(constructor: Callable[..., Any], sizes: dict[str, Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: constructor(*args, **kwargs | sizes)
