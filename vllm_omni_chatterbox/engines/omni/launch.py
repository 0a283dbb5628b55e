"""Starts vLLM-Omni's engine, in this process or as its API server."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.checkpoint.files import cache_folder
from vllm_omni_chatterbox.engines.omni import patches, process, stage_logs
from vllm_omni_chatterbox.engines.omni.gpu.start import fit_to_cards
from vllm_omni_chatterbox.engines.omni.plugin.registration import claim_folder
from vllm_omni_chatterbox.settings import SECTION, Settings

# In effect no limit, as no clock can tell a slow start from a stuck one. vLLM-Omni's own 10 minutes would cut off a
# first start on a GPU, where the stages compile and capture in turn. A stage that dies is noticed at once.
START_SECONDS = 7 * 24 * 3600


def prepare_environment(*, verbose: bool, one_machine: bool = True) -> None:
    """Call it before vLLM is imported, when an engine is about to start. What the user has set stands."""
    process.set_environment(verbose=verbose, one_machine=one_machine)
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # so that CUDA numbers the cards as nvidia-smi does


def stage_config(base: str | os.PathLike[str] | None, settings: Mapping[str, Any]) -> Path:
    """`base` is a file, or the name of a shipped one. `settings` are laid over it."""
    from vllm_omni.config.stage_config import resolve_deploy_yaml

    from vllm_omni_chatterbox.engines.omni.plugin.pipeline import STAGE_CONFIGS, default_stage_config

    shipped = {path.stem: path for path in STAGE_CONFIGS.glob("*.yaml") if path.stem != "base"}
    path = default_stage_config() if base is None else shipped.get(str(base)) or Path(base).absolute()
    if not path.is_file():
        raise ValueError(f"the stage config {base} is no file, nor one of {', '.join(sorted(shipped))}")
    config = resolve_deploy_yaml(path)
    for connector in config.get("connectors", {}).values():
        extra = connector.setdefault("extra", {})
        extra[SECTION] = Settings.parse(extra.get(SECTION, {}) | dict(settings)).model_dump(exclude_unset=True)
    return _saved(config)


def _saved(config: Mapping[str, Any]) -> Path:
    text = json.dumps(config, indent=2).encode()
    resolved = cache_folder("stage_configs") / f"{hashlib.sha256(text).hexdigest()[:16]}.yaml"
    with replacing(resolved) as file:
        file.write(text)
    return resolved


def start_engine(folder: Path, config: Path, **engine_arguments: Any) -> Any:
    from vllm_omni import AsyncOmni

    config = _prepare(folder, config, (0, 1))
    with _starting_stages():
        return AsyncOmni(
            model=str(folder), deploy_config=str(config), **{"init_timeout": START_SECONDS} | engine_arguments
        )


def run_server(folder: Path, config: Path, arguments: list[str]) -> None:
    process.use_uvloop()
    words = [word for argument in arguments for word in argument.replace("--stage_id", "--stage-id").split("=", 1)]
    stages = [int(number) for flag, number in pairwise(words) if flag == "--stage-id"]
    config = _prepare(folder, config, stages or (0, 1))
    waits = [f"--init-timeout={START_SECONDS}"]  # the user's own flag comes later, and wins
    waits += [f"--stage-init-timeout={START_SECONDS}"] * bool(stages)  # for a stage on another machine
    with _starting_stages():
        patches.run_vllm_command(["serve", str(folder), "--omni", "--deploy-config", str(config), *waits, *arguments])


@contextmanager
def _starting_stages() -> Iterator[None]:
    with process.without_main_module(), process.ending_stages_on_failure():
        yield


def _prepare(folder: Path, config: Path, local_stages: Collection[int]) -> Path:
    """The stage config to start with. On a GPU, what would fail minutes later is refused now."""
    import torch
    from vllm.platforms import current_platform

    claim_folder(str(folder))
    stage_logs.listen()
    if current_platform.is_cpu() or not torch.version.cuda:
        return config
    fitted = json.loads(config.read_bytes())
    fit_to_cards(fitted, folder, local_stages)
    return _saved(fitted)
