"""A clip to a voice, and speech to tokens."""

import math

import numpy as np
import torch

from vllm_omni_chatterbox.audio.decode import Clip, Samples, resample
from vllm_omni_chatterbox.audio.loudness import clip_loudness
from vllm_omni_chatterbox.checkpoint.memory import dismiss_helper_threads
from vllm_omni_chatterbox.checkpoint.variants import Variant
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import ANALYSIS_SAMPLE_RATE, SAMPLE_RATE, TOKENS_PER_SECOND
from vllm_omni_chatterbox.model.resampler import Resampler
from vllm_omni_chatterbox.model.speaker.features import log_mel, whisper_log_mel
from vllm_omni_chatterbox.voices.encoder import ClipEncoder, Features
from vllm_omni_chatterbox.voices.gpu_encoder import GpuClipEncoder
from vllm_omni_chatterbox.voices.reference import check_reference, from_first_speech
from vllm_omni_chatterbox.voices.voice import EncodedVoice, matched_prompt

FLOW_PROMPT_SECONDS = 10
TRIAL_SECONDS = (2, 3)  # unlike, so that one is padded


class VoiceBuilder:
    """Prepares a clip as a variant expects it, has it encoded, and puts the parts together."""

    def __init__(self, weights: Weights, variant: Variant) -> None:
        self._weights, self._variant = weights, variant
        self._cpu = ClipEncoder(weights, torch.device("cpu"))
        self._gpu: GpuClipEncoder | None = None

    def use_gpu(self, device: torch.device) -> None:
        """Raises, and leaves voices on the CPU, unless the GPU agrees with it."""
        gpu = GpuClipEncoder(ClipEncoder(self._weights, device), self._cpu)
        trials = [torch.tensor(_trial_clip(seconds, ANALYSIS_SAMPLE_RATE)) for seconds in TRIAL_SECONDS]
        gpu.check([Features.of(clip, clip, clip) for clip in trials])
        self._gpu = gpu
        self.voice(_trial_clip(FLOW_PROMPT_SECONDS, SAMPLE_RATE))  # so that no request pays for a first use

    @torch.inference_mode()
    def voice(self, samples: Samples) -> EncodedVoice:
        """From a clip at 24 kHz. The two resamplers differ because Resemble's do."""
        samples = from_first_speech(samples)
        check_reference(samples, self._variant.least_reference_seconds)
        if self._variant.reference_lufs is not None:
            samples = _at_loudness(samples, self._variant.reference_lufs)
        for_talker = torch.tensor(resample(Clip(samples, SAMPLE_RATE), ANALYSIS_SAMPLE_RATE))
        seconds = self._variant.talker_prompt_seconds
        start = torch.tensor(samples[: FLOW_PROMPT_SECONDS * SAMPLE_RATE])
        for_flow = Resampler(SAMPLE_RATE, ANALYSIS_SAMPLE_RATE)(start[None])[0]
        features = Features.of(for_talker, for_talker[: seconds * ANALYSIS_SAMPLE_RATE], for_flow)
        encoded = self._gpu.encode(features) if self._gpu else self._cpu.encode([features])[0]
        flow = matched_prompt(encoded.flow_tokens, log_mel(start), encoded.xvector)
        dismiss_helper_threads()
        return EncodedVoice(encoded.speaker, encoded.talker_tokens[: seconds * TOKENS_PER_SECOND], flow)

    @torch.inference_mode()
    def tokens(self, samples: Samples) -> list[int]:
        """From speech at 16 kHz."""
        [[tokens]] = self._cpu.tokenize([whisper_log_mel(torch.tensor(samples))])
        dismiss_helper_threads()
        return tokens.tolist()


def _trial_clip(seconds: int, rate: int) -> Samples:
    """A rising buzz in syllables, over a little noise."""
    time = np.arange(seconds * rate) / rate
    buzz = ((100 + 10 * time) * time % 1 - 0.5) * np.sin(4 * np.pi * time) ** 2
    return (0.3 * buzz + 0.01 * np.random.default_rng(0).standard_normal(len(time))).astype(np.float32)


def _at_loudness(samples: Samples, lufs: float) -> Samples:
    gain = 10 ** ((lufs - clip_loudness(samples, SAMPLE_RATE)) / 20)
    return (samples * gain).astype(np.float32) if math.isfinite(gain) else samples
