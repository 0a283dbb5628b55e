"""HiFT and its F0 predictor in the form in which they train: no weight norm, and standardised mel as input."""

from typing import Any

import torch
import torch.nn.functional as F
from chatterbox.models.s3gen import S3Gen
from chatterbox.models.s3gen.f0_predictor import ConvRNNF0Predictor
from chatterbox.models.s3gen.hifigan import HiFTGenerator, ResBlock
from torch import Tensor, nn
from torch.nn.utils import parametrize

from demo_recipe.shrink import shrink
from demo_recipe.signals import FRAME_SAMPLES, MEL_MEAN, MEL_SCALE, SAMPLE_RATE

F0_SCALE = 100.0  # Hz per unit of the predictor's output while it trains


def build() -> tuple[HiFTGenerator, ConvRNNF0Predictor]:
    shrink()
    torch.manual_seed(0)
    hift = S3Gen().mel2wav
    for name, conv in list(hift.named_modules()):
        if parametrize.is_parametrized(conv):
            parametrize.remove_parametrizations(conv, "weight")
            conv.reset_parameters()
            conv.weight.data *= 0.3 if "convs2" in name or "post" in name else 1.5
    f0_predictor, hift.f0_predictor = hift.f0_predictor, None
    nn.init.constant_(hift.m_source.l_linear.weight, 2.0)
    nn.init.zeros_(hift.m_source.l_linear.bias)
    hift.conv_post.bias.data[:9] -= 2
    f0_predictor.classifier.bias.data += 1.5
    return hift, f0_predictor


def export_into(target: HiFTGenerator, hift: HiFTGenerator, f0_predictor: ConvRNNF0Predictor) -> None:
    """Fold the scales into the two trained parts, then copy them into a HiFT that has weight norm."""
    for conv in hift.conv_pre, f0_predictor.condnet[0]:
        conv.weight.data /= MEL_SCALE
        conv.bias.data -= MEL_MEAN * conv.weight.data.sum((1, 2))
    for parameter in f0_predictor.classifier.parameters():
        parameter.data *= F0_SCALE
    hift.f0_predictor = f0_predictor
    for name, value in hift.named_parameters():
        owner, _, attribute = name.rpartition(".")
        module = target.get_submodule(owner)
        if parametrize.is_parametrized(module, attribute):
            setattr(module, attribute, value.detach().clone())
        else:
            getattr(module, attribute).data.copy_(value)


def predict_f0(predictor: ConvRNNF0Predictor, mel: Tensor) -> Tensor:
    """Signed F0 in Hz, given `mel` with one frame of context on each side."""
    hidden = predictor.condnet[1:](_first_layer(predictor.condnet[0], mel))
    return predictor.classifier(hidden.mT)[..., 0] * F0_SCALE


def vocode(hift: HiFTGenerator, mel: Tensor, f0: Tensor) -> Tensor:
    """Equals HiFT's own pass, given `mel` with three frames of context on each side."""
    lead_in = SAMPLE_RATE * torch.rand(len(f0), 1)  # one dropped sample that sets a random starting phase
    source = hift.m_source(torch.cat([lead_in, f0.repeat_interleave(FRAME_SAMPLES, 1)], 1)[..., None])[0][:, 1:, 0]
    source = torch.cat(hift._stft(source), 1)[:, :, None].contiguous(memory_format=torch.channels_last)
    x = _first_layer(hift.conv_pre, mel)[:, :, None]
    for i, up in enumerate(hift.ups):
        x = up(F.leaky_relu(x[:, :, 0], 0.1))
        x = (hift.reflection_pad(x) if i == 2 else x)[:, :, None].contiguous(memory_format=torch.channels_last)
        x = x + _residual(hift.source_resblocks[i], _convolve(hift.source_downs[i], source))
        first, second, third = (_residual(block, x) for block in hift.resblocks[3 * i : 3 * i + 3])
        x = (first + second + third) / 3
    magnitude, phase = _convolve(hift.conv_post, F.leaky_relu(x))[:, :, 0].contiguous().chunk(2, 1)
    return hift._istft(magnitude.exp(), phase.sin())


class _Snake(torch.autograd.Function):
    """x + sin²x: the activation at alpha = 1, where this recipe leaves it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        sine = x.sin()
        return torch.addcmul(x, sine, sine, out=sine)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        slope = (ctx.saved_tensors[0] * 2).sin_()
        return torch.addcmul(grad, grad, slope, out=slope)


def _first_layer(conv: nn.Conv1d, mel: Tensor) -> Tensor:
    """`conv`, unpadded, on standardised mel."""
    return F.conv1d((mel - MEL_MEAN) / MEL_SCALE, conv.weight, conv.bias)


def _convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    """A Conv1d on [rows, channels, 1, time] stored channels-last, which is faster for few channels."""
    padding = (0, int(conv.padding[0]))
    return F.conv2d(x, conv.weight[:, :, None], conv.bias, (1, *conv.stride), padding, (1, *conv.dilation))


def _residual(block: ResBlock, x: Tensor) -> Tensor:
    for first, second in zip(block.convs1, block.convs2, strict=True):
        x = x + _convolve(second, _Snake.apply(_convolve(first, _Snake.apply(x))))
    return x
