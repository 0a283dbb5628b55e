"""Resampling by a windowed sinc, as the networks were trained with. It runs on any device, and in a CUDA graph."""

import math

import torch
from torch import nn
from torch.nn import functional as F

ROLL_OFF = 0.99  # of the lower rate's highest frequency
KAISER_BETA = 14.769656459379492


class Resampler(nn.Module):
    """It gives what torchaudio's does, whose wheels load only beside the build of PyTorch that they were made for."""

    filters: torch.Tensor

    def __init__(self, rate: int, new_rate: int, *, zero_crossings: int = 6, kaiser: bool = False) -> None:
        super().__init__()
        self._taken, self._made = (each // math.gcd(rate, new_rate) for each in (rate, new_rate))
        cutoff = ROLL_OFF * min(1, new_rate / rate)
        self._reach = math.ceil(zero_crossings / cutoff)
        taps = torch.arange(-self._reach, self._reach + self._taken, dtype=torch.float64)
        places = torch.arange(self._made, dtype=torch.float64) * rate / new_rate  # of the new samples among the old
        crossings = (cutoff * (taps - places[:, None])).clamp(-zero_crossings, zero_crossings)
        if kaiser:
            beta = crossings.new_tensor(KAISER_BETA)
            window = (beta * (1 - (crossings / zero_crossings).square()).sqrt()).i0() / beta.i0()
        else:
            window = (crossings / zero_crossings * torch.pi / 2).cos().square()
        self.register_buffer("filters", (cutoff * crossings.sinc() * window).float()[:, None])

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """`[batch, samples]` in and out."""
        padded = F.pad(samples, (self._reach, self._reach + self._taken))
        made = F.conv1d(padded[:, None], self.filters, stride=self._taken).mT.flatten(1)
        return made[:, : -(-samples.shape[1] * self._made // self._taken)]
