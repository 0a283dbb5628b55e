"""What the API process does for a start on a GPU: the checks and the plan before it, and the voices' card after it."""

import logging
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.engines.omni.gpu import checks, plan
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.quality import whisper
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.voices.library import VoiceLibrary

logger = logging.getLogger(__name__)


def fit_to_cards(config: dict[str, Any], folder: Path, local_stages: Collection[int]) -> None:
    """Changes the stage config to suit this machine's cards and the model in `folder`.

    Raises:
        SynthesisError: The start would fail minutes later. The message has a line for each cause, with its remedy.
    """
    # CUDA can work where nvidia-smi does not, or on an older driver through NVIDIA's compatibility libraries.
    cuda_works = checks.cuda_works()
    try:
        cards = [replace(card, driver="") if cuda_works else card for card in checks.find_cards()]
    except checks.NoCards as error:
        if not cuda_works:
            raise SynthesisError(str(error)) from error
        logger.warning("The GPU's free memory is unknown: %s", error)
        return
    weights = Weights(locate(folder))
    problems = plan.fit(config, weights.talker_size, weights.s3gen_size, cards, local_stages, whisper.gpu_bytes())
    if problems := checks.order_problems(os.environ) + problems + checks.toolchain_problems():
        raise SynthesisError("\n".join(problems))


def fits_on_cards(config: dict[str, Any], folder: Path) -> bool:
    """Whether the cards have the least memory free that the model needs. True where they do not say."""
    try:
        cards = checks.find_cards()
    except checks.NoCards:
        return True
    weights = Weights(locate(folder))
    return plan.has_room(config, weights.talker_size, weights.s3gen_size, cards, whisper.gpu_bytes())


def encode_voices_on_gpu(voices: VoiceLibrary, omni: Any) -> None:
    """On the talker's first card, where the plan has room for them. Call it once the engine is up; it takes seconds."""
    talker = omni.vllm_config
    if talker.device_config.device_type == "cuda" and Settings.of_stage(talker.model_config).gpu_voices:
        voices.use_gpu(f"cuda:{plan.device_numbers(omni.stage_configs[0].runtime_config.devices)[0]}")
