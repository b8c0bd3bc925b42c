"""Corneal reflections. A glint is 4 numbers: x, y and radius, in iris radii from the iris's centre, and its tone."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from eyeseg.networks.eye_coordinates import EyeCoordinates

_MAX_GLINT_RADIUS = 0.3  # in iris radii; a bright pixel further from the peak belongs to another glint


def measure_glints(tones: Tensor, coordinates: EyeCoordinates) -> Tensor:
    """Return N x 4: the strongest peak of the top-hat transform in each iris of N x 1 x H x W `tones`."""
    kernel_size = min(tones.shape[2:]) // 16 * 2 + 1
    opened = _dilate_image(-_dilate_image(-tones, kernel_size), kernel_size)
    top_hat = ((tones - opened) * coordinates.disc_mask).flatten(1)
    peak_height, peak_index = top_hat.max(1, keepdim=True)
    points = coordinates.disc_grid.flatten(1, 2)
    is_near = (points - points.gather(1, peak_index[..., None].expand(-1, 1, 2))).norm(dim=2) < _MAX_GLINT_RADIUS
    glint_mask = (is_near & (top_hat > peak_height / 2)).float()
    area = glint_mask.sum(1, keepdim=True)
    centre = (points * glint_mask[..., None]).sum(1) / area.clamp_min(1)
    radius = (area / math.pi).sqrt() / coordinates.iris_radius.flatten(1)
    return torch.cat([centre, radius, tones.flatten(1).gather(1, peak_index)], 1)


def draw_glints(tones: Tensor, glints: Tensor, coordinates: EyeCoordinates) -> Tensor:
    """Draw N x 4 `glints` on N x 1 x H x W `tones`. A glint never darkens a pixel, and is clipped to the iris disc."""
    x, y, radius, tone = glints[..., None, None].split(1, dim=1)
    grid = coordinates.disc_grid
    distance = torch.hypot(grid[:, None, :1, :, 0] - x, grid[:, None, :, :1, 1] - y)
    iris_radius = coordinates.iris_radius
    coverage = ((radius - distance) * iris_radius + 0.5).minimum(radius * iris_radius).clamp(0, 1)
    return tones + coverage * coordinates.disc_mask * (tone - tones).clamp_min(0)


def _dilate_image(image: Tensor, kernel_size: int) -> Tensor:
    row_maxima = functional.max_pool2d(image, (1, kernel_size), 1, (0, kernel_size // 2))
    return functional.max_pool2d(row_maxima, (kernel_size, 1), 1, (kernel_size // 2, 0))
