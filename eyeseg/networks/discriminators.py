"""The image, pair and semantic discriminators (GeoMaskGAN, section 2.2), each a PatchGAN."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from eyeseg.labels import CLASSES
from eyeseg.networks.generators import PAIR_CHANNELS, downsample_pair


class Discriminator(nn.Module):
    """Maps N x 5 x H x W pairs to N x 1 x h x w patch scores. `kind` is "image", "pair" or "semantic"."""

    def __init__(self, kind: str, width: int, compact: bool) -> None:
        super().__init__()
        self.kind = kind
        self.compact = compact
        self.channels = PAIR_CHANNELS if kind == "pair" else 1
        out_channels = len(CLASSES) if kind == "semantic" else 1
        self.layers = (_build_compact_patchgan if compact else _build_patchgan)(self.channels, width, out_channels)

    @override
    def forward(self, pair: Tensor) -> Tensor:
        inputs = pair[:, : self.channels]
        scores = self.layers(downsample_pair(inputs) if self.compact else inputs).float()
        return weight_scores_by_class(scores, pair[:, 1:]) if self.kind == "semantic" else scores


def weight_scores_by_class(scores: Tensor, probabilities: Tensor) -> Tensor:
    """Sum N x 4 x h x w per-class `scores`, weighted by each class's area in the patch (SG-GAN, Li et al. 2018)."""
    class_weights = functional.adaptive_avg_pool2d(probabilities, (scores.shape[2], scores.shape[3]))
    return (scores * class_weights).sum(1, keepdim=True)


def _build_patchgan(in_channels: int, width: int, out_channels: int) -> nn.Sequential:
    """The 70 x 70 PatchGAN of Isola et al. (2017)."""
    layers: list[nn.Module] = [nn.Conv2d(in_channels, width, 4, 2, 1), nn.LeakyReLU(0.2)]
    for stride in (2, 2, 1):
        norm = nn.GroupNorm(2 * width, 2 * width, affine=False)
        layers += [nn.Conv2d(width, 2 * width, 4, stride, 1), norm, nn.LeakyReLU(0.2)]
        width *= 2
    return nn.Sequential(*layers, nn.Conv2d(width, out_channels, 4, 1, 1))


def _build_compact_patchgan(in_channels: int, width: int, out_channels: int) -> nn.Sequential:
    """A PatchGAN without normalization, so that it can use the absolute intensity of pupils and glints."""
    layer_specs = [(in_channels + 3, width, 4, 2), (width, 2 * width, 4, 2), (2 * width, 4 * width, 4, 2)]
    layers: list[nn.Module] = []
    for in_width, out_width, kernel_size, stride in [*layer_specs, (4 * width, 4 * width, 3, 1)]:
        convolution = nn.Conv2d(in_width, out_width, kernel_size, stride, 1)
        torch.nn.init.kaiming_normal_(convolution.weight, 0.2)
        layers += [convolution, nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(4 * width, out_channels, 1))
