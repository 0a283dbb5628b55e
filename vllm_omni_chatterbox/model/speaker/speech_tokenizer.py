"""Speech to speech tokens. The only network that comes from another package."""

import torch
from s3tokenizer.model_v2 import ModelConfig, S3TokenizerV2, precompute_freqs_cis

from vllm_omni_chatterbox.model.constants import HEAD_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.speaker.features import whisper_log_mel


class SpeechTokenizer(S3TokenizerV2):
    def __init__(self, size: S3GenDimensions) -> None:
        config = ModelConfig(
            n_audio_state=size.tokenizer_width,
            n_audio_head=size.tokenizer_width // HEAD_SIZE,
            n_audio_layer=size.tokenizer_layers,
        )
        super().__init__("speech_tokenizer_v2_25hz", config)

    def prepare(self) -> None:
        """No file holds the rotary table, and the constructor made it on the meta device."""
        self.encoder.freqs_cis = precompute_freqs_cis(HEAD_SIZE, len(self.encoder.freqs_cis))

    def tokenize(self, samples: torch.Tensor) -> torch.Tensor:
        """16 kHz speech in, 25 ids a second out."""
        mel = whisper_log_mel(samples)
        tokens, _ = self.quantize(mel.T[None], torch.tensor([len(mel)]))
        return tokens[0].long()
