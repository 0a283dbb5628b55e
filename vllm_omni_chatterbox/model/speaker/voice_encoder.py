"""The speaker vector that conditions the talker."""

import torch
from torch import nn
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import SPEAKER_SIZE
from vllm_omni_chatterbox.model.speaker.features import power_mel, trim_silence

BANDS = 40
WINDOW_FRAMES = 160
WINDOW_STEP = 77
LEAST_LAST_WINDOW_FRAMES = 128


class VoiceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(BANDS, SPEAKER_SIZE, num_layers=3, batch_first=True)
        self.proj = nn.Linear(SPEAKER_SIZE, SPEAKER_SIZE)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """16 kHz speech in, a unit vector out."""
        mel = power_mel(trim_silence(samples), BANDS)
        padding = max(WINDOW_FRAMES - LEAST_LAST_WINDOW_FRAMES, WINDOW_FRAMES - len(mel))
        windows = F.pad(mel, (0, 0, 0, padding)).unfold(0, WINDOW_FRAMES, WINDOW_STEP).mT
        _, (states, _) = self.lstm(windows)
        vectors = F.normalize(self.proj(states[-1]).relu(), dim=1)
        return F.normalize(vectors.mean(0), dim=0)
