"""A small checkpoint with e4e's layout, whose weights are set by formula so that a real fit passes validation.

The encoder counts the pixels that have exactly a basis colour. The generator stores one face in its noise maps, and
draws a frame on it that grows with that count. A fit therefore supports size, thickness and colour, and no other
control or tint.
"""

import functools
import io
import math
import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import torch
from skimage import data

from eyebase.files import HOME_VARIABLE
from glasses.design.design import TINTED
from glasses.face.alignment import ALIGNED_SIDE_PX, compute_alignment, crop_aligned_face
from glasses.imaging.photo import Photo
from glasses.stylegan import FitConfig, fit
from glasses.stylegan.fitting.validation import FitValidationReport
from glasses.stylegan.installation import CHECKPOINT_VARIABLE
from glasses.stylegan.networks.checkpoint_layout import (
    LATENT_ROW_COUNT,
    MAPPING_LAYER_COUNT,
    NetworkWidths,
    get_head_conv_names,
    get_level_names,
    get_tensor_shapes,
    list_body_units,
)
from glasses.stylegan.training_faces import measure_largest_face
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, read_template

WIDTHS = NetworkWidths(style=8, stages=(12,) * 4, levels=(4,) * 9)
TINY_CONFIG = FitConfig(training_face_count=1, validation_face_count=1)
SUPPORTED_CONTROLS = "size", "thickness"
SETTINGS = {"encoder_type": "Encoder4Editing", "stylegan_size": 1024, "start_from_latent_avg": True}
_GAIN = math.sqrt(2)
_COUNT_CHANNELS = range(7, 11)  # the encoder's channels for the frame's pixels, and for their red, green and blue
_TYPICAL_PIXEL_COUNT = 190.0


def install_engine(home_directory: Path) -> dict[str, str]:
    """Write the checkpoint and fit a subspace. Return the environment variables that enable the engine."""
    checkpoint_path = write_checkpoint(home_directory / "small-e4e.pt")
    variables = {HOME_VARIABLE: str(home_directory), CHECKPOINT_VARIABLE: str(checkpoint_path)}
    with mock.patch.dict(os.environ, variables), mock_validation():
        fit(load_templates(), config=TINY_CONFIG)
    return variables


def mock_validation():
    """Return a context manager that replaces validation, which is most of a fit's time, with its known result.

    `test_download.py` checks that real validation gives this result on the small checkpoint.
    """

    def validate_subspace(engine, subspace, faces, on_progress):
        control_paths = {name: subspace.control_paths[name] for name in SUPPORTED_CONTROLS}
        colours = {name: direction for name, direction in subspace.appearance_directions.items() if name != TINTED}
        subspace = replace(subspace, control_paths=control_paths, appearance_directions=colours)
        return FitValidationReport(subspace, len(faces), len(faces), np.zeros((8, 8, 3), np.uint8))

    return mock.patch("glasses.stylegan.fitting.pipeline.validate_subspace", validate_subspace)


def load_templates():
    return [
        read_template(BUILTIN_TEMPLATE_DIRECTORY / f"{name}.png")
        for name in ("rectangle", "round-bold", "cat-eye", "panto")
    ]


@functools.cache
def load_aligned_face():
    """Return the astronaut's face with FFHQ alignment, as 1024 x 1024 x 3 uint8."""
    photo = Photo(data.astronaut())
    return crop_aligned_face(photo, compute_alignment(measure_largest_face(photo).landmarks_px))


def write_checkpoint(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_serialize_default_checkpoint())
    return path


@functools.cache
def _serialize_default_checkpoint():
    file = io.BytesIO()
    torch.save(deduplicate_tensors(build_checkpoint()), file)
    return file.getvalue()


def deduplicate_tensors(checkpoint):
    """Return `checkpoint` with equal tensors as one object. Saving and loading take time in proportion to the count."""
    unique_tensors = {}
    state = {
        name: unique_tensors.setdefault((tensor.shape, tensor.numpy().tobytes()), tensor)
        for name, tensor in checkpoint["state_dict"].items()
    }
    return checkpoint | {"state_dict": state}


def build_checkpoint():
    state = {name: _create_neutral_tensor(name, shape) for name, shape in get_tensor_shapes(WIDTHS).items()}
    for set_weights in (_set_colour_detector, _set_pixel_counter, _set_face_weights, _set_frame_weights):
        set_weights(state)
    return {"state_dict": state, "latent_avg": torch.zeros(LATENT_ROW_COUNT, WIDTHS.style), "opts": dict(SETTINGS)}


def _create_neutral_tensor(name, shape):
    """Return identity values for norms, PReLU slopes and styles, and zeros for convolutions."""
    if name.endswith(".kernel"):
        taps = torch.tensor([1.0, 3, 3, 1])
        return torch.outer(taps, taps) / 16
    if name.endswith("running_var"):
        return torch.full(shape, 1 - 1e-5)
    is_one = name.endswith("modulation.bias") or (name.endswith("weight") and len(shape) == 1)
    return torch.full(shape, float(is_one))


