"""StyleGAN2's mapping and synthesis networks (Karras et al. 2020), for any window of the image."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from glasses.face.alignment import Window
from glasses.stylegan.networks.checkpoint_layout import LEVEL_COUNT, MAPPING_LAYER_COUNT, get_level_names

StateDict = Mapping[str, Tensor]
_SLOPE = 0.2  # of the leaky ReLU
_GAIN = math.sqrt(2)  # of the leaky ReLU; folded into the preceding layer
_MAPPING_LR_MULTIPLIER = 0.01
_EPSILON = 1e-8
# Zero padding is correct at the image's border, but invalidates this many pixels at a window's border.
_UPSAMPLING_MARGIN_PX = 2
_CONV_MARGIN_PX = 1
# A CPU computes the last level in strips, because its full feature maps exceed the cache and cause page faults.
_STRIP_HEIGHT_PX = 80


class _LevelOutput(NamedTuple):
    features: Tensor
    image: Tensor
    extent: Window  # of both tensors, within the level's full feature map


class MappingNetwork:
    def __init__(self, state: StateDict) -> None:
        names = [f"decoder.style.{layer}" for layer in range(1, MAPPING_LAYER_COUNT + 1)]
        gain = _MAPPING_LR_MULTIPLIER * _GAIN
        self.layers = [
            (_equalise_weight(state[f"{name}.weight"]) * gain, state[f"{name}.bias"] * gain) for name in names
        ]

    def __call__(self, z: Tensor) -> Tensor:
        w = z * (z.square().mean(1, keepdim=True) + _EPSILON).rsqrt()
        for weight, bias in self.layers:
            w = F.leaky_relu_(F.linear(w, weight, bias), _SLOPE)
        return w


def _equalise_weight(weight: Tensor) -> Tensor:
    return weight * weight[0].numel() ** -0.5


def _to_channels_last(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype).contiguous(memory_format=torch.channels_last)


class ModulatedLayer:
    def __init__(self, state: StateDict, name: str) -> None:
        self.affine = _equalise_weight(state[f"{name}.conv.modulation.weight"]), state[f"{name}.conv.modulation.bias"]
        self.weight = _equalise_weight(state[f"{name}.conv.weight"][0])

    def compute_style(self, w: Tensor) -> Tensor:
        return F.linear(w, *self.affine)


class StyledConv(ModulatedLayer):
    def __init__(self, state: StateDict, name: str, noise_index: int, dtype: torch.dtype) -> None:
        super().__init__(state, name)
        self.squared_weight_sum = self.weight.square().sum((2, 3))
        self.bias = (state[f"{name}.activate.bias"] * _GAIN).to(dtype)
        self.noise = (state[f"decoder.noises.noise_{noise_index}"] * state[f"{name}.noise.weight"] * _GAIN).to(dtype)
        blur = state.get(f"{name}.conv.blur.kernel")
        self.blur = None if blur is None else _to_channels_last(blur.flip(0, 1).expand(len(self.bias), 1, 4, 4), dtype)
        self.weight = _to_channels_last(self.weight if blur is None else self.weight.transpose(0, 1), dtype)

    # StyleGAN2 Eq. 1 and 3. The scales are applied to the weights or to the feature maps, whichever is smaller.
    def __call__(self, x: Tensor, w: Tensor, extent: Window) -> Tensor:
        """`extent` is the output's window within the level's full feature map, which selects its noise."""
        style = self.compute_style(w)
        norm = (F.linear(style.square(), self.squared_weight_sum) + _EPSILON).rsqrt() * _GAIN
        if len(x) == 1 and x.numel() > self.weight.numel():
            scales = norm.T * style if self.blur is None else style.T * norm
            x = self._convolve(
                _to_channels_last(x, x.dtype),
                _to_channels_last(self.weight * scales[..., None, None], x.dtype),
                self.bias,
            )
        else:
            x = self._convolve(_to_channels_last(x * style.to(x.dtype)[..., None, None], x.dtype), self.weight, None)
            x = x.mul_(norm.to(x.dtype)[..., None, None]).add_(self.bias[:, None, None])
        return F.leaky_relu_(x.add_(self.noise[(..., *extent.slices)]), _SLOPE)

    def _convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.blur is None:
            return F.conv2d(x, weight, bias, padding=1)
        return F.conv2d(F.conv_transpose2d(x, weight, stride=2), self.blur, bias, padding=1, groups=len(self.blur))


class ToRgb(ModulatedLayer):
    def __init__(self, state: StateDict, name: str) -> None:
        super().__init__(state, name)
        self.bias = state[f"{name}.bias"]
        self.kernel = state.get(f"{name}.upsample.kernel")

    def __call__(self, x: Tensor, w: Tensor) -> Tensor:
        weight = (self.weight.flatten(1) * self.compute_style(w)[:, None]).to(x.dtype)
        # With one pixel per row, which is the memory order, this product is several times faster.
        return (x.flatten(2).mT @ weight.mT).mT.unflatten(2, x.shape[2:]).float().add_(self.bias)

    def upsample_image(self, image: Tensor) -> Tensor:
        """Zero-stuffing and then blurring is one transposed convolution."""
        assert self.kernel is not None
        return F.conv_transpose2d(image, self.kernel.expand(3, 1, 4, 4), stride=2, padding=1, groups=3)


class SynthesisNetwork:
    """Feature maps are held in `dtype`; styles and the image stay in float32."""

    def __init__(self, state: StateDict, dtype: torch.dtype = torch.float32) -> None:
        self.dtype = dtype
        self.constant = _to_channels_last(state["decoder.input.input"], dtype)
        upsampling_names, conv_names, rgb_names = zip(*map(get_level_names, range(LEVEL_COUNT)), strict=True)
        self.upsampling_convs = {
            level: StyledConv(state, upsampling_names[level], 2 * level - 1, dtype) for level in range(1, LEVEL_COUNT)
        }
        self.convs = [StyledConv(state, name, 2 * level, dtype) for level, name in enumerate(conv_names)]
        self.rgb_layers = [ToRgb(state, name) for name in rgb_names]

    def __call__(self, w: Tensor, window: Window) -> Tensor:
        """Return `window` of the images for N x 18 x style width `w`, as N x 3 x H x W float32 near [-1, 1]."""
        required_windows = _compute_required_windows(window)
        extent = Window(0, 4, 0, 4)
        x = self.convs[0](self.constant.expand(len(w), -1, -1, -1), w[:, 0], extent)
        output = _LevelOutput(x, self.rgb_layers[0](x, w[:, 1]), extent)
        for level in range(1, LEVEL_COUNT - 1):
            output = self._synthesize_level(output, w, level, required_windows[level])
        strips = _split_into_strips(window) if w.is_cpu else [window]
        strip_outputs = ((self._synthesize_level(output, w, LEVEL_COUNT - 1, strip), strip) for strip in strips)
        return torch.cat([_crop_tensor(result.image, result.extent, strip) for result, strip in strip_outputs], dim=2)

    def _synthesize_level(self, previous: _LevelOutput, w: Tensor, level: int, target: Window) -> _LevelOutput:
        """Compute `level` from the `previous` level's output. The result is valid within `target`."""
        source = _compute_source_window(target, level)
        upsampled_extent = Window(*(2 * edge for edge in source))
        x = self.upsampling_convs[level](
            _crop_tensor(previous.features, previous.extent, source), w[:, 2 * level - 1], upsampled_extent
        )
        # Trimming costs a copy, which is worthwhile only if the margin is a large part of the map.
        extent = _expand_window(target, _CONV_MARGIN_PX, level) if min(upsampled_extent.size) < 64 else upsampled_extent
        x = self.convs[level](_crop_tensor(x, upsampled_extent, extent), w[:, 2 * level], extent)
        rgb = self.rgb_layers[level]
        skip_image = rgb.upsample_image(_crop_tensor(previous.image, previous.extent, source))
        return _LevelOutput(
            x, rgb(x, w[:, 2 * level + 1]).add_(_crop_tensor(skip_image, upsampled_extent, extent)), extent
        )


