"""Speech to speech tokens. The only network that comes from another package."""

from collections.abc import Sequence

import torch
from s3tokenizer.model_v2 import ModelConfig, S3TokenizerV2, precompute_freqs_cis
from torch.nn.utils.rnn import pad_sequence

from vllm_omni_chatterbox.model.constants import HEAD_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions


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

    def tokenize(self, mels: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each clip's `whisper_log_mel` in, 25 ids a second out."""
        lengths = torch.tensor([len(mel) for mel in mels], device=mels[0].device)
        tokens, counts = self.quantize(pad_sequence(list(mels), batch_first=True).mT, lengths)
        return [row[:count].long() for row, count in zip(tokens, counts.tolist(), strict=True)]
