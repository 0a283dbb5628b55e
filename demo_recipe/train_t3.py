"""Trains T3 to turn text into speech tokens. It needs the phonemes' lengths but no audio."""

import random
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from demo_recipe.t3 import FactoredT3
from demo_recipe.tokens import PERIOD, TEXT_SPACE, Reading, SpeechCode, text_ids
from demo_recipe.training import Losses, train
from demo_recipe.workspace import Workspace, training_parser

RATE = 4e-3
BATCH_ROWS = 1800
GUIDED_STEPS = 500
TEXT_DROPOUT = 0.07
LONGEST_TEXTS = [40, 60, 90, 130, 300]  # in characters; each example draws one as its bound
IGNORED = -100  # by `cross_entropy`

Example = tuple[list[int], Reading]


def guide(text: list[int], reading: Reading) -> torch.Tensor:
    """Per row, the text position that each head of the first two layers should attend to."""
    last, positions = len(text) - 1, [0, 0] + [position for _, position in reading]
    word_end = [next((j for j in range(i + 1, last) if text[j] == TEXT_SPACE), last) for i in range(last)]
    rows = [[max(i - 1, 0), max(i - 2, 0), IGNORED, IGNORED] for i in range(len(text))]
    return torch.tensor(rows + [[min(i + 1, last), min(i + 2, last), min(i + 3, last), word_end[i]] for i in positions])


def batches(code: SpeechCode) -> Iterator[list[Example]]:
    """Endless random sentences, grouped by length to keep the padding small."""
    rng = random.Random()
    while True:
        texts = [code.lexicon.sentence(rng, rng.randint(3, rng.choice(LONGEST_TEXTS))) for _ in range(400)]
        examples = [(text_ids(text), code.reading(text)) for text in texts]
        groups: list[list[Example]] = [[]]
        for text, reading in sorted(examples, key=lambda example: len(example[0]) + len(example[1])):
            if len(groups[-1]) * (len(text) + len(reading)) > BATCH_ROWS:
                groups.append([])
            groups[-1].append((text, reading))
        rng.shuffle(groups)
        yield from groups


def losses(model: FactoredT3, batch: list[Example], guided: bool) -> Losses:
    keep_text = [random.random() > TEXT_DROPOUT for _ in batch]
    rows = [model.embed(text, reading, keep) for (text, reading), keep in zip(batch, keep_text, strict=True)]
    wanted = [torch.tensor([(-1, -1)] * (len(text) + 1) + reading + [(model.end, 0)]) for text, reading in batch]
    targets = pad_sequence(wanted, True, -1)
    guides: Sequence[torch.Tensor] = ()
    if guided:
        guides = pad_sequence([guide(*example) for example in batch], True, IGNORED).mT.split(2, 1)
    hidden, guide_loss = model(pad_sequence(rows, True), guides)
    scored = targets[..., 0] >= 0
    hidden, (sounds, positions) = hidden[scored], targets[scored].T
    has_text = torch.tensor(keep_text)[:, None].expand_as(scored)[scored]
    values = {"loss": 0.3 * guide_loss, "guide": guide_loss}
    for name, head, target in ("sound", model.sound_head, sounds), ("pointer", model.pointer_head, positions % PERIOD):
        logits = hidden @ head.T
        # Smoothing gives both guidance rows the same floor; logits near 0 blunt the repetition penalty.
        each = F.cross_entropy(logits, target, reduction="none", label_smoothing=0.002)
        each = each + 0.01 * logits.logsumexp(1) ** 2
        values["loss"] = values["loss"] + (each * torch.where(has_text, 1.0, 0.3)).mean()
        values[f"{name}_errors"] = (logits.argmax(1) != target)[has_text].float().mean()
    return values


def run(work: Workspace, minutes: float, rate: float = RATE) -> None:
    code = SpeechCode(work)
    model, source = FactoredT3(len(code.sounds)), batches(code)

    def next_losses(step: int) -> Losses:
        return losses(model, next(source), guided=step < GUIDED_STEPS)

    train(work.state("t3"), model, next_losses, minutes, rate, adam_only=("emb", "head"))


if __name__ == "__main__":
    args = training_parser(__doc__, RATE).parse_args()
    run(args.work, args.minutes, args.rate)
