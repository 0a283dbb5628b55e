"""Resemble AI's Perth watermark, which alters magnitudes below 2 kHz.

The `perth` package would add librosa to a stage's start-up, run on the CPU alone, and silently do
nothing where `pkg_resources` is missing. This runs its weights, and its detector finds the result.
"""

import math

import torch
from torch import nn
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.model.layers import Conv, zero_padding
from vllm_omni_chatterbox.model.resampler import Resampler

RATE = 32_000
FFT_SIZE, HOP = 2048, 320
MARKED_BINS = 128
WIDTH = 256
FLOOR_DB, RANGE_DB = -180, 195
SILENT_BELOW = 0.05  # of the loudest frame


class Convolutions(nn.ModuleList):
    def __init__(self, outputs: int) -> None:
        shapes = [(MARKED_BINS, WIDTH, 1), *[(WIDTH, WIDTH, 7)] * 5, (WIDTH, outputs, 1)]
        super().__init__(nn.ModuleDict({"conv": Conv(*shape, padding=shape[2] // 2)}) for shape in shapes)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor | None = None) -> torch.Tensor:
        for index, layer in enumerate(self):
            x = layer.get_submodule("conv")(zero_padding(F.leaky_relu(x) if index else x, lengths))
        return x


class Perth(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = Convolutions(MARKED_BINS)
        self.up, self.down = _resampler(SAMPLE_RATE, RATE), _resampler(RATE, SAMPLE_RATE)

    def forward(self, lengths: torch.Tensor | None, samples: torch.Tensor) -> torch.Tensor:
        """`[batch, samples]` in and out. Only the change is resampled, so speech keeps its top octave."""
        if lengths is None:
            lengths = torch.full((len(samples),), samples.shape[1], device=samples.device)
        frame_counts = lengths * RATE // SAMPLE_RATE // HOP + 1
        # Silence follows every row, so that the longest ends as the others do.
        signal = self.up(F.pad(samples, (0, FFT_SIZE)))
        spectrum, levels, sounding = _analyse(signal, frame_counts)
        decibels = self.layers(levels, frame_counts) * sounding * RANGE_DB
        change = spectrum[..., :MARKED_BINS] * (decibels * (math.log(10) / 20)).expm1()
        return samples + self.down(_synthesise(change))[:, : samples.shape[1]]


class PerthDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.slow_layers, self.normal_layers, self.fast_layers = (Convolutions(2) for _ in range(3))
        self.up = _resampler(SAMPLE_RATE, RATE)

    def forward(self, samples: torch.Tensor) -> float:
        """Near 1 for marked audio, and near 0 for other audio. It tries three speeds."""
        _, levels, sounding = _analyse(self.up(F.pad(samples, (0, max(0, FFT_SIZE - len(samples))))[None]), None)
        votes = []
        for layers, stretch in ((self.slow_layers, 1.25), (self.normal_layers, 1), (self.fast_layers, 0.75)):
            frames = int(levels.shape[1] * stretch)
            scores = layers(F.interpolate(levels.mT, frames, mode="linear", align_corners=True).mT)[0]
            counted = F.interpolate(sounding.mT.float(), frames)[0].T
            votes.append((scores * counted).sum(0) / counted.sum().clamp(min=1))
        attention, marks = torch.stack(votes).T
        return float((attention.softmax(0) * marks).sum().clamp(0, 1))


def _analyse(signal: torch.Tensor, frame_counts: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
    """The spectrum, the marked bins' levels, and which frames are not silent, each `[batch, frames, bins]`."""
    spectrum = torch.stft(signal, FFT_SIZE, HOP, window=_window(signal.device), return_complex=True).mT
    levels = (20 * spectrum.abs().clamp(min=10 ** (FLOOR_DB / 20)).log10() - FLOOR_DB) / RANGE_DB
    loudness = zero_padding(levels.sum(2, keepdim=True), frame_counts)
    return spectrum, levels[..., :MARKED_BINS], loudness > SILENT_BELOW * loudness.amax(1, keepdim=True)


def _synthesise(spectrum: torch.Tensor) -> torch.Tensor:
    """What `torch.istft` does. It waits for the device, so a CUDA graph cannot hold it."""
    window, length = _window(spectrum.device), FFT_SIZE + HOP * (spectrum.shape[1] - 1)
    frames = torch.fft.irfft(spectrum, FFT_SIZE) * window
    total, weight = (
        F.fold(x.mT, (1, length), (1, FFT_SIZE), stride=(1, HOP))[:, 0, 0, FFT_SIZE // 2 : -FFT_SIZE // 2]
        for x in (frames, window.square().expand_as(frames[:1]))
    )
    return total / weight


def _window(device: torch.device) -> torch.Tensor:
    return torch.hann_window(FFT_SIZE, dtype=torch.float32, device=device)


def _resampler(rate: int, new_rate: int) -> Resampler:
    return Resampler(rate, new_rate, zero_crossings=32, kaiser=True)
