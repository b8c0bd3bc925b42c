"""Generators from a pair to a pair (GeoMaskGAN, section 2.2)."""

from itertools import pairwise
from typing import NamedTuple, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from eyeseg.labels import CLASSES
from eyeseg.networks.appearance import AppearanceModel, blur_binomial, extract_detail, reconstruct_base_image
from eyeseg.networks.warp import EyeWarp
from eyeseg.settings import Settings

PAIR_CHANNELS = 1 + len(CLASSES)
_LATENT_SIZE = 8
_DETAIL_WEIGHT = 0.7  # of the render's lashes and creases, when added to the base image
_NEGATIVE_SLOPE = 0.2
_SENSOR_NOISE_SCALE = 0.05


class GeneratorOutput(NamedTuple):
    image: Tensor
    probabilities: Tensor
    noise: Tensor  # sensor noise, kept out of `image` so that a reconstruction is compared without it

    @property
    def pair(self) -> Tensor:
        return torch.cat([self.image, self.probabilities], dim=1)

    @property
    def noisy_pair(self) -> Tensor:
        return torch.cat([self.image + self.noise, self.probabilities], dim=1)


class Generator(nn.Module):
    """Base class. In training, a translation is `generator(generator.warp(pair, rng), rng)`.

    The second argument of `forward`, `appearance_source`, is a random generator or a reference pair. A cycle's
    reconstruction passes the pair that it should reproduce, from which only the coarse appearance is taken.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.channels = PAIR_CHANNELS if settings.masks else 1
        self.warp = EyeWarp(settings.most_stretch)


def build_generator(settings: Settings) -> Generator:
    generator_class = {"resnet": ResnetGenerator, "painter": UNetGenerator}[settings.generator]
    return generator_class(settings).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class Residual(nn.Sequential):
    @override
    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).add_(features)


class ResnetGenerator(Generator):
    """CycleGAN's generator with nine residual blocks, which is our reading of the paper's "resnet50"."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        width = settings.width
        stages = list(pairwise((width, 2 * width, 4 * width)))

        def build_conv(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
            return nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, padding_mode="reflect")

        def add_norm_relu(layer: nn.Module, channels: int) -> nn.Sequential:
            # One group per channel is instance normalization, in a form that keeps the channels-last layout.
            return nn.Sequential(layer, nn.GroupNorm(channels, channels, affine=False), nn.ReLU())

        block_width = 4 * width
        self.layers = nn.Sequential(
            add_norm_relu(build_conv(self.channels, width, 7), width),
            *(add_norm_relu(nn.Conv2d(narrow, wide, 3, 2, 1), wide) for narrow, wide in stages),
            *(
                Residual(
                    add_norm_relu(build_conv(block_width, block_width, 3), block_width),
                    *add_norm_relu(build_conv(block_width, block_width, 3), block_width)[:2],
                )
                for _ in range(9)
            ),
            *(add_norm_relu(nn.ConvTranspose2d(wide, narrow, 3, 2, 1, 1), narrow) for narrow, wide in reversed(stages)),
            build_conv(width, self.channels, 7),
        )

    @override
    def forward(self, pair: Tensor, appearance_source: torch.Generator | Tensor) -> GeneratorOutput:
        logits = self.layers(pair[:, : self.channels]).float()
        probabilities = logits[:, 1:].softmax(1) if self.channels > 1 else pair[:, 1:]
        return GeneratorOutput(logits[:, :1].tanh(), probabilities, pair.new_zeros(()))


