"""Trains HiFT's F0 predictor on Praat's pitch."""

import torch.nn.functional as F

from demo_recipe import vocoder
from demo_recipe.corpus import load_clips
from demo_recipe.crops import MOST_FRAMES, Crops
from demo_recipe.training import Losses, train
from demo_recipe.workspace import Workspace, training_parser

RATE = 2e-3
ROWS = 48
VOICED_HZ = 10  # HiFT's own threshold


def run(work: Workspace, minutes: float, rate: float = RATE) -> None:
    (_, predictor), crops = vocoder.build(), Crops(load_clips(work))

    def losses(step: int) -> Losses:
        mel, f0, _ = crops.draw(ROWS, MOST_FRAMES, context=1)
        predicted = vocoder.predict_f0(predictor, mel)
        voicing_errors = ((predicted.abs() > VOICED_HZ) != (f0 > 0)).float().mean()
        return {"loss": F.l1_loss(predicted, f0) / vocoder.F0_SCALE, "voicing_errors": voicing_errors}

    train(work.state("f0"), predictor, losses, minutes, rate)


if __name__ == "__main__":
    args = training_parser(__doc__, RATE).parse_args()
    run(args.work, args.minutes, args.rate)
