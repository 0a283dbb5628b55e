"""Against torchaudio, which Resemble's package uses."""

import pytest
import torch
from torchaudio import functional, transforms
from torchaudio.compliance import kaldi

from vllm_omni_chatterbox.model.resampler import Resampler
from vllm_omni_chatterbox.model.speaker.features import centred_fbank, mel_filters

NOISE = torch.randn(2, 16_001, generator=torch.Generator().manual_seed(0)) / 4


@pytest.mark.parametrize("rates", [(24_000, 16_000), (24_000, 32_000), (32_000, 24_000)])
def test_resampling(rates):
    kaiser = transforms.Resample(*rates, "sinc_interp_kaiser", lowpass_filter_width=32)
    torch.testing.assert_close(Resampler(*rates)(NOISE), functional.resample(NOISE, *rates))
    torch.testing.assert_close(Resampler(*rates, zero_crossings=32, kaiser=True)(NOISE), kaiser(NOISE))


@pytest.mark.parametrize(("rate", "window", "bands"), [(24_000, 1920, 80), (16_000, 400, 128), (16_000, 400, 40)])
def test_mel_filters(rate, window, bands):
    theirs = functional.melscale_fbanks(window // 2 + 1, 0, 8000, bands, rate, norm="slaney", mel_scale="slaney")
    torch.testing.assert_close(mel_filters(rate, window, bands), theirs, atol=1e-6, rtol=0)


def test_kaldis_filter_bank():
    theirs = kaldi.fbank(NOISE[:1], num_mel_bins=80)
    torch.testing.assert_close(centred_fbank(NOISE[0]), theirs - theirs.mean(0), atol=1e-3, rtol=0)
