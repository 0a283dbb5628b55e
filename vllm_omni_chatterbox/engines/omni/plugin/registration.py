"""Puts Chatterbox into the registries of vLLM and vLLM-Omni, by dotted strings."""

import os
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from vllm_omni_chatterbox.engines.omni import patches
from vllm_omni_chatterbox.engines.threads import thread_settings

NAME = "chatterbox_omni"
PUBLISHER = "resembleai/"
MODELS = {
    "ChatterboxTalker": "vllm_omni_chatterbox.engines.omni.talker.model:ChatterboxTalker",
    "ChatterboxCode2Wav": "vllm_omni_chatterbox.engines.omni.code2wav.model:ChatterboxCode2Wav",
}
CONNECTORS = {
    "PacedPollingConnector": "vllm_omni_chatterbox.engines.omni.connectors.polling:PacedPollingConnector",
    "SlowPollingConnector": "vllm_omni_chatterbox.engines.omni.connectors.polling:SlowPollingConnector",
    "MooncakeChunkConnector": "vllm_omni_chatterbox.engines.omni.connectors.mooncake:MooncakeChunkConnector",
}
ADAPTER = "vllm_omni_chatterbox.engines.omni.adapter:ChatterboxAdapter"
CONFIG_READER = "vllm_omni_chatterbox.engines.omni.plugin.config:read_config"


@cache
def register_names() -> None:
    from vllm.transformers_utils.config import register_config_parser
    from vllm.transformers_utils.config_parser_base import ConfigParserBase
    from vllm_omni.config.pipeline_registry import register_pipeline
    from vllm_omni.distributed.omni_connectors.factory import OmniConnectorFactory

    from vllm_omni_chatterbox.engines.omni.plugin.pipeline import pipeline

    @register_config_parser(NAME)
    class ChatterboxConfigParser(ConfigParserBase):
        """Chosen by `config_format` in the stage configs, so it is the first to learn that our model is wanted."""

        def parse(self, model: str, *args: Any, **kwargs: Any) -> Any:
            _activate()
            return resolve_name(CONFIG_READER)(model)

    _register_models(MODELS)
    register_pipeline(pipeline(NAME))
    for name, path in CONNECTORS.items():
        OmniConnectorFactory.register_connector(name, partial(_construct, path))
    claim_served_models()


def claim_served_models() -> None:
    """Those on the command line of `vllm serve`."""
    for word in filter(_is_chatterbox, patches.words_being_served()):
        _claim(word)


def claim_model(model: str) -> None:
    """Have vLLM-Omni run `model`, a folder or a published hub id, with our pipeline."""
    register_names()
    _claim(model)


@cache
def find_our_base_configs() -> None:
    from vllm_omni_chatterbox.engines.omni.plugin.pipeline import shipped_stage_configs

    patches.look_for_base_configs_among(shipped_stage_configs())


def _is_chatterbox(word: str) -> bool:
    if not (os.path.isdir(word) or word.lower().startswith(PUBLISHER)):  # spares other models the imports
        return False
    from vllm_omni_chatterbox.checkpoint.locate import is_published_id, looks_like_checkpoint

    return looks_like_checkpoint(word) or is_published_id(word)


def _claim(model: str) -> None:
    find_our_base_configs()
    if os.path.isdir(model):
        _register_folder(model)
    elif _is_chatterbox(model):
        _download_published_models_ourselves()


@cache
def _download_published_models_ourselves() -> None:
    from vllm_omni_chatterbox.checkpoint.locate import engine_folder, is_published_id, locate

    def folder_of(model: str) -> str | None:
        if os.path.exists(model) or not is_published_id(model):
            return None
        _register_folder(folder := str(engine_folder(locate(model))))
        return folder

    patches.download_with(folder_of)


@cache
def _activate() -> None:
    from vllm.platforms import current_platform

    # Classes, since vLLM would inspect a dotted string in one more process.
    _register_models({name: resolve_name(path) for name, path in MODELS.items()})
    if current_platform.is_cpu():
        patches.keep_workers_in_their_stages()
        os.environ.update(thread_settings() | os.environ)
    if patches.serves_http():
        from vllm_omni.entrypoints.openai.tts_adapters import register_tts_adapter

        register_tts_adapter(resolve_name(ADAPTER))


def _register_models(models: dict[str, Any]) -> None:
    from vllm import ModelRegistry
    from vllm_omni.model_executor.models import OmniModelRegistry

    for registry in (ModelRegistry, OmniModelRegistry):
        for name, model in models.items():
            registry.register_model(name, model)


def _register_folder(folder: str) -> None:
    from vllm_omni.config.pipeline_registry import OMNI_PIPELINES, register_pipeline

    from vllm_omni_chatterbox.engines.omni.plugin.pipeline import pipeline

    # With no config.json, vLLM-Omni takes the pipeline whose key is the longest part of the folder's
    # name. It ignores underscores, and one keeps the key clear of its own.
    if (key := os.path.basename(folder.rstrip("/")) + "_") not in OMNI_PIPELINES:
        register_pipeline(pipeline(NAME), model_type=key)


def _construct(path: str, config: dict[str, Any]) -> Any:
    return resolve_name(path)(config)