def _compute_required_windows(window: Window) -> list[Window]:
    """Return, for each level, the window that must be valid for the output `window` to be valid."""
    required_windows = [window]
    for level in range(LEVEL_COUNT - 1, 0, -1):
        required_windows.insert(0, _compute_source_window(required_windows[0], level))
    return required_windows


def _compute_source_window(target: Window, level: int) -> Window:
    """Return the window of level `level - 1` that `target` depends on."""
    top, bottom, left, right = _expand_window(target, _UPSAMPLING_MARGIN_PX + _CONV_MARGIN_PX, level)
    return Window(top // 2, -(-bottom // 2), left // 2, -(-right // 2))


def _split_into_strips(window: Window) -> list[Window]:
    tops = range(window.top, window.bottom, _STRIP_HEIGHT_PX)
    return [window._replace(top=top, bottom=min(top + _STRIP_HEIGHT_PX, window.bottom)) for top in tops]


def _expand_window(window: Window, margin: int, level: int) -> Window:
    top, bottom, left, right = window
    side = 4 << level
    return Window(max(top - margin, 0), min(bottom + margin, side), max(left - margin, 0), min(right + margin, side))


def _crop_tensor(x: Tensor, extent: Window, window: Window) -> Tensor:
    return x[
        ...,
        window.top - extent.top : window.bottom - extent.top,
        window.left - extent.left : window.right - extent.left,
    ]
