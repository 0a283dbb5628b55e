"""Resemble AI's Perth watermark, which alters magnitudes below 2 kHz.

The `perth` package would add librosa to a stage's start-up, run on the CPU alone, and silently do
nothing where `pkg_resources` is missing. This runs its weights, and its detector finds the result.
"""

import torch
from torch import nn
from torch.nn import functional as F
from torchaudio.transforms import Resample

from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

RATE = 32_000
FFT_SIZE, HOP = 2048, 320
MARKED_BINS = 128
WIDTH = 256
FLOOR_DB, RANGE_DB = -180, 195
SILENT_BELOW = 0.05  # of the loudest frame


class Convolutions(nn.ModuleList):
    def __init__(self, outputs: int) -> None:
        shapes = [(MARKED_BINS, WIDTH, 1), *[(WIDTH, WIDTH, 7)] * 5, (WIDTH, outputs, 1)]
        super().__init__(nn.ModuleDict({"conv": nn.Conv1d(*shape, padding=shape[2] // 2)}) for shape in shapes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for index, layer in enumerate(self):
            x = layer.get_submodule("conv")(F.leaky_relu(x) if index else x)
        return x


class Perth(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = Convolutions(MARKED_BINS)
        self.up, self.down = _resampler(SAMPLE_RATE, RATE), _resampler(RATE, SAMPLE_RATE)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """Only the change is resampled, so the speech keeps its length and its top octave."""
        signal = self.up(samples)
        spectrum, levels, sounding = _analyse(signal)
        gain = 10 ** (self.layers(levels[None])[0] * sounding * RANGE_DB / 20)
        change = spectrum * F.pad(gain - 1, (0, 0, 0, len(spectrum) - MARKED_BINS))
        mark = torch.istft(change, FFT_SIZE, HOP, window=_window(samples.device), length=len(signal))
        return samples + self.down(mark)[: len(samples)]


class PerthDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.slow_layers, self.normal_layers, self.fast_layers = (Convolutions(2) for _ in range(3))
        self.up = _resampler(SAMPLE_RATE, RATE)

    def forward(self, samples: torch.Tensor) -> float:
        """Near 1 for marked audio, and near 0 for other audio. It tries three speeds."""
        _, levels, sounding = _analyse(self.up(samples))
        votes = []
        for layers, stretch in ((self.slow_layers, 1.25), (self.normal_layers, 1), (self.fast_layers, 0.75)):
            frames = int(levels.shape[1] * stretch)
            scores = layers(F.interpolate(levels[None], frames, mode="linear", align_corners=True))[0]
            counted = F.interpolate(sounding[None, None].float(), frames)[0]
            votes.append((scores * counted).sum(1) / counted.sum().clamp(min=1))
        attention, marks = torch.stack(votes).T
        return float((attention.softmax(0) * marks).sum().clamp(0, 1))


def _analyse(signal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The spectrum, the marked bins' levels, and which frames are not silent."""
    signal = F.pad(signal, (0, max(0, FFT_SIZE - len(signal))))
    spectrum = torch.stft(signal, FFT_SIZE, HOP, window=_window(signal.device), return_complex=True)
    levels = (20 * spectrum.abs().clamp(min=10 ** (FLOOR_DB / 20)).log10() - FLOOR_DB) / RANGE_DB
    loudness = levels.sum(0)
    return spectrum, levels[:MARKED_BINS], loudness > SILENT_BELOW * loudness.max()


def _window(device: torch.device) -> torch.Tensor:
    return torch.hann_window(FFT_SIZE, dtype=torch.float32, device=device)


def _resampler(rate: int, new_rate: int) -> Resample:
    return Resample(rate, new_rate, "sinc_interp_kaiser", lowpass_filter_width=32)
