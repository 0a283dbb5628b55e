"""Trains the flow to turn sounds into mel and to ignore the voice prompt."""

import math
import random

import torch
import torch.nn.functional as F
from torch import Tensor

from demo_recipe.corpus import Clip, load_clips
from demo_recipe.flow import SoundFlow
from demo_recipe.lexicon import OPENING
from demo_recipe.signals import MEL_MEAN, MEL_SCALE
from demo_recipe.tokens import SpeechCode
from demo_recipe.training import Losses, train
from demo_recipe.workspace import Workspace, training_parser

RATE = 3e-3
MOST_TOKENS = 320
SHAPES = {(14, 32): 8, (8, 56): 8, (5, 100): 3, (2, MOST_TOKENS): 1}  # (rows, tokens): how often


def disguise(mel: Tensor) -> Tensor:
    """A stand-in for another voice and microphone: warped in frequency, tilted, with a noise floor."""
    mel = mel[(torch.arange(80) * random.uniform(0.8, 1.4)).long().clamp(max=79)]
    tilt = F.interpolate(torch.randn(1, 1, 5), 80, mode="linear")[0].T + random.gauss(0, 1)
    return torch.logaddexp(mel + tilt, random.uniform(-12, -4) + tilt + 0.3 * torch.randn_like(mel))


class Examples:
    """Pieces of all the clips joined end to end."""

    def __init__(self, clips: list[Clip], opening: int, prompt: int) -> None:
        self._sounds, self._mel = torch.cat([clip.sounds for clip in clips]), torch.cat([clip.mel for clip in clips], 1)
        self._openings = (self._sounds[:-MOST_TOKENS] == opening).nonzero().flatten().tolist()
        self._prompt = prompt

    def draw(self, tokens: int) -> tuple[Tensor, Tensor, Tensor]:
        """Sounds, their mel and the prompt's mel. After a prompt, a clip starts in the teacher's own voice."""
        sounds, mel = self._cut(random.randrange(len(self._sounds) - tokens), tokens)
        prompt_mel = torch.zeros_like(mel)
        chance, longest_share = (0.8, 0.85) if tokens > 200 else (0.25, 0.5)
        if random.random() < chance:
            size, opening = random.randint(2, int(tokens * longest_share)), random.choice(self._openings)
            mel = disguise(mel) if random.random() < 0.7 else mel
            sounds[:size], prompt_mel[:, : 2 * size] = self._prompt, mel[:, : 2 * size]
            sounds[size:], mel[:, 2 * size :] = self._cut(opening, tokens - size)
        return sounds, mel, prompt_mel

    def _cut(self, start: int, tokens: int) -> tuple[Tensor, Tensor]:
        return self._sounds[start : start + tokens].clone(), self._mel[:, 2 * start : 2 * (start + tokens)].clone()


def losses(model: SoundFlow, examples: Examples) -> Losses:
    flow = model.flow
    ((rows, tokens),) = random.choices(list(SHAPES), list(SHAPES.values()))
    sounds, mel, prompt_mel = map(torch.stack, zip(*(examples.draw(tokens) for _ in range(rows)), strict=True))
    hidden, _ = flow.encoder(model.sound_emb[sounds], torch.full((rows,), tokens))
    mu, speaker = flow.encoder_proj(hidden).mT, flow.spk_embed_affine_layer(F.normalize(torch.randn(rows, 192)))
    # The solver's cosine schedule, stratified over the rows and cut short where the solver takes its last step.
    t = 1 - torch.cos((torch.randperm(rows) + torch.rand(rows)) / rows * 0.93 * math.pi / 2)
    noise, keep = torch.randn_like(mel), (torch.rand(rows, 1, 1) > 0.15).float()
    x, mask = torch.lerp(noise, mel, t[:, None, None]), torch.ones(rows, 1, 2 * tokens)
    velocity = flow.decoder.estimator(x, mask, mu * keep, t, speaker * keep[:, 0], prompt_mel * keep)
    spoken = (sounds != model.prompt).repeat_interleave(2, 1)
    errors = (velocity - (mel - noise)).square().mean(1)
    prior = (mu * MEL_SCALE + MEL_MEAN - mel).square().mean(1)[spoken].mean()
    matching = (errors * torch.where(spoken, 1.0, 0.1) * (0.5 + 0.5 * keep[:, 0])).mean()
    return {"loss": matching + 0.5 * prior, "matching": matching, "prior": prior}


def run(work: Workspace, minutes: float, rate: float = RATE) -> None:
    sounds = SpeechCode(work).sounds
    model = SoundFlow(len(sounds))
    examples = Examples(load_clips(work), sounds[OPENING, 0], model.prompt)
    adam_only = ("sound_emb", "pos_bias")
    train(
        work.state("flow"),
        model,
        lambda _: losses(model, examples),
        minutes,
        rate,
        weight_decay=0.05,
        adam_only=adam_only,
    )


if __name__ == "__main__":
    args = training_parser(__doc__, RATE).parse_args()
    run(args.work, args.minutes, args.rate)
