"""CAM++, the x-vector that conditions the flow."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F

from vllm_omni_chatterbox.model.constants import MEL_BANDS, XVECTOR_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions

FRONT_CHANNELS = 32
BLOCK_DEPTHS_AND_DILATIONS = ((12, 1), (24, 2), (16, 2))
SEGMENT_FRAMES = 100


def _chain(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _norm_relu(channels: int) -> nn.Sequential:
    return _chain(batchnorm=nn.BatchNorm1d(channels), relu=nn.ReLU())


def _front_conv(kernel: int, band_stride: int, channels_in: int = FRONT_CHANNELS) -> nn.Conv2d:
    return nn.Conv2d(channels_in, FRONT_CHANNELS, kernel, (band_stride, 1), kernel // 2, bias=False)


class FrontBlock(nn.Module):
    def __init__(self, band_stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _front_conv(3, band_stride), nn.BatchNorm2d(FRONT_CHANNELS)
        self.conv2, self.bn2 = _front_conv(3, 1), nn.BatchNorm2d(FRONT_CHANNELS)
        self.shortcut = nn.Sequential()
        if band_stride > 1:
            self.shortcut = nn.Sequential(_front_conv(1, band_stride), nn.BatchNorm2d(FRONT_CHANNELS))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.shortcut(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))).relu()


class ContextMask(nn.Module):
    """A convolution, gated by the mean of the whole clip and of the surrounding segment."""

    def __init__(self, channels: int, growth: int, dilation: int) -> None:
        super().__init__()
        self.linear_local = nn.Conv1d(channels, growth, 3, padding=dilation, dilation=dilation, bias=False)
        self.linear1 = nn.Conv1d(channels, channels // 2, 1)
        self.linear2 = nn.Conv1d(channels // 2, growth, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        context = x.mean(-1, keepdim=True) + F.avg_pool1d(x, SEGMENT_FRAMES, ceil_mode=True)
        gate = self.linear2(self.linear1(context).relu()).sigmoid()
        return self.linear_local(x) * gate.repeat_interleave(SEGMENT_FRAMES, -1)[..., : x.shape[-1]]


class DenseBlock(nn.ModuleDict):
    def __init__(self, channels: int, growth: int, depth: int, dilation: int) -> None:
        super().__init__()
        for index in range(depth):
            seen, bottleneck = channels + index * growth, 4 * growth
            self[f"tdnnd{index + 1}"] = _chain(
                nonlinear1=_norm_relu(seen),
                linear1=nn.Conv1d(seen, bottleneck, 1, bias=False),
                nonlinear2=_norm_relu(bottleneck),
                cam_layer=ContextMask(bottleneck, growth, dilation),
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self.values():
            x = torch.cat([x, layer(x)], dim=1)
        return x


class MeanAndDeviation(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x.mean(-1, keepdim=True), x.std(-1, keepdim=True)], dim=1)


class CamPlusPlus(nn.Module):
    def __init__(self, size: S3GenDimensions) -> None:
        super().__init__()
        self.head = _chain(
            conv1=_front_conv(3, 1, channels_in=1),
            bn1=nn.BatchNorm2d(FRONT_CHANNELS),
            relu1=nn.ReLU(),
            layer1=nn.Sequential(FrontBlock(2), FrontBlock(1)),
            layer2=nn.Sequential(FrontBlock(2), FrontBlock(1)),
            conv2=_front_conv(3, 2),
            bn2=nn.BatchNorm2d(FRONT_CHANNELS),
            relu2=nn.ReLU(),
        )
        channels, growth = size.campplus_width, size.campplus_growth
        entry = nn.Conv1d(FRONT_CHANNELS * MEL_BANDS // 8, channels, 5, stride=2, padding=2, bias=False)
        layers: dict[str, nn.Module] = {"tdnn": _chain(linear=entry, nonlinear=_norm_relu(channels))}
        for number, (depth, dilation) in enumerate(BLOCK_DEPTHS_AND_DILATIONS, 1):
            layers[f"block{number}"] = DenseBlock(channels, growth, depth, dilation)
            grown = channels + depth * growth
            channels = grown // 2
            transit = nn.Conv1d(grown, channels, 1, bias=False)
            layers[f"transit{number}"] = _chain(nonlinear=_norm_relu(grown), linear=transit)
        self.xvector = _chain(
            **layers,
            out_nonlinear=_norm_relu(channels),
            stats=MeanAndDeviation(),
            dense=_chain(
                linear=nn.Conv1d(2 * channels, XVECTOR_SIZE, 1, bias=False),
                nonlinear=_chain(batchnorm=nn.BatchNorm1d(XVECTOR_SIZE, affine=False)),
            ),
        )

    def forward(self, fbanks: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each clip's `centred_fbank` in, its x-vector out. Padding would count, so only equal lengths share a pass."""
        xvectors: dict[int, torch.Tensor] = {}
        for length in {len(fbank) for fbank in fbanks}:
            group = [index for index, fbank in enumerate(fbanks) if len(fbank) == length]
            images = torch.stack([fbanks[index] for index in group]).mT[:, None]
            xvectors.update(zip(group, self.xvector(self.head(images).flatten(1, 2)).flatten(1), strict=True))
        return [xvectors[index] for index in range(len(fbanks))]
