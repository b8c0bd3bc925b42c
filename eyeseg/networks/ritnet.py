"""RITnet (Chaudhary et al., ICCVW 2019): a U-Net of dense blocks, all of one width.

Departures from the paper: there is no dropout, and group normalization replaces batch normalization, so that the result
does not depend on the batch size or the number of processes.
"""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from eyeseg.labels import CLASSES

_DEPTH = 4


class RITnet(nn.Module):
    """Maps N x 1 x H x W images to N x 4 x H x W logits. H and W must be multiples of 16."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.down = nn.ModuleList(_DownBlock(width if level else 1, width) for level in range(_DEPTH + 1))
        self.up = nn.ModuleList(_UpBlock(width) for _ in range(_DEPTH))
        self.head = nn.Conv2d(width, len(CLASSES), 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @override
    def forward(self, image: Tensor) -> Tensor:
        skips = [self.down[0](image)]
        for down in list(self.down)[1:]:
            skips.append(down(functional.avg_pool2d(skips[-1], 2)))
        features = skips.pop()
        for up in self.up:
            features = up(_concatenate_channels(skips.pop(), functional.interpolate(features, scale_factor=2)))
        return self.head(features).float()


class _DownBlock(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(in_channels, width, 3, padding=1), nn.LeakyReLU(inplace=True))
        self.second = _build_bottleneck(in_channels + width, width)
        self.third = _build_bottleneck(in_channels + 2 * width, width)
        self.norm = nn.GroupNorm(4, width)

    @override
    def forward(self, features: Tensor) -> Tensor:
        first_output = self.first(features)
        features = _concatenate_channels(features.to(first_output.dtype), first_output)
        return self.norm(self.third(_concatenate_channels(features, self.second(features))))


class _UpBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _build_bottleneck(2 * width, width)
        self.second = _build_bottleneck(3 * width, width)

    @override
    def forward(self, features: Tensor) -> Tensor:
        return self.second(_concatenate_channels(features, self.first(features)))


def _build_bottleneck(in_channels: int, width: int) -> nn.Sequential:
    layers = nn.Conv2d(in_channels, width, 1), nn.Conv2d(width, width, 3, padding=1)
    nn.init.kaiming_normal_(layers[0].weight, nonlinearity="linear")
    nn.init.kaiming_normal_(layers[1].weight)
    return nn.Sequential(*layers, nn.LeakyReLU(inplace=True))


def _concatenate_channels(*tensors: Tensor) -> Tensor:
    return torch.cat(tensors, dim=1).contiguous(memory_format=torch.channels_last)
