"""Where the recipe reads and writes."""

import argparse
import math
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "vllm_omni_chatterbox"
DIMENSIONS = PACKAGE / "checkpoint" / "demo" / "dimensions.json"
SENTENCES = PACKAGE / "quality" / "sentences.txt"


class Workspace:
    """The folder that receives everything that the recipe makes."""

    def __init__(self, folder: str) -> None:
        self.root = Path(folder).expanduser().resolve()
        self.lexicon = self.root / "lexicon.json"
        self.durations = self.root / "durations.json"
        self.clips = self.root / "clips"
        self.checkpoint = self.root / "checkpoint"
        self.heard = self.root / "heard"
        if any(path.resolve().is_relative_to(PACKAGE) for path in (self.root, self.checkpoint)):
            raise argparse.ArgumentTypeError(f"{folder} leads into the package, which holds the shipped weights")

    def state(self, part: str) -> Path:
        """The weights and optimiser state from which a part's training resumes."""
        return self.root / f"{part}.pt"


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def step_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("work", type=Workspace, help="the folder for data, training states and the checkpoint")
    return parser


def training_parser(description: str | None, rate: float) -> argparse.ArgumentParser:
    parser = step_parser(description)
    parser.add_argument("minutes", type=positive, help="CPU minutes to train for")
    parser.add_argument("--rate", type=positive, default=rate, help="peak learning rate (default: %(default)s)")
    return parser
