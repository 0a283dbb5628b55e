"""The speaker vector that conditions the talker."""

from collections.abc import Sequence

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
        return self.speakers([mel_windows(samples)])[0]

    def speakers(self, clips: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """From each clip's `mel_windows`."""
        _, (states, _) = self.lstm(torch.cat(list(clips)))
        vectors = F.normalize(self.proj(states[-1]).relu(), dim=1)
        return [F.normalize(part.mean(0), dim=0) for part in vectors.split([len(clip) for clip in clips])]


def mel_windows(samples: torch.Tensor) -> torch.Tensor:
    mel = power_mel(trim_silence(samples), BANDS)
    padding = max(WINDOW_FRAMES - LEAST_LAST_WINDOW_FRAMES, WINDOW_FRAMES - len(mel))
    return F.pad(mel, (0, 0, 0, padding)).unfold(0, WINDOW_FRAMES, WINDOW_STEP).mT
