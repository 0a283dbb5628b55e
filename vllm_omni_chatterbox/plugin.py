"""Registers the two stages with vLLM and vLLM-Omni."""

import os
import sys
from functools import cache
from importlib.metadata import entry_points

NAME = "chatterbox_omni"


@cache
def register() -> None:
    """The `vllm.general_plugins` entry point. It runs in every process."""
    from vllm import ModelRegistry
    from vllm.transformers_utils.config import register_config_parser
    from vllm_omni.config.pipeline_registry import register_pipeline
    from vllm_omni.distributed.omni_connectors.factory import OmniConnectorFactory
    from vllm_omni.entrypoints.openai.tts_adapters import register_tts_adapter
    from vllm_omni.model_executor.models import OmniModelRegistry

    from vllm_omni_chatterbox.checkpoint.locate import looks_like_checkpoint
    from vllm_omni_chatterbox.host.adapter import ChatterboxAdapter
    from vllm_omni_chatterbox.host.config_parser import ChatterboxConfigParser
    from vllm_omni_chatterbox.host.cpu.connector import SlowPollingConnector
    from vllm_omni_chatterbox.host.mooncake import MooncakeChunkConnector
    from vllm_omni_chatterbox.host.pipeline import pipeline
    from vllm_omni_chatterbox.stages.code2wav.model import ChatterboxCode2Wav
    from vllm_omni_chatterbox.stages.talker.model import ChatterboxTalker

    register_config_parser(NAME)(ChatterboxConfigParser)
    register_pipeline(pipeline())
    for connector in (SlowPollingConnector, MooncakeChunkConnector):
        OmniConnectorFactory.register_connector(connector.__name__, connector)
    register_tts_adapter(ChatterboxAdapter)
    # Classes, since vLLM would inspect a "module:Class" string in one more process.
    for registry in (ModelRegistry, OmniModelRegistry):
        for model in (ChatterboxTalker, ChatterboxCode2Wav):
            registry.register_model(model.__name__, model)
    if "serve" in sys.argv:
        for argument in filter(looks_like_checkpoint, (word.removeprefix("--model=") for word in sys.argv)):
            _register_folder(argument)


def claim_folder(folder: str) -> None:
    """Have vLLM-Omni run `folder` with our pipeline."""
    register()
    if os.path.isdir(folder):
        _register_folder(folder)


def installed_plugin_names() -> list[str]:
    """`VLLM_PLUGINS` must be set to load an endpoint plugin, and then it filters every other kind too."""
    groups = [group for group in entry_points().groups if group.startswith(("vllm.", "vllm_omni."))]
    others = [point.name for group in groups if group != "vllm.endpoint_plugins" for point in entry_points(group=group)]
    return sorted({NAME, *others})


def _register_folder(folder: str) -> None:
    # With no config.json, vLLM-Omni takes the pipeline whose key is the longest part of the folder's
    # name. It ignores underscores, and one keeps the key clear of its own.
    from vllm_omni.config.pipeline_registry import OMNI_PIPELINES, register_pipeline

    from vllm_omni_chatterbox.host.pipeline import pipeline

    if (key := os.path.basename(folder.rstrip("/")) + "_") not in OMNI_PIPELINES:
        register_pipeline(pipeline(), model_type=key)
