"""The embedding half of Resemble AI's Perth watermark, which alters magnitudes below 2 kHz.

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


class Convolution(nn.Module):
    def __init__(self, channels_in: int, channels_out: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(channels_in, channels_out, kernel, padding=kernel // 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.conv(x)


class Perth(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hidden = (Convolution(WIDTH, WIDTH, 7) for _ in range(5))
        self.layers = nn.ModuleList([Convolution(MARKED_BINS, WIDTH, 1), *hidden, Convolution(WIDTH, MARKED_BINS, 1)])
        with torch.device("cpu"):
            self.up = Resample(SAMPLE_RATE, RATE, "sinc_interp_kaiser", lowpass_filter_width=32)
            self.down = Resample(RATE, SAMPLE_RATE, "sinc_interp_kaiser", lowpass_filter_width=32)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        """Only the change is resampled, so the speech keeps its length and its top octave."""
        signal = self.up(samples)
        signal = F.pad(signal, (0, max(0, FFT_SIZE - len(signal))))
        window = torch.hann_window(FFT_SIZE, dtype=torch.float32, device=samples.device)
        spectrum = torch.stft(signal, FFT_SIZE, HOP, window=window, return_complex=True)
        levels = (20 * spectrum.abs().clamp(min=10 ** (FLOOR_DB / 20)).log10() - FLOOR_DB) / RANGE_DB
        x = levels[None, :MARKED_BINS]
        for index, layer in enumerate(self.layers):
            x = layer(F.leaky_relu(x) if index else x)
        loudness = levels.sum(0)
        gain = 10 ** (x[0] * (loudness > SILENT_BELOW * loudness.max()) * RANGE_DB / 20)
        change = spectrum * F.pad(gain - 1, (0, 0, 0, len(spectrum) - MARKED_BINS))
        return (
            samples + self.down(torch.istft(change, FFT_SIZE, HOP, window=window, length=len(signal)))[: len(samples)]
        )
