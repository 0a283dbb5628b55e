"""Small building blocks that several networks use. Sequences are `[batch, time, channels]` throughout."""

from array import array
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

AnyModule = TypeVar("AnyModule", bound=nn.Module)


class Conv(nn.Conv1d):
    """Runs as a 2-D convolution, since only those have kernels for channels that come last."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        geometry = (1, self.stride[0]), (0, int(self.padding[0])), (1, self.dilation[0])
        return _from_image(F.conv2d(_as_image(input), self.weight[:, :, None], self.bias, *geometry))

    def prepare(self) -> None:
        self.weight.data = self.weight.mT.contiguous().mT


class WeightNormConv(Conv):
    """A plain convolution whose weight is published as gain and direction, and folded on loading."""


class WeightNormTransposedConv(nn.ConvTranspose1d):
    """The transposed twin of `WeightNormConv`."""

    def forward(self, input: torch.Tensor, output_size: list[int] | None = None) -> torch.Tensor:
        geometry = (1, self.stride[0]), (0, int(self.padding[0]))
        return _from_image(F.conv_transpose2d(_as_image(input), self.weight[:, :, None], self.bias, *geometry))


class PaddedConv(Conv):
    """A convolution that sees only the past, or only the future."""

    def __init__(self, channels_in: int, channels_out: int, kernel: int, *, future: bool = False) -> None:
        super().__init__(channels_in, channels_out, kernel)
        self._edges = (0, 0, 0, kernel - 1) if future else (0, 0, kernel - 1, 0)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(F.pad(input, self._edges))


class _NoInitialValues(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if getattr(func, "__module__", "") == "torch.nn.init" else func(*args, **kwargs or {})


def unloaded(build: Callable[[], AnyModule]) -> AnyModule:
    """A network with shapes and no memory. Drawing its random weights, even there, would import torch's compiler."""
    with torch.device("meta"), _NoInitialValues():
        return build()


def prepare(network: nn.Module) -> None:
    """Once its weights are loaded, lets each layer rearrange them for speed."""
    for layer in list(network.modules()):
        if callable(rearrange := getattr(layer, "prepare", None)):
            rearrange()


def replace_linear_layers(network: nn.Module, replacement: Callable[[nn.Linear], nn.Module]) -> None:
    """By name, so that each layer is freed as its replacement is made."""
    for name in [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]:
        network.set_submodule(name, replacement(cast(nn.Linear, network.get_submodule(name))))


def upload(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Through pinned memory, as a plain copy to a GPU would wait for the kernels before it."""
    if device.type == "cuda" and tensor.is_cpu and tensor.numel():
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def longs(values: Iterable[int]) -> torch.Tensor:
    """One or more, on the host. `torch.tensor` would take several times as long to read them."""
    return torch.frombuffer(array("q", values), dtype=torch.long)


def within(lengths: torch.Tensor, size: int) -> torch.Tensor:
    """`[batch, size]`, false where a row is padded."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def zero_padding(x: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    """A convolution that follows then finds past a row's end what it would find with that row alone."""
    return x if lengths is None else x.masked_fill(~within(lengths, x.shape[1])[..., None], 0)


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int, mask: torch.Tensor | None = None
) -> torch.Tensor:
    query, key, value = (split_heads(x, heads) for x in (query, key, value))
    return merge_heads(F.scaled_dot_product_attention(query, key, value, mask))


def rotated(heads: torch.Tensor, cosines: torch.Tensor, sines: torch.Tensor) -> torch.Tensor:
    """Rotary positions. Each channel of a head's first half turns with its twin in the second."""
    low, high = heads.chunk(2, dim=-1)
    return torch.cat([low * cosines - high * sines, high * cosines + low * sines], dim=-1)


def split_heads(x: torch.Tensor, heads: int) -> torch.Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(-3, -2)


def merge_heads(x: torch.Tensor) -> torch.Tensor:
    return x.transpose(-3, -2).flatten(-2)


def _as_image(x: torch.Tensor) -> torch.Tensor:
    return x[:, None].permute(0, 3, 1, 2)


def _from_image(x: torch.Tensor) -> torch.Tensor:
    return x[:, :, 0].mT
