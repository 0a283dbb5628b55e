"""Word error rate by whisper-base, greedy, after Whisper's own English normalisation."""

import jiwer
import numpy as np
import soxr
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from demo_recipe.signals import SAMPLE_RATE

WHISPER, WHISPER_RATE = "openai/whisper-base", 16000


class Judge:
    def __init__(self) -> None:
        self._processor = WhisperProcessor.from_pretrained(WHISPER)
        self._model = WhisperForConditionalGeneration.from_pretrained(WHISPER).eval()

    @torch.inference_mode()
    def hear(self, audio: np.ndarray) -> str:
        audio = soxr.resample(audio, SAMPLE_RATE, WHISPER_RATE)
        features = self._processor(audio, sampling_rate=WHISPER_RATE, return_tensors="pt").input_features
        ids = self._model.generate(features, language="en", task="transcribe", max_new_tokens=100)
        return self._processor.decode(ids[0], skip_special_tokens=True)

    def report(self, name: str, texts: list[str], clips: list[np.ndarray]) -> None:
        normalise = self._processor.tokenizer.normalize
        said, heard = [normalise(text) for text in texts], [normalise(self.hear(clip)) for clip in clips]
        wrong = [(text, transcript) for text, transcript in zip(said, heard, strict=True) if text != transcript]
        for text, transcript in wrong:
            print(f"    {text} -> {transcript}")
        result = jiwer.process_words(said, heard)
        errors, words = result.substitutions + result.deletions + result.insertions, len(" ".join(said).split())
        exact = len(said) - len(wrong)
        print(f"{name}: WER {errors / words:.1%} ({errors}/{words}), {exact}/{len(said)} sentences exact", flush=True)
