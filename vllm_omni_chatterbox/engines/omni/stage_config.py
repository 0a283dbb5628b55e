"""Reads a stage config, with the settings laid over it, and writes it where vLLM-Omni can find it."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.checkpoint.files import cache_folder
from vllm_omni_chatterbox.engines.omni.plugin.registration import find_our_base_configs
from vllm_omni_chatterbox.settings import SECTION, Settings

StageConfig = dict[str, Any]


def read_stage_config(base: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> StageConfig:
    """`base` is a file, or the name of a shipped one, or None for this machine's default."""
    from vllm_omni.config import stage_config

    from vllm_omni_chatterbox.engines.omni.plugin.pipeline import default_stage_config, shipped_stage_configs

    shipped = {name: path for name, path in shipped_stage_configs().items() if name != "base"}
    path = default_stage_config() if base is None else shipped.get(str(base)) or Path(base).absolute()
    if not path.is_file():
        raise ValueError(f"the stage config {base} is no file, nor one of {', '.join(sorted(shipped))}")
    find_our_base_configs()
    config = stage_config.resolve_deploy_yaml(path)
    for connector in config.get("connectors", {}).values():
        extra = connector.setdefault("extra", {})
        extra[SECTION] = Settings.parse(extra.get(SECTION, {}) | dict(settings)).model_dump(exclude_unset=True)
    return config


def settings_in(config: StageConfig) -> list[dict[str, Any]]:
    """Those of each connector."""
    return [connector["extra"][SECTION] for connector in config.get("connectors", {}).values()]


def write_stage_config(config: StageConfig) -> Path:
    text = json.dumps(config, indent=2).encode()
    path = cache_folder("stage_configs") / f"{hashlib.sha256(text).hexdigest()[:16]}.yaml"
    with replacing(path) as file:
        file.write(text)
    return path
