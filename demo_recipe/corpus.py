"""The teacher's clips with their mel, F0 and sounds."""

from typing import NamedTuple

import numpy as np
import torch
from chatterbox.models.s3gen.utils.mel import mel_spectrogram

from demo_recipe.tokens import SpeechCode
from demo_recipe.workspace import Workspace


class Clip(NamedTuple):
    audio: torch.Tensor  # [960 n], fp16
    mel: torch.Tensor  # [80, 2 n]
    f0: torch.Tensor  # [2 n]
    sounds: torch.Tensor  # [n]


def load_clips(work: Workspace) -> list[Clip]:
    code, clips = SpeechCode(work), []
    for file in sorted(work.clips.glob("*.npz")):
        with np.load(file) as saved:
            audio, f0, text = torch.from_numpy(saved["audio"]), torch.from_numpy(saved["f0"]), str(saved["text"])
        clips.append(Clip(audio, mel_spectrogram(audio.float())[0], f0, torch.tensor(code.reading(text))[:, 0]))
    return clips
