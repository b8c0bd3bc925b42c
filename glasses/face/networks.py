"""The PyTorch definitions of the glasses parser, the remover and the occluder segmenter.

Batch normalization is folded into the convolutions; training adds it back. Attribute names are the keys of the weights
files. After changing an architecture, run `python -m scripts.export_networks` to update its ONNX graph.
"""

from pathlib import Path
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from glasses.face.inference import read_weights
from glasses.face.occlusion.channels import CLASS_COUNT
from glasses.face.removal.channels import OUTPUT_CHANNEL_COUNT

_REMOVER_WIDTHS = 24, 48, 80, 96


def _create_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """Return a convolution that is zero-padded to keep the size at stride 1."""
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2 * dilation, dilation)


class ResidualConvBlock(nn.Module):
    """ResNet's basic block (He et al. 2016)."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = _create_conv(in_channels, out_channels, stride=stride)
        self.downsample = nn.Sequential()  # the identity while it is empty
        if stride > 1:
            self.downsample.append(_create_conv(in_channels, out_channels, 1, stride))
        self.conv2 = _create_conv(out_channels, out_channels)

    @override
    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.conv2(torch.relu_(self.conv1(x))) + self.downsample(x))


def _upsample(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0)


class ParserNetwork(nn.Module):
    """The first three stages of ResNet-18 and a feature pyramid decoder."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = _create_conv(3, 64, 7, 2)
        self.layer1 = nn.Sequential(ResidualConvBlock(64, 64), ResidualConvBlock(64, 64))
        self.layer2 = nn.Sequential(ResidualConvBlock(64, 128, 2), ResidualConvBlock(128, 128))
        self.layer3 = nn.Sequential(ResidualConvBlock(128, 256, 2), ResidualConvBlock(256, 256))
        self.narrow = _create_conv(256, 96, 1)
        self.context2 = _create_conv(96, 96, dilation=2)
        self.context4 = _create_conv(96, 96, dilation=4)
        self.coarse64 = _create_conv(96, 64, 1)
        self.fine64 = _create_conv(128, 64, 1)
        self.merge64 = _create_conv(64, 64)
        self.coarse32 = _create_conv(64, 32, 1)
        self.fine32 = _create_conv(64, 32, 1)
        self.merge32 = _create_conv(32, 32)
        self.coarse16 = _create_conv(32, 16, 1)
        self.fine16 = _create_conv(64, 16, 1)
        self.merge16 = _create_conv(16, 16)
        self.head = _create_conv(16, 4 * 4)

    @override
    def forward(self, images: Tensor) -> Tensor:
        """Map N x 3 x H x W normalized images to N x 4 x H x W logits. H and W are multiples of 16.

        The channels are background, frame and lens (one softmax), then dark lens (a sigmoid).
        """
        stride2 = torch.relu_(self.conv1(images))
        stride4 = self.layer1(F.max_pool2d(stride2, 3, 2, 1))
        stride8 = self.layer2(stride4)
        x = torch.relu_(self.narrow(self.layer3(stride8)))
        # A rimless lens is visible only at its hinge and bridge, so the receptive field must span both lenses.
        x = torch.relu_(self.context2(x) + x)
        x = torch.relu_(self.context4(x) + x)
        x = torch.relu_(self.merge64(torch.relu_(_upsample(self.coarse64(x)) + self.fine64(stride8))))
        x = torch.relu_(self.merge32(torch.relu_(_upsample(self.coarse32(x)) + self.fine32(stride4))))
        x = torch.relu_(self.merge16(torch.relu_(_upsample(self.coarse16(x)) + self.fine16(stride2))))
        return F.pixel_shuffle(self.head(x), 2)