class UNetGenerator(Generator):
    """A small U-Net that generates an image to fit the mask, and returns the mask unchanged.

    It predicts a residual. That is added to the input image or, with an appearance model, to a base image plus the
    input's lashes and creases. No layer normalizes spatially, so the result does not depend on the amount of face
    around the eye.

    The attribute names are keys of model files: `looks` is the appearance model, `think` the bottleneck, `look` the
    latent code's projections, `noise` the per-channel noise gains, `mix` the decoder and `grain` the sensor noise gain.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        width = settings.width
        widths = (width, 2 * width, 8 * width // 3, 4 * width)
        self.looks = AppearanceModel() if settings.looks and settings.masks else None
        self.stem = _build_conv_layer(self.channels + 3, width)
        self.down = nn.ModuleList(_build_conv_layer(narrow, wide, stride=2) for narrow, wide in pairwise(widths))
        self.think = _build_residual_block(widths[-1])
        self.look = nn.ModuleList(nn.Linear(_LATENT_SIZE, channels, bias=False) for channels in widths[1:])
        self.noise = nn.ParameterList(torch.zeros(channels, 1, 1) for channels in widths[1:-1])
        self.up = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for narrow, wide in pairwise(widths))
        head_width = 2 * width // 3  # the largest feature maps cost the most, so their layers are few and narrow
        self.mix = nn.ModuleList(
            [
                _build_conv_layer(width, head_width),
                _build_conv_layer(widths[1], widths[1]),
                _build_residual_block(widths[2]),
            ]
        )
        self.head = nn.Conv2d(head_width, 4, 3, padding=1)
        self.grain = nn.Parameter(torch.tensor(0.3))
        nn.init.normal_(self.head.weight, std=0.005)  # the initial residual is small
        for weight in self.look.parameters():
            nn.init.normal_(weight, std=0.03)

    @override
    def forward(self, pair: Tensor, appearance_source: torch.Generator | Tensor) -> GeneratorOutput:
        # A reconstruction gets no noise, or the cycle loss would train the network to ignore noise.
        rng = None if isinstance(appearance_source, Tensor) else appearance_source
        inputs = downsample_pair(pair[:, : self.channels])
        skip = inputs[:, :4]  # without this skip connection, CycleGAN can learn to invert the intensities
        if self.looks:
            subpixels = skip.contiguous()
            probabilities = inputs[:, 4:].detach().contiguous()
            with torch.autocast(pair.device.type, enabled=False):
                reference = (
                    functional.avg_pool2d(appearance_source, 2) if isinstance(appearance_source, Tensor) else None
                )
                base_image = self.looks(probabilities, rng) if reference is None else reconstruct_base_image(reference)
            skip = base_image + _DETAIL_WEIGHT * extract_detail(subpixels, probabilities)
            # The base image replaces the background's probability, which the other three determine.
            inputs = torch.cat([skip, base_image, inputs[:, 5:]], dim=1).contiguous(memory_format=torch.channels_last)
        # The blur removes the pixel shuffle's checkerboard artefacts.
        image = blur_binomial(functional.pixel_shuffle(skip + self._predict_residual(inputs, rng), 2))
        return GeneratorOutput(image, pair[:, 1:], _SENSOR_NOISE_SCALE * self.grain * _sample_noise_map(image, rng))

    def _predict_residual(self, inputs: Tensor, rng: torch.Generator | None) -> Tensor:
        latent = _sample_normal((len(inputs), _LATENT_SIZE), rng, inputs.device)
        skips = [self.stem(inputs)]
        for down, projection in zip(self.down, self.look, strict=True):
            skips.append(down(skips[-1]) + projection(latent)[..., None, None])
        features = self.think(skips.pop())
        for depth in reversed(range(len(skips))):
            features = functional.interpolate(self.up[depth](features), scale_factor=2, mode="bilinear")
            features += skips[depth]
            if depth:
                features.addcmul_(_sample_noise_map(features, rng), self.noise[depth - 1].to(features.dtype))
            features = self.mix[depth](features)
        return self.head(features)


def downsample_pair(pair: Tensor) -> Tensor:
    """Halve H and W to make a first layer cheap: pixel-unshuffle the image to 4 channels, and average any mask."""
    channel_groups = [functional.pixel_unshuffle(pair[:, :1], 2)]
    if pair.shape[1] > 1:
        row_sums = pair[:, 1:, ::2] + pair[:, 1:, 1::2]  # with so few channels, several times faster than avg_pool2d
        channel_groups.append((row_sums[..., ::2] + row_sums[..., 1::2]) / 4)
    return torch.cat(channel_groups, dim=1).contiguous(memory_format=torch.channels_last)


def _build_conv_layer(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1)
    nn.init.kaiming_normal_(convolution.weight, _NEGATIVE_SLOPE)
    return nn.Sequential(convolution, nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True))


def _build_residual_block(channels: int) -> Residual:
    return Residual(_build_conv_layer(channels, channels), nn.Conv2d(channels, channels, 3, padding=1))


def _sample_noise_map(features: Tensor, rng: torch.Generator | None) -> Tensor:
    return _sample_normal((len(features), 1, *features.shape[2:]), rng, features.device).to(features)


def _sample_normal(shape: tuple[int, ...], rng: torch.Generator | None, device: torch.device) -> Tensor:
    """Sample on `rng.device`, or return zeros without `rng`. A CPU `rng` gives the same values for every `device`."""
    if rng is None:
        return torch.zeros(shape, device=device)
    return torch.randn(shape, generator=rng, device=rng.device).to(device)
