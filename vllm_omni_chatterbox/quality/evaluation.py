"""Scores takes, and sums them up for each setting."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import Any

import torch

from vllm_omni_chatterbox.audio.decode import Clip, resample
from vllm_omni_chatterbox.model.constants import ANALYSIS_SAMPLE_RATE
from vllm_omni_chatterbox.model.speaker.voice_encoder import VoiceEncoder
from vllm_omni_chatterbox.quality.scoring import SCORED_BY_CHARACTER, Score


@dataclass(frozen=True)
class ScoredTake:
    text: str
    seed: int
    transcript: str
    score: Score
    seconds: float
    ran_away: bool
    similarity: float | None
    mp3: bytes  # compressed, since a large set would not fit in memory otherwise

    def as_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if name not in ("score", "mp3")}
        return facts | {"errors": self.score.errors, "length": self.score.length}


def summarise(takes: Sequence[ScoredTake], language: str) -> dict[str, Any]:
    def rate(chosen: Sequence[ScoredTake]) -> float:
        return round(sum((take.score for take in chosen), Score()).rate, 4)

    similarities = [take.similarity for take in takes if take.similarity is not None]
    seeds = sorted({take.seed for take in takes})
    return {
        "metric": "CER" if language in SCORED_BY_CHARACTER else "WER",
        "error_rate": rate(takes),
        "error_rate_by_seed": {seed: rate([take for take in takes if take.seed == seed]) for seed in seeds},
        "speaker_similarity": round(mean(similarities), 3) if similarities else None,
        "runaways": sum(take.ran_away for take in takes),
        "clips": len(takes),
    }


@torch.inference_mode()
def similarity(encoder: VoiceEncoder, clip: Clip, reference: torch.Tensor) -> float:
    """The cosine between speaker vectors."""
    heard = encoder(torch.tensor(resample(clip, ANALYSIS_SAMPLE_RATE)))
    return float(torch.cosine_similarity(heard, reference, dim=0))
