"""The flow in the form in which it trains."""

import torch
from chatterbox.models.s3gen import S3Gen
from torch import nn

from demo_recipe.shrink import shrink
from demo_recipe.signals import MEL_MEAN
from demo_recipe.tokens import PERIOD


class QuickMish(nn.Module):
    """Equals `nn.Mish`, whose backward pass is several times slower on a CPU."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * (2 / (1 + torch.sigmoid(-x).square()) - 1)


class SoundFlow(nn.Module):
    """The flow with one embedding per sound, which `export` spreads over the speech ids."""

    def __init__(self, sound_count: int) -> None:
        super().__init__()
        shrink()
        torch.manual_seed(0)
        self.prompt = sound_count  # the one embedding that all prompt tokens share
        self.flow = S3Gen().flow.eval()
        self.flow.input_embedding.requires_grad_(False)
        self.sound_emb = nn.Parameter(torch.randn(self.prompt + 1, self.flow.input_size) * 0.3)
        encoder, estimator = self.flow.encoder, self.flow.decoder.estimator
        for embed in encoder.embed, encoder.up_embed:
            embed.out[1].weight.data /= self.flow.input_size**0.5  # cancels the scaling that follows
        for name, module in estimator.named_modules():
            if isinstance(module, nn.Conv1d | nn.Linear):
                module.weight.data *= 0.1 if name.endswith(("to_out.0", "ff.net.2")) else 0.6
        # The time embedding stays a fixed, smooth function of t: its fast sinusoids are left out.
        estimator.time_mlp.requires_grad_(False)
        estimator.time_mlp.linear_1.weight.view(-1, 2, 160)[..., :80] = 0
        estimator.time_mlp.linear_1.weight *= 3
        estimator.final_block.block[2].bias.data += 1
        estimator.final_proj.bias.data += MEL_MEAN
        for name, module in list(self.flow.named_modules()):
            if isinstance(module, nn.Mish):
                self.flow.set_submodule(name, QuickMish())

    def export(self) -> nn.Module:
        table = self.flow.input_embedding.weight.data
        table[:] = self.sound_emb.data[self.prompt]
        table[: self.prompt * PERIOD] = self.sound_emb.data[: self.prompt].repeat_interleave(PERIOD, 0)
        return self.flow
