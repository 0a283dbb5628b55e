"""Small building blocks that several networks use."""

import torch
from torch import nn
from torch.nn import functional as F


class WeightNormConv1d(nn.Conv1d):
    """A plain convolution whose weight is published as gain and direction, and folded on loading."""


class WeightNormConvTranspose1d(nn.ConvTranspose1d):
    """The transposed twin of `WeightNormConv1d`."""


class PaddedConv(nn.Conv1d):
    """A convolution over `[batch, time, channels]` that sees only the past, or only the future."""

    def __init__(self, channels_in: int, channels_out: int, kernel: int, *, future: bool = False) -> None:
        super().__init__(channels_in, channels_out, kernel)
        self._edges = (0, kernel - 1) if future else (kernel - 1, 0)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(F.pad(input.mT, self._edges)).mT


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int, mask: torch.Tensor | None = None
) -> torch.Tensor:
    """Multi-head attention over `[batch, time, channels]`."""
    query, key, value = (split_heads(x, heads) for x in (query, key, value))
    return merge_heads(F.scaled_dot_product_attention(query, key, value, mask))


def split_heads(x: torch.Tensor, heads: int) -> torch.Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(-3, -2)


def merge_heads(x: torch.Tensor) -> torch.Tensor:
    return x.transpose(-3, -2).flatten(-2)
