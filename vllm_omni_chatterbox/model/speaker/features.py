"""The spectrograms that the voice encoders were trained on."""

from functools import cache

import torch
from torch.nn import functional as F
from torchaudio.compliance import kaldi
from torchaudio.functional import highpass_biquad, melscale_fbanks, treble_biquad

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
    fbank = kaldi.fbank(samples[None], num_mel_bins=MEL_BANDS)
    return fbank - fbank.mean(0)


def trim_silence(samples: torch.Tensor, below_peak_db: float = 20) -> torch.Tensor:
    """Cut the quiet start and end, on the same frames as `librosa.effects.trim`."""
    window, hop = 2048, 512
    power = F.pad(samples, (window // 2, window // 2)).unfold(0, window, hop).square().mean(1).clamp(min=1e-10)
    loud = (power > power.max() * 10 ** (-below_peak_db / 10)).nonzero()[:, 0]
    return samples[int(loud[0]) * hop : (int(loud[-1]) + 1) * hop]


def loudness(samples: torch.Tensor) -> float:
    """In LUFS at 24 kHz, or NaN for silence. Resemble's pyloudnorm gives the same, but takes a second to import."""
    step, headroom = SAMPLE_RATE // 10, 1024  # torchaudio's filters clip at 1
    weighted = treble_biquad(samples.double() / headroom, SAMPLE_RATE, 4, 1500, 0.5**0.5)
    power = (headroom * highpass_biquad(weighted, SAMPLE_RATE, 38, 0.5)).square()
    blocks = F.pad(power, (0, round(len(power) / step) * step - len(power))).unfold(0, 4 * step, step).mean(1)
    audible = blocks[blocks > 10 ** ((-70 + 0.691) / 10)]
    return float(10 * audible[audible > audible.mean() / 10].mean().log10() - 0.691)


@cache
def mel_filters(rate: int, window: int, bands: int) -> torch.Tensor:
    return melscale_fbanks(window // 2 + 1, 0.0, TOP_FREQUENCY, bands, rate, norm="slaney", mel_scale="slaney")


def _power(samples: torch.Tensor, window: int, hop: int, *, center: bool) -> torch.Tensor:
    spectrum = torch.stft(samples, window, hop, window=torch.hann_window(window), center=center, return_complex=True)
    return torch.view_as_real(spectrum).square().sum(-1).T
