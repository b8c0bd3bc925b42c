"""The e4e encoder (Tov et al. 2021): an IR-SE-50 body, a feature pyramid, and a head for each row of W+."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from glasses.stylegan.networks.checkpoint_layout import (
    HEAD_FEATURE_LEVELS,
    LATENT_ROW_COUNT,
    get_head_conv_names,
    list_body_units,
)

StateDict = Mapping[str, Tensor]
_NORM_EPSILON = 1e-5


class FrozenConv(NamedTuple):
    weight: Tensor
    bias: Tensor | None

    def __call__(self, x: Tensor, stride: int = 1) -> Tensor:
        return F.conv2d(x, self.weight, self.bias, stride, self.weight.shape[-1] // 2)


def _load_batch_norm(state: StateDict, name: str) -> tuple[Tensor, Tensor]:
    """Return the batch norm `name` as a per-channel gain and shift."""
    gain = state[f"{name}.weight"] * (state[f"{name}.running_var"] + _NORM_EPSILON).rsqrt()
    return gain, state[f"{name}.bias"] - state[f"{name}.running_mean"] * gain


def _load_conv(state: StateDict, name: str, norm_name: str | None = None) -> FrozenConv:
    """Return the convolution `name`, with the following batch norm `norm_name` folded into it."""
    weight, bias = state[f"{name}.weight"], state.get(f"{name}.bias")
    if norm_name:
        gain, bias = _load_batch_norm(state, norm_name)
        weight = weight * gain[:, None, None, None]
    return FrozenConv(weight.contiguous(memory_format=torch.channels_last), bias)


class SqueezeExciteUnit:
    def __init__(self, state: StateDict, name: str, stride: int) -> None:
        self.stride = stride
        # This norm comes before a convolution's zero padding, so it cannot be folded into it.
        self.gain, self.shift = (x[:, None, None] for x in _load_batch_norm(state, f"{name}.res_layer.0"))
        self.first_conv = _load_conv(state, f"{name}.res_layer.1")
        self.slope = state[f"{name}.res_layer.2.weight"]
        self.second_conv = _load_conv(state, f"{name}.res_layer.3", f"{name}.res_layer.4")
        self.squeeze, self.excite = (_load_conv(state, f"{name}.res_layer.5.fc{n}") for n in (1, 2))
        has_projection = f"{name}.shortcut_layer.0.weight" in state
        self.shortcut = (
            _load_conv(state, f"{name}.shortcut_layer.0", f"{name}.shortcut_layer.1") if has_projection else None
        )

    def __call__(self, x: Tensor) -> Tensor:
        y = self.second_conv(F.prelu(self.first_conv(torch.addcmul(self.shift, x, self.gain)), self.slope), self.stride)
        gate = self.excite(self.squeeze(y.mean((2, 3), keepdim=True)).relu()).sigmoid()
        shortcut = self.shortcut(x, self.stride) if self.shortcut else x[:, :, :: self.stride, :: self.stride]
        return y.mul_(gate).add_(shortcut)


class StyleHead:
    def __init__(self, state: StateDict, row: int) -> None:
        self.convs = [_load_conv(state, name) for name in get_head_conv_names(row)]
        weight, self.bias = (state[f"encoder.styles.{row}.linear.{part}"] for part in ("weight", "bias"))
        self.weight = weight * weight.shape[1] ** -0.5

    def __call__(self, x: Tensor) -> Tensor:
        for conv in self.convs:
            x = F.leaky_relu_(conv(x, 2), 0.01)
        return F.linear(x.flatten(1), self.weight, self.bias)


class E4eEncoder:
    def __init__(self, state: StateDict) -> None:
        self.stem = _load_conv(state, "encoder.input_layer.0", "encoder.input_layer.1")
        self.slope = state["encoder.input_layer.2.weight"]
        self.units = [
            (stage, SqueezeExciteUnit(state, name, 2 if is_first else 1)) for name, stage, is_first in list_body_units()
        ]
        self.laterals = [_load_conv(state, f"encoder.latlayer{n}") for n in (1, 2)]
        self.heads = [StyleHead(state, row) for row in range(LATENT_ROW_COUNT)]

    def __call__(self, faces: Tensor) -> Tensor:
        """Map N x 3 x 256 x 256 RGB in [-1, 1] to N x 18 x style width offsets from the mean latent."""
        x = F.prelu(self.stem(faces.contiguous(memory_format=torch.channels_last)), self.slope)
        stage_outputs = {}
        for stage, unit in self.units:
            x = stage_outputs[stage] = unit(x)
        pyramid = [x]
        for lateral, stage_output in zip(self.laterals, (stage_outputs[2], stage_outputs[1]), strict=True):
            pyramid.append(
                F.interpolate(pyramid[-1], stage_output.shape[2:], mode="bilinear", align_corners=True)
                + lateral(stage_output)
            )
        rows = torch.stack(
            [head(pyramid[level]) for head, level in zip(self.heads, HEAD_FEATURE_LEVELS, strict=True)], 1
        )
        rows[:, 1:] += rows[:, :1]
        return rows
