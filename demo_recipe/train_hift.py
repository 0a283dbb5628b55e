"""Trains HiFT on spectral losses alone, with no discriminator."""

import librosa
import torch
from torch import Tensor

from demo_recipe import vocoder
from demo_recipe.corpus import load_clips
from demo_recipe.crops import Crops
from demo_recipe.signals import SAMPLE_RATE
from demo_recipe.training import Losses, train
from demo_recipe.workspace import Workspace, training_parser

RATE = 2e-3
ROWS, FRAMES = 4, 12
RESOLUTIONS = {256: 32, 600: 80, 1920: 160}  # window: mel bands


def spectral_losses(made: Tensor, wanted: Tensor, banks: dict[int, Tensor]) -> Losses:
    """`made` holds two draws of every row of `wanted`, each from its own source signal."""
    values = {name: torch.zeros(()) for name in ("mel", "stft", "buzz")}
    audio = torch.cat([made, wanted])
    for size, bank in banks.items():
        spectra = torch.stft(audio, size, size // 4, window=torch.hann_window(size), return_complex=True)
        magnitudes = spectra.abs() * (600 / size) ** 0.5
        for name, view in ("mel", (bank @ magnitudes + 2e-4).log()), ("stft", (magnitudes + 1e-4).sqrt()):
            values[name] += (view[: 2 * ROWS].unflatten(0, (2, ROWS)) - view[2 * ROWS :]).abs().mean()
        # Phase that two draws share does not come from the source: it is a buzz at the frame rate.
        first, second, _ = spectra.chunk(3)
        agreement, power = (first * second.conj()).real, first.abs() * second.abs()
        by_band, by_bin = agreement.sum(2) / (power + 1e-5).sum(2), agreement / (power + 1e-4)
        values["buzz"] += (by_band.mean() + by_bin.mean()).clamp(min=0) / 2
    return {"loss": values["mel"] + 3 * values["stft"] + 0.5 * values["buzz"], **values}


def run(work: Workspace, minutes: float, rate: float = RATE) -> None:
    (hift, _), crops = vocoder.build(), Crops(load_clips(work))
    banks = {
        size: torch.from_numpy(librosa.filters.mel(sr=SAMPLE_RATE, n_fft=size, n_mels=bands))
        for size, bands in RESOLUTIONS.items()
    }

    def losses(step: int) -> Losses:
        mel, f0, audio = crops.draw(ROWS, FRAMES, context=3)
        return spectral_losses(vocoder.vocode(hift, mel.repeat(2, 1, 1), f0.repeat(2, 1)), audio, banks)

    train(work.state("hift"), hift, losses, minutes, rate)


if __name__ == "__main__":
    args = training_parser(__doc__, RATE).parse_args()
    run(args.work, args.minutes, args.rate)
