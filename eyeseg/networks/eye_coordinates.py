"""Shape-normalized coordinates derived from a mask, for transferring one eye's shading to another eye.

Shading is stored in two low-resolution maps. The *face map* follows the eyelids, and the *disc map* follows the iris.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from eyeseg.labels import SCLERA
from eyeseg.networks.warp import fit_ellipses, get_iris_disc, get_pixel_centres

FACE_MAP_SIZE = 32
DISC_MAP_SIZE = 8
_OPENING_FRACTIONS = (0.45, 0.2)  # of the face map's width and height that lie between the eyelids
_TYPICAL_OPENING_HALF_SIZE = (2.0, 0.7)  # half-width and half-height, in iris radii
_HALFWAY_DISTANCE = 1.5  # in iris radii; this distance from the eyelids maps halfway to the face map's border


class EyeCoordinates(NamedTuple):
    """Each pixel's position in the two maps, for a batch of masks."""

    face_grid: Tensor  # N x H x W x 2, as `grid_sample` takes it
    disc_grid: Tensor  # likewise; in iris radii from the iris's centre
    iris_radius: Tensor  # N x 1 x 1 x 1, in pixels
    disc_mask: Tensor  # N x 1 x H x W probability of the iris disc

    def project_to_maps(self, tones: Tensor) -> tuple[Tensor, Tensor]:
        """Return the face map and the disc map of N x 1 x H x W `tones`, each flattened to N x cells."""
        face_map = _splat_to_map(tones, 1 - self.disc_mask, self.face_grid, _build_face_blur(tones.device))
        return face_map, _splat_to_map(tones, self.disc_mask, self.disc_grid, _build_disc_blur(tones.device))

    def sample_maps(self, face_map: Tensor, disc_map: Tensor) -> Tensor:
        """Return the N x 1 x H x W tones of two flattened maps: the approximate inverse of `project_to_maps`."""
        face_tones, disc_tones = (
            functional.grid_sample(cells.view(-1, 1, size, size), grid, padding_mode="border", align_corners=False)
            for cells, size, grid in (
                (face_map, FACE_MAP_SIZE, self.face_grid),
                (disc_map, DISC_MAP_SIZE, self.disc_grid),
            )
        )
        return face_tones.lerp(disc_tones, self.disc_mask)


def compute_eye_coordinates(probabilities: Tensor) -> EyeCoordinates:
    """Return the coordinates of N x 4 x H x W masks. A lash line or a crease has about constant y in the face map."""
    disc_mask = get_iris_disc(probabilities)
    iris = fit_ellipses(disc_mask)
    opening = probabilities[:, SCLERA:].sum(1, keepdim=True)
    radius = iris.major.clamp_min(1)
    x, y = get_pixel_centres(probabilities)

    # The opening's height and midline in each column.
    heights, y_moments = (
        functional.avg_pool2d(values.sum(2, keepdim=True), (1, 3), 1, (0, 1)) for values in (opening, opening * y)
    )
    is_open = (heights > 0.5).byte()
    first_column = is_open.argmax(3, keepdim=True)
    last_column = len(x) - 1 - is_open.flip(3).argmax(3, keepdim=True)
    midline = (y_moments / heights.clamp_min(1e-3)).gather(3, x.long().clamp(first_column, last_column))

    x_offset = x - (first_column + last_column + 1) / 2
    half_width = (last_column - first_column + 1) / 2
    face_x = _normalize_offset(x_offset, half_width, radius, _OPENING_FRACTIONS[0])

    # Face y follows the eyelids near the eye, and the opening's ellipse far from it. The opening is widened outside
    # the eye's corners, where a height of zero would leave a seam.
    corner_distance = (x_offset.abs() - half_width).clamp_min(0).minimum(radius)
    near_y = _normalize_offset(y - midline, heights / 2 + 0.7 * corner_distance, radius, _OPENING_FRACTIONS[1])
    ellipse = fit_ellipses(opening)
    far_y = _normalize_offset(y - ellipse.centre[:, 1:], ellipse.minor * 0.7, radius, _OPENING_FRACTIONS[1])
    lid_distance = torch.maximum(
        *(
            (position.abs() - fraction) / (1 - fraction)
            for position, fraction in zip((face_x, near_y), _OPENING_FRACTIONS, strict=True)
        )
    )
    face_y = near_y.lerp(far_y, (2 * lid_distance - 0.3).clamp(0, 1))

    disc_xy = (
        (position - centre) / radius for position, centre in zip((x, y), iris.centre.split(1, dim=1), strict=True)
    )
    return EyeCoordinates(_stack_grid(face_x, face_y), _stack_grid(*disc_xy), radius, disc_mask)


def _normalize_offset(offset: Tensor, half_extent: Tensor, iris_radius: Tensor, fraction: float) -> Tensor:
    """Map offsets in +-`half_extent` linearly to +-`fraction`, and compress larger ones into the rest of (-1, 1)."""
    excess = (offset.abs() - half_extent).clamp_min(0)
    linear_part = (offset / half_extent.clamp_min(0.5)).clamp(-1, 1)
    return fraction * linear_part + (1 - fraction) * offset.sign() * excess / (excess + _HALFWAY_DISTANCE * iris_radius)


def _stack_grid(x: Tensor, y: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=3)


def _splat_to_map(values: Tensor, weights: Tensor, grid: Tensor, blur_matrix: Tensor) -> Tensor:
    """Return N x cells: the weighted mean of the `values` that `grid` puts in and near each cell."""
    size = math.isqrt(len(blur_matrix))
    column, row = ((grid + 1) * size / 2).long().clamp(0, size - 1).flatten(1, 2).unbind(2)
    samples = torch.cat([values * weights, weights], dim=1).flatten(2)
    cell_sums = samples.new_zeros(len(samples), 2, size**2).scatter_add_(
        2, (row * size + column)[:, None].expand_as(samples), samples
    )
    value_sums, weight_sums = (cell_sums @ blur_matrix).unbind(1)
    return value_sums / weight_sums.clamp_min(1e-20)


@cache
def _build_disc_blur(device: torch.device) -> Tensor:
    centres = _get_cell_centres(DISC_MAP_SIZE)
    return _build_blur_matrix(torch.cartesian_prod(centres, centres), torch.tensor(0.25)).to(device)


@cache
def _build_face_blur(device: torch.device) -> Tensor:
    """The bandwidth grows with the distance from the eyelids, measured in iris radii on a typical eye."""
    centres = _get_cell_centres(FACE_MAP_SIZE)
    excesses = [((centres.abs() - fraction) / (1 - fraction)).clamp_min(0) for fraction in _OPENING_FRACTIONS]
    lid_distances = [_HALFWAY_DISTANCE * excess / (1 - excess) for excess in excesses]
    x, y = (
        half_size * (centres / fraction).clamp(-1, 1) + centres.sign() * distance
        for half_size, fraction, distance in zip(
            _TYPICAL_OPENING_HALF_SIZE, _OPENING_FRACTIONS, lid_distances, strict=True
        )
    )
    bandwidths = 0.15 + 0.3 * torch.cartesian_prod(*lid_distances[::-1]).norm(dim=1)
    return _build_blur_matrix(torch.cartesian_prod(y, x), bandwidths).to(device)


def _get_cell_centres(size: int) -> Tensor:
    return (torch.arange(size) + 0.5) * 2 / size - 1


def _build_blur_matrix(positions: Tensor, bandwidth: Tensor) -> Tensor:
    """Return cells x cells weights of a heavy-tailed kernel, which also fills cells that have no sample."""
    return (1 + (torch.cdist(positions, positions) / bandwidth).square()).pow(-3)
