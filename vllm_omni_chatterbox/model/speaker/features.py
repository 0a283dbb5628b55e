"""The spectrograms that the voice encoders were trained on."""

import math
from functools import cache

import torch
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import ANALYSIS_SAMPLE_RATE, MEL_BANDS, SAMPLE_RATE, SAMPLES_PER_FRAME

TOP_FREQUENCY = 8000.0


def log_mel(samples: torch.Tensor) -> torch.Tensor:
    """What the flow produces and the vocoder reads: 24 kHz in, `[frames, 80]` out."""
    window = 4 * SAMPLES_PER_FRAME
    edge = (window - SAMPLES_PER_FRAME) // 2
    padded = F.pad(samples[None], (edge, edge), mode="reflect")[0]
    magnitude = (_power(padded, window, SAMPLES_PER_FRAME, center=False) + 1e-9).sqrt()
    return (magnitude @ mel_filters(SAMPLE_RATE, window, MEL_BANDS)).clamp(min=1e-5).log()


def power_mel(samples: torch.Tensor, bands: int) -> torch.Tensor:
    """16 kHz in, `[frames, bands]` out, 100 frames a second, with no logarithm."""
    return _power(samples, 400, 160, center=True) @ mel_filters(ANALYSIS_SAMPLE_RATE, 400, bands)


def whisper_log_mel(samples: torch.Tensor) -> torch.Tensor:
    decades = power_mel(samples, 128)[:-1].clamp(min=1e-10).log10()
    return (decades.clamp(min=decades.max() - 8) + 4) / 4


def centred_fbank(samples: torch.Tensor) -> torch.Tensor:
    """Kaldi's filter bank with its default options, less each band's mean."""
    frames = samples.unfold(0, 400, 160)
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], dim=1)
    power = torch.fft.rfft(frames * torch.hann_window(400, periodic=False) ** 0.85, 512).abs().square()
    mels = (torch.fft.rfftfreq(512, 1 / ANALYSIS_SAMPLE_RATE, dtype=torch.float64) / 700).log1p()
    corners = torch.linspace(math.log1p(20 / 700), math.log1p(TOP_FREQUENCY / 700), MEL_BANDS + 2, dtype=torch.float64)
    fbank = (power @ _triangles(mels, corners).float()).clamp(min=torch.finfo(torch.float32).eps).log()
    return fbank - fbank.mean(0)


def trim_silence(samples: torch.Tensor, below_peak_db: float = 20) -> torch.Tensor:
    """Cut the quiet start and end, on the same frames as `librosa.effects.trim`."""
    window, hop = 2048, 512
    power = F.pad(samples, (window // 2, window // 2)).unfold(0, window, hop).square().mean(1).clamp(min=1e-10)
    loud = (power > power.max() * 10 ** (-below_peak_db / 10)).nonzero()[:, 0]
    return samples[int(loud[0]) * hop : (int(loud[-1]) + 1) * hop]


@cache
def mel_filters(rate: int, window: int, bands: int) -> torch.Tensor:
    """Slaney's, as in librosa: the scale is linear up to 1 kHz, and each triangle has the same area."""
    log_step = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(TOP_FREQUENCY / 1000) / log_step, bands + 2, dtype=torch.float64)
    corners = torch.where(mels < 15, mels * 1000 / 15, 1000 * ((mels - 15) * log_step).exp())
    return (
        _triangles(torch.fft.rfftfreq(window, 1 / rate, dtype=torch.float64), corners)
        * 2
        / (corners[2:] - corners[:-2])
    ).float()


def _triangles(places: torch.Tensor, corners: torch.Tensor) -> torch.Tensor:
    """`[places, triangles]`. Each rises from one corner to 1 at the next, and falls to the one after."""
    offsets, widths = places[:, None] - corners, corners.diff()
    return torch.minimum(offsets[:, :-2] / widths[:-1], -offsets[:, 2:] / widths[1:]).clamp(min=0)


def _power(samples: torch.Tensor, window: int, hop: int, *, center: bool) -> torch.Tensor:
    spectrum = torch.stft(samples, window, hop, window=torch.hann_window(window), center=center, return_complex=True)
    return torch.view_as_real(spectrum).square().sum(-1).T