class RemoverNetwork(nn.Module):
    """A U-Net with additive skip connections. The number in a layer's name is its stride."""

    def __init__(self) -> None:
        super().__init__()
        width2, width4, width8, width16 = _REMOVER_WIDTHS
        self.stem = _create_conv(8, width2, stride=2)
        self.down2 = _create_conv(width2, width2)
        self.halve4 = _create_conv(width2, width4, stride=2)
        self.down4 = ResidualConvBlock(width4, width4)
        self.halve8 = _create_conv(width4, width8, stride=2)
        self.down8 = ResidualConvBlock(width8, width8)
        self.halve16 = _create_conv(width8, width16, stride=2)
        self.down16 = ResidualConvBlock(width16, width16)
        self.context16 = _create_conv(width16, width16, dilation=3)
        self.coarse8 = _create_conv(width16, width8, 1)
        self.up8 = ResidualConvBlock(width8, width8)
        self.coarse4 = _create_conv(width8, width4, 1)
        self.up4 = ResidualConvBlock(width4, width4)
        self.coarse2 = _create_conv(width4, width2, 1)
        self.up2 = ResidualConvBlock(width2, width2)
        self.head = _create_conv(width2, 4 * OUTPUT_CHANNEL_COUNT, 1)

    @override
    def forward(self, inputs: Tensor) -> Tensor:
        """Map N x 8 x H x W inputs to N x OUTPUT_CHANNEL_COUNT x H x W outputs. H and W are multiples of 16.

        `glasses.face.removal.channels` defines the channels.
        """
        stride2 = torch.relu_(self.down2(torch.relu_(self.stem(inputs))))
        stride4 = self.down4(torch.relu_(self.halve4(stride2)))
        stride8 = self.down8(torch.relu_(self.halve8(stride4)))
        x = self.down16(torch.relu_(self.halve16(stride8)))
        x = torch.relu_(self.context16(x) + x)
        x = self.up8(torch.relu_(_upsample(self.coarse8(x)) + stride8))
        x = self.up4(torch.relu_(_upsample(self.coarse4(x)) + stride4))
        x = self.up2(torch.relu_(_upsample(self.coarse2(x)) + stride2))
        return F.pixel_shuffle(self.head(x), 2)


class OccluderNetwork(nn.Module):
    """A U-Net with additive skip connections and most of its weights at strides 16 and 32, where they cost least."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _create_conv(3, 16, stride=2)
        self.halve24 = _create_conv(16, 24, stride=2)
        self.down24 = _create_conv(24, 24)
        self.halve40 = _create_conv(24, 40, stride=2)
        self.down40 = _create_conv(40, 40)
        self.halve64 = _create_conv(40, 64, stride=2)
        self.down64 = ResidualConvBlock(64, 64)
        self.halve96 = _create_conv(64, 96, stride=2)
        self.down96 = ResidualConvBlock(96, 96)
        self.coarse64 = _create_conv(96, 64, 1)
        self.up64 = _create_conv(64, 64)
        self.coarse40 = _create_conv(64, 40, 1)
        self.up40 = _create_conv(40, 40)
        self.coarse24 = _create_conv(40, 24, 1)
        self.up24 = _create_conv(24, 24)
        self.head = _create_conv(24, 4 * CLASS_COUNT)

    @override
    def forward(self, images: Tensor) -> Tensor:
        """Map N x 3 x H x W normalized images to N x CLASS_COUNT x H/2 x W/2 logits. H and W are multiples of 32."""
        stride4 = torch.relu_(self.down24(torch.relu_(self.halve24(torch.relu_(self.stem(images))))))
        stride8 = torch.relu_(self.down40(torch.relu_(self.halve40(stride4))))
        stride16 = self.down64(torch.relu_(self.halve64(stride8)))
        x = self.down96(torch.relu_(self.halve96(stride16)))
        x = torch.relu_(self.up64(torch.relu_(_upsample(self.coarse64(x)) + stride16)))
        x = torch.relu_(self.up40(torch.relu_(_upsample(self.coarse40(x)) + stride8)))
        x = torch.relu_(self.up24(torch.relu_(_upsample(self.coarse24(x)) + stride4)))
        return F.pixel_shuffle(self.head(x), 2)


def load_network(network_class: type[nn.Module], weights_path: Path) -> nn.Module:
    """Return a frozen float32 network on the CPU, with the weights of a safetensors file."""
    with torch.random.fork_rng(devices=[]):  # the discarded initialization must not advance the global RNG
        network = network_class()
    weights = {name: torch.from_numpy(array) for name, array in read_weights(weights_path).items()}
    network.load_state_dict(weights, assign=True)
    return network.eval().requires_grad_(False)
