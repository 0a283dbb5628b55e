"""Puts Chatterbox into the registries of vLLM and vLLM-Omni, by dotted strings."""

import os
from functools import cache, partial
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from vllm_omni_chatterbox.engines.omni import patches
from vllm_omni_chatterbox.engines.omni.cpu.threads import thread_settings

NAME = "chatterbox_omni"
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
    if folders := patches.folders_being_served():
        from vllm_omni_chatterbox.checkpoint.locate import looks_like_checkpoint

        for folder in filter(looks_like_checkpoint, folders):
            _register_folder(folder)


def claim_folder(folder: str) -> None:
    """Have vLLM-Omni run `folder` with our pipeline."""
    register_names()
    if os.path.isdir(folder):
        _register_folder(folder)


def installed_plugin_names() -> list[str]:
    """`VLLM_PLUGINS` must be set to load an endpoint plugin, and then it filters every other kind too."""
    groups = [group for group in entry_points().groups if group.startswith(("vllm.", "vllm_omni."))]
    others = [point.name for group in groups if group != "vllm.endpoint_plugins" for point in entry_points(group=group)]
    return sorted({NAME, *others})


@cache
def _activate() -> None:
    from vllm.platforms import current_platform

    # Classes, since vLLM would inspect a dotted string in one more process.
    _register_models({name: resolve_name(path) for name, path in MODELS.items()})
    if current_platform.is_cpu():
        patches.keep_workers_in_their_stages()
        os.environ.update(thread_settings() | os.environ)
    has_our_routes = NAME in os.environ.get("VLLM_PLUGINS", "").split(",")  # they take the adapter's place
    if patches.serves_http() and not has_our_routes:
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
