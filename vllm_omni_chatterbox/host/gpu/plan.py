"""Fits a stage config to the cards: memory by need, within what is free and within `gpu_memory_gb`."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vllm_omni_chatterbox.host.cache_size import COMMON_REQUEST_TOKENS, cached_tokens
from vllm_omni_chatterbox.host.gpu import checks as gpu_checks
from vllm_omni_chatterbox.host.gpu.checks import Card
from vllm_omni_chatterbox.host.gpu.code2wav_memory import GB, PROCESS, batch_frames_within, code2wav_bytes, voices_bytes
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions, TalkerDimensions
from vllm_omni_chatterbox.settings import SECTION, Settings

logger = logging.getLogger(__name__)

TALKER_WORKSPACE = GB // 2  # an allowance for its activations and graphs
FIRST_SLOTS = 8  # their cache comes before anything that only adds speed
SHORT_REQUEST_TOKENS = 384  # Original's voice, a sentence and 10 s of speech; a slot with less is given up
SLOTS, LONGEST = 64, 4096  # for a stage config that names neither


@dataclass(frozen=True)
class _Cache:
    """The talker's KV cache, in bytes."""

    talker: Mapping[str, Any]  # its stage config
    size: TalkerDimensions

    @property
    def slots(self) -> int:
        return self.talker.get("max_num_seqs", SLOTS)

    def need(self, slots: int, each: int = COMMON_REQUEST_TOKENS) -> int:
        tokens = cached_tokens(slots, self.talker.get("max_model_len", LONGEST), each)
        return self.talker.get("kv_cache_memory_bytes") or _token_bytes(self.size) * tokens

    def slots_within(self, granted: int) -> int:
        """Any more would only preempt each other."""
        return max(slots for slots in range(1, self.slots + 1) if self.need(slots, SHORT_REQUEST_TOKENS) <= granted)


@dataclass(frozen=True)
class _Spare:
    """The bytes that each card has left."""

    on: dict[int, float]

    def take(self, devices: Sequence[int], wanted: float) -> int:
        """As much as all of them have."""
        granted = int(min([wanted, *(self.on[device] for device in devices)]))
        for device in devices:
            self.on[device] -= granted
        return granted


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
    settings, cache = Settings.parse(sections[0]), _Cache(stages[0], talker_size)
    talkers, code2wavs = (_devices(stages[id]) if id in local_stages else [] for id in (0, 1))

    least_code2wav = code2wav_bytes(s3gen_size, _code2wav_within(0, s3gen_size, settings))
    needs = Counter(dict.fromkeys(talkers, _talker_bytes(talker_size) + cache.need(1)))
    for device in code2wavs:
        needs[device] += least_code2wav
    if problems := gpu_checks.problems(cards, needs, guided=talker_size.backbone == "llama"):
        return problems
    budget = (settings.gpu_memory_gb or 1024) * GB
    if (most := max(needs.values())) > budget:
        return [f"gpu_memory_gb is {settings.gpu_memory_gb:g}, and this model needs at least {most / GB:.1f}"]
    spare = _Spare({id: min(cards[id].free_bytes or budget, budget) - need for id, need in needs.items()})

    chosen: dict[str, Any] = {}
    first = cache.need(min(cache.slots, FIRST_SLOTS))
    granted = cache.need(1) + spare.take(talkers, first - cache.need(1))
    if talkers and settings.gpu_voices:
        chosen["gpu_voices"] = _take_for_voices(spare, talkers[0], s3gen_size, settings)
    if code2wavs:
        share = min(spare.on[device] / code2wavs.count(device) for device in code2wavs)
        fitted = _code2wav_within(least_code2wav + share, s3gen_size, settings)
        chosen["max_batch_frames"] = fitted.max_batch_frames
        spare.take(code2wavs, code2wav_bytes(s3gen_size, fitted) - least_code2wav)
    granted += spare.take(talkers, cache.need(cache.slots) - first)

    for section in sections:
        section.update(chosen | section)
    stages[0] |= _talker_changes(cache, granted, [cards[device] for device in talkers])
    return []


def _code2wav_within(budget: float, size: S3GenDimensions, settings: Settings) -> Settings:
    if "max_batch_frames" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"max_batch_frames": batch_frames_within(int(budget), size, settings)})


def _take_for_voices(spare: _Spare, device: int, size: S3GenDimensions, settings: Settings) -> bool:
    if fits := spare.on[device] >= voices_bytes(size):
        spare.take([device], voices_bytes(size))
    elif "gpu_voices" not in settings.model_fields_set:
        logger.warning("New voices are encoded on the CPU, which is slower: the GPU's memory is short")
    return fits


def _talker_changes(cache: _Cache, granted: int, cards: Sequence[Card]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if granted < cache.need(cache.slots):
        changes = {"max_num_seqs": (slots := cache.slots_within(granted)), "kv_cache_memory_bytes": granted}
        if slots < cache.slots:
            logger.warning("The GPU's memory allows %d of %d slots, which is slower", slots, cache.slots)
    if any(card.is_before_ampere for card in cards):
        changes |= {"dtype": "float16", "attention_backend": "TRITON_ATTN"}
    return changes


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
