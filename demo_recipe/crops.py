"""Training batches for HiFT and its F0 predictor."""

import random

import torch
import torch.nn.functional as F
from torch import Tensor

from demo_recipe.corpus import Clip
from demo_recipe.signals import FRAME_SAMPLES

MOST_FRAMES = 32


def roughen(mel: Tensor) -> Tensor:
    """Imitates the flow's errors: blurred harmonics and leftover noise."""
    blurred = F.avg_pool1d(F.pad(mel.mT, (2, 2), "replicate"), 5, 1).mT
    blur, noise = torch.rand(2, len(mel), 1, 1) ** 2
    return torch.where(mel == 0, 0, torch.lerp(mel, blurred, 0.6 * blur) + 0.35 * noise * torch.randn_like(mel))


class Crops:
    def __init__(self, clips: list[Clip]) -> None:
        self._clips = [clip for clip in clips if len(clip.f0) >= MOST_FRAMES]
        self._lengths = [len(clip.f0) for clip in self._clips]

    def draw(self, rows: int, frames: int, context: int) -> tuple[Tensor, Tensor, Tensor]:
        """Roughened mel with context, F0 and audio. Beyond a clip's ends the mel is 0, as in HiFT's padding."""
        mel, f0, audio = [], [], []
        for clip in random.choices(self._clips, self._lengths, k=rows):
            last = len(clip.f0) - frames
            start = min(max(random.randint(-4, last + 4), 0), last)  # favours the ends, where the padding shows
            mel.append(F.pad(clip.mel, (context, context))[:, start : start + frames + 2 * context])
            f0.append(clip.f0[start : start + frames])
            audio.append(clip.audio[FRAME_SAMPLES * start : FRAME_SAMPLES * (start + frames)].float())
        return roughen(torch.stack(mel)), torch.stack(f0), torch.stack(audio)
