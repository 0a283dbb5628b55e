"""The texts and the voice that the benchmarks speak."""

from importlib.resources import files

import numpy as np

from vllm_omni_chatterbox.audio.encode import encode
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

SENTENCES = files("vllm_omni_chatterbox.quality").joinpath("sentences.txt").read_text().splitlines()


def sentence(index: int) -> str:
    return SENTENCES[index % len(SENTENCES)]


def synthetic_clip(seconds: float = 10, seed: int = 0) -> bytes:
    """A wav of hummed syllables. What a clip costs does not depend on what it says."""
    random, time = np.random.default_rng(seed), np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    pitch = random.uniform(100, 220) * (1 + 0.2 * np.sin(2 * np.pi * random.uniform(0.3, 1) * time))
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    hum = sum(random.uniform(0.2, 1) / harmonic * np.sin(harmonic * phase) for harmonic in range(1, 25))
    syllables = 0.55 + 0.45 * np.sin(2 * np.pi * random.uniform(3, 5) * time)
    samples = 0.15 * hum * syllables + 0.005 * random.standard_normal(len(time))
    return encode(samples.astype(np.float32), "wav", SAMPLE_RATE)