def _set_colour_detector(state):
    """Detect the basis colours, in which every channel is 20 or 225: exactly 102.5 from 122.5."""
    stem = "encoder.input_layer"
    first, second, third = (f"encoder.body.{unit}.res_layer" for unit in range(3))
    for channel in range(3):
        state[f"{stem}.0.weight"][[channel, 3 + channel], channel, 1, 1] = torch.tensor([127.5, 127.5 / 205])
        state[f"{stem}.1.bias"][[channel, 3 + channel]] = torch.tensor([5.0, 107.5 / 205])
        state[f"{first}.1.weight"][channel, channel, 1, 1] = 1
        state[f"{third}.1.weight"][channel, [3 + channel, 7], 1, 1] = torch.tensor([1.0, 2])
        state[f"{third}.3.weight"][8 + channel, channel, 1, 1] = 2  # the squeeze-and-excitation gate is 0.5
    state[f"{stem}.2.weight"][:3] = state[f"{first}.2.weight"][:3] = -1  # this slope takes the absolute value
    state[f"{first}.0.bias"][:3] = -102.5
    state[f"{first}.3.weight"][6, :3, 1, 1] = 2
    state[f"{second}.0.bias"][6] = state[f"{third}.0.bias"][7] = -1
    state[f"{second}.1.weight"][0, 6, 1, 1] = -1
    state[f"{second}.3.weight"][7, 0, 1, 1] = 2
    state[f"{second}.2.weight"][:] = state[f"{third}.2.weight"][:] = 0


def _set_pixel_counter(state):
    """Sum 2 x 2 pixels in every stride-2 layer, so that the first four values of W+ are the pixel counts."""
    for row, channel in enumerate(_COUNT_CHANNELS):
        for name, stage, is_first in list_body_units():
            if is_first and stage:
                state[f"{name}.res_layer.1.weight"][channel, channel, 1, 1] = 1
                state[f"{name}.res_layer.3.weight"][channel, channel, 1:, 1:] = torch.tensor([[0.0, 2], [2, 2]])
        for step, name in enumerate(get_head_conv_names(0)):
            state[f"{name}.weight"][row, row if step else channel, 1:, 1:] = 1
        state["encoder.styles.0.linear.weight"][row, row] = WIDTHS.style**0.5 / _TYPICAL_PIXEL_COUNT


def _set_style(state, name, channel, latent_index, gain=1.0, bias=0.0):
    state[f"{name}.conv.modulation.weight"][channel, latent_index] = gain * WIDTHS.style**0.5
    state[f"{name}.conv.modulation.bias"][channel] = bias


def _set_noise(state, noise_index, image):
    side = state[f"decoder.noises.noise_{noise_index}"].shape[-1]
    resized = cv2.resize(image.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    state[f"decoder.noises.noise_{noise_index}"][0, 0] = torch.from_numpy(resized) / _GAIN


def _set_face_weights(state):
    """Store green at 256 px, and red and blue as coarser differences. The mapping network varies their gains."""
    red, green, blue = load_aligned_face().transpose(2, 0, 1) / 127.5
    for level, image, colour in (
        (6, green, (1, 1, 1)),
        (5, 1 + red - green, (1, 0, 0)),
        (4, 1 + blue - green, (0, 0, 1)),
    ):
        rgb = get_level_names(level)[2]
        _set_noise(state, 2 * level, image)
        state[f"{rgb}.conv.weight"][0, :, 0, 0, 0] = 2 * torch.tensor(colour)
        _set_style(state, rgb, 0, level, 0.05, 1.0)
        for layer in range(1, MAPPING_LAYER_COUNT + 1):
            state[f"decoder.style.{layer}.weight"][level, level] = 100 * WIDTHS.style**0.5 / _GAIN
    state[f"{get_level_names(8)[2]}.bias"][0, :, 0, 0] = torch.tensor([-2.0, -1, -2])


def _set_frame_weights(state):
    """Sum four ramps of the distance from the lens cores into a rim. The pixel count moves both edges outward."""
    cores = np.full((ALIGNED_SIDE_PX, ALIGNED_SIDE_PX), 255, np.uint8)
    bars = np.zeros_like(cores)
    for side in (-1, 1):
        cv2.ellipse(cores, (512 + side * 142, 497), (72, 38), 0, 0, 360, 0, -1)
        cv2.line(bars, (512 + side * 256, 474), (512 + side * 290, 470), 1, 14)
    cv2.line(bars, (478, 470), (546, 470), 1, 14)
    _set_noise(state, 15, np.minimum(cv2.distanceTransform(cores, cv2.DIST_L2, 0), 120))
    _set_noise(state, 16, bars)
    upsampling, conv, rgb = get_level_names(8)
    # A large weight on an empty channel fixes each filter's norm, so demodulation leaves it linear in its style.
    state[f"{get_level_names(7)[1]}.activate.bias"][0] = 1e3 / 3 / _GAIN
    state[f"{upsampling}.conv.weight"][0, :, 1] = 1
    state[f"{upsampling}.conv.weight"][0, :, 0] = -1e-3 / _GAIN * torch.tensor([14.0, 14, 27, 27])[:, None, None]
    state[f"{upsampling}.activate.bias"][:] = -torch.tensor([14.0, 16, 14, 16]) / _GAIN
    _set_style(state, upsampling, 0, 0)
    state[f"{conv}.conv.weight"][0, :, :, 1, 1] = torch.tensor([1.0, -1, -1, 1])
    state[f"{rgb}.conv.weight"][0, :, :, 0, 0] = 2 * torch.cat([torch.full((3, 1), -1.7), 2.1 * torch.eye(3)], 1)
    for channel in range(4):
        _set_style(state, rgb, channel, channel)
