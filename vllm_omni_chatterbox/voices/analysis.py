"""Runs the networks that listen: a clip to a voice, and speech to tokens. They load on first use."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torchaudio.functional import resample as sinc_resample

from vllm_omni_chatterbox.audio.decode import Clip, Samples, resample
from vllm_omni_chatterbox.checkpoint.variants import Variant
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import ANALYSIS_SAMPLE_RATE, SAMPLE_RATE, TOKENS_PER_SECOND
from vllm_omni_chatterbox.model.speaker.campplus import CamPlusPlus
from vllm_omni_chatterbox.model.speaker.features import log_mel
from vllm_omni_chatterbox.model.speaker.voice_encoder import VoiceEncoder
from vllm_omni_chatterbox.voices.reference import check_reference, from_first_speech
from vllm_omni_chatterbox.voices.voice import Voice, matched_prompt

if TYPE_CHECKING:
    from vllm_omni_chatterbox.model.speaker.speech_tokenizer import SpeechTokenizer

FLOW_PROMPT_SECONDS = 10


class Analyser:
    def __init__(self, weights: Weights, variant: Variant) -> None:
        self._weights, self._variant = weights, variant

    @torch.inference_mode()
    def voice(self, samples: Samples) -> Voice:
        """From a clip at 24 kHz. The two resamplers differ because Resemble's do."""
        samples = from_first_speech(samples)
        check_reference(samples, self._variant.least_reference_seconds)
        if self._variant.reference_lufs is not None:
            samples = _at_loudness(samples, self._variant.reference_lufs)
        for_talker = torch.tensor(resample(Clip(samples, SAMPLE_RATE), ANALYSIS_SAMPLE_RATE))
        seconds = self._variant.talker_prompt_seconds
        talker_tokens = self._tokenizer.tokenize(for_talker[: seconds * ANALYSIS_SAMPLE_RATE])

        start = torch.tensor(samples[: FLOW_PROMPT_SECONDS * SAMPLE_RATE])
        for_flow = sinc_resample(start, SAMPLE_RATE, ANALYSIS_SAMPLE_RATE)
        flow = matched_prompt(self._tokenizer.tokenize(for_flow), log_mel(start), self._campplus(for_flow))
        return Voice(self._voice_encoder(for_talker), talker_tokens[: seconds * TOKENS_PER_SECOND], flow)

    @torch.inference_mode()
    def tokens(self, samples: Samples) -> list[int]:
        """From speech at 16 kHz."""
        return self._tokenizer.tokenize(torch.tensor(samples)).tolist()

    @cached_property
    def _tokenizer(self) -> "SpeechTokenizer":
        return self._weights.speech_tokenizer()

    @cached_property
    def _campplus(self) -> CamPlusPlus:
        return self._weights.campplus()

    @cached_property
    def _voice_encoder(self) -> VoiceEncoder:
        return self._weights.voice_encoder()


def _at_loudness(samples: Samples, lufs: float) -> Samples:
    import pyloudnorm  # loads SciPy

    gain = 10 ** ((lufs - pyloudnorm.Meter(SAMPLE_RATE).integrated_loudness(samples)) / 20)
    return (samples * gain).astype(np.float32) if math.isfinite(gain) else samples
