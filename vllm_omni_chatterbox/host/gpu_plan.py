"""Fits a stage config to the cards: memory by need, within what is free and within `gpu_memory_gb`."""

import logging
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from vllm_omni_chatterbox.host import gpu_checks
from vllm_omni_chatterbox.host.cache_size import cached_tokens
from vllm_omni_chatterbox.host.code2wav_memory import GB, PROCESS, batch_frames_within, code2wav_bytes, voices_bytes
from vllm_omni_chatterbox.host.gpu_checks import Card
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions, TalkerDimensions
from vllm_omni_chatterbox.settings import SECTION, Settings

logger = logging.getLogger(__name__)

TALKER_WORKSPACE = GB // 2  # an allowance for its activations and graphs
FIRST_SLOTS = 8  # their cache comes before anything that only adds speed


def fit(
    config: dict[str, Any],
    talker_size: TalkerDimensions,
    s3gen_size: S3GenDimensions,
    cards: Sequence[Card],
    local_stages: Collection[int] = (0, 1),
) -> list[str]:
    """Changes `config`, but nothing that it or the user has set. Returns what would stop the start."""
    stages = {stage["stage_id"]: stage for stage in config["stages"]}
    sections = [connector["extra"][SECTION] for connector in config["connectors"].values()]
    talker, settings = stages[0], Settings.parse(sections[0])
    talkers, code2wavs = (_devices(stages[id]) if id in local_stages else [] for id in (0, 1))
    longest, slots = talker.get("max_model_len", 4096), talker.get("max_num_seqs", 64)

    def cache(slots: int) -> int:
        return talker.get("kv_cache_memory_bytes") or _token_bytes(talker_size) * cached_tokens(slots, longest)

    def code2wav_within(budget: float) -> Settings:
        frames = sections[0].get("max_batch_frames") or batch_frames_within(int(budget), s3gen_size, settings)
        return settings.model_copy(update={"max_batch_frames": frames})

    least_code2wav = code2wav_bytes(s3gen_size, code2wav_within(0))
    needs = Counter(dict.fromkeys(talkers, _talker_bytes(talker_size) + cache(1)))
    for device in code2wavs:
        needs[device] += least_code2wav
    if problems := gpu_checks.problems(cards, needs, guided=talker_size.backbone == "llama"):
        return problems
    budget = (settings.gpu_memory_gb or 1024) * GB
    if (most := max(needs.values())) > budget:
        return [f"gpu_memory_gb is {settings.gpu_memory_gb:g}, and this model needs at least {most / GB:.1f}"]
    spare = {device: min(cards[device].free_bytes or math.inf, budget) - need for device, need in needs.items()}

    def take(devices: Sequence[int], wanted: float) -> int:
        granted = int(min([wanted, *(spare[device] for device in devices)]))
        for device in devices:
            spare[device] -= granted
        return granted

    first = cache(min(slots, FIRST_SLOTS))
    cache_bytes = cache(1) + take(talkers, first - cache(1))
    chosen: dict[str, Any] = {}
    if talkers and settings.gpu_voices:
        chosen["gpu_voices"] = spare[talkers[0]] >= voices_bytes(s3gen_size)
        if not chosen["gpu_voices"] and "gpu_voices" not in sections[0]:
            logger.warning("New voices are encoded on the CPU, which is slower: the GPU's memory is short")
        take(talkers[:1], voices_bytes(s3gen_size) * chosen["gpu_voices"])
    if code2wavs:
        fitted = code2wav_within(least_code2wav + min(spare[device] / code2wavs.count(device) for device in code2wavs))
        chosen["max_batch_frames"] = fitted.max_batch_frames
        take(code2wavs, code2wav_bytes(s3gen_size, fitted) - least_code2wav)
    cache_bytes += take(talkers, cache(slots) - first)

    for section in sections:
        section.update(chosen | section)
    if cache_bytes < cache(slots):
        # Slots beyond the cache would only preempt each other.
        talker["max_num_seqs"] = max(count for count in range(1, slots) if cache(count) <= cache_bytes)
        talker["kv_cache_memory_bytes"] = cache_bytes
        logger.warning("The GPU's memory allows %d of %d slots, which is slower", talker["max_num_seqs"], slots)
    if any(cards[device].is_before_ampere for device in talkers):
        talker |= {"dtype": "float16", "attention_backend": "TRITON_ATTN"}
    return []


def _devices(stage: dict[str, Any]) -> list[int]:
    return [int(device) for device in str(stage.get("devices", "0")).split(",")]


def _talker_bytes(size: TalkerDimensions) -> int:
    """A 16-bit backbone, and its embeddings and head in float32."""
    backbone = size.layers * size.width * (4 * size.width + (3 if size.backbone == "llama" else 2) * size.mlp_width)
    tables = size.width * (size.text_vocabulary + 3 * size.speech_vocabulary)
    return PROCESS + TALKER_WORKSPACE + 2 * backbone + 4 * tables


def _token_bytes(size: TalkerDimensions) -> int:
    """Keys and values in 16 bits, for both branches of guidance."""
    return 2 * 2 * size.layers * size.width * (2 if size.backbone == "llama" else 1)
