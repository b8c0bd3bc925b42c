"""The render engine's encoder: converts a template's mask to a shape in millimetres."""

import functools
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from eyebase.errors import InputError
from glasses.arrays import FloatArray, blur_image, sample_image
from glasses.design.shape import OUTLINE_POINTS, Shape, apply_low_pass, compute_outline_normals, remove_joints
from glasses.templates.template import Template

_PUPIL_HEIGHT_FRACTION = 0.14  # of the lens height; opticians fit the pupil this far above the lens's centre
_MAX_RIM_WIDTH_MM = 12.0
_RAY_STEP_PX = 0.5


class _TracedFront(NamedTuple):
    """The half of a front at x > 0, in pixels with y upward."""

    coverage: FloatArray  # H x W in [0, 1]: the whole mask, symmetrized and blurred
    lens: FloatArray
    rim: FloatArray
    rim_edge_x: float
    tip_x: int  # the outer end of the endpiece
    pupil_y: float


def trace_template(template: Template) -> Shape:
    """Return the template's shape, with the origin on the centre line at the height of the pupils."""
    mm_per_px = template.mm_per_px
    front = _trace_front(template.mask.tobytes(), template.mask.shape[1], template.name)
    width = front.coverage.shape[1]
    origin = np.array([(width - 1) / 2, front.pupil_y - template.y_offset_mm / mm_per_px])
    bridge_y, bridge_height = _measure_lowest_bar(front.coverage[:, width // 2], template)
    endpiece_y, endpiece_height = _measure_lowest_bar(front.coverage[:, round(front.tip_x - 0.8 / mm_per_px)], template)
    # If there is no endpiece, the column near the tip crosses the whole side of the rim.
    endpiece_height = min(endpiece_height, 2.5 * float(front.rim.max()))
    endpiece_length = front.tip_x - front.rim_edge_x
    scalars = np.array([bridge_y - origin[1], bridge_height, endpiece_y - origin[1], endpiece_height, endpiece_length])
    return Shape((front.lens - origin) * mm_per_px, front.rim * mm_per_px, *(scalars * mm_per_px).tolist())


@functools.lru_cache(maxsize=2)  # consecutive variants of a template share one mask
def _trace_front(mask_bytes: bytes, mask_width: int, name: str) -> _TracedFront:
    template = Template(name, np.frombuffer(mask_bytes, np.uint8).reshape(-1, mask_width))
    coverage = template.mask.astype(np.float32) / 255
    coverage = blur_image((coverage + coverage[:, ::-1]) / 2, 1.0)[::-1]  # y now increases upward
    opening = template.find_lens_masks()[1][::-1]
    left, bottom, width, height = cv2.boundingRect(np.ascontiguousarray(opening))
    centre = np.array([left + width / 2, bottom + height / 2]) - 0.5
    angles = np.arange(OUTLINE_POINTS) * 2 * np.pi / OUTLINE_POINTS
    rays = np.c_[np.cos(angles), np.sin(angles) * height / width]
    radii = _find_edge_distances(1 - coverage, centre + 0 * rays, rays, 0.8 * width)
    lens = apply_low_pass(centre + rays * radii[:, None], 18)
    normals = compute_outline_normals(lens)
    profiles = _sample_rays(coverage, lens - normals, normals, _MAX_RIM_WIDTH_MM / template.mm_per_px)
    is_on_rim = np.logical_and.accumulate((profiles > 0.02) | (np.arange(profiles.shape[1]) < 8), axis=1)
    rim = remove_joints((profiles * is_on_rim).sum(1) * _RAY_STEP_PX)
    rim_edge_x = (lens[:, 0] + rim * normals[:, 0]).max()
    tip_x = np.flatnonzero(coverage.max(0) > 0.45)[-1]
    return _TracedFront(coverage, lens, rim, rim_edge_x, tip_x, centre[1] + _PUPIL_HEIGHT_FRACTION * height)


def _sample_rays(image: FloatArray, origins: FloatArray, directions: FloatArray, length: float) -> FloatArray:
    """Return `image` at every `_RAY_STEP_PX` along each ray, as rays x steps."""
    points = origins[:, None] + directions[:, None] * np.arange(_RAY_STEP_PX / 2, length, _RAY_STEP_PX)[:, None]
    return sample_image(image, points)


def _find_edge_distances(image: FloatArray, origins: FloatArray, directions: FloatArray, length: float) -> FloatArray:
    """Return the subpixel distance along each ray at which `image` first falls to 0.5."""
    values = _sample_rays(image, origins, directions, length)
    ray_indices = np.arange(len(values))
    edge_indices = np.maximum((values < 0.5).argmax(1), 1)
    before = values[ray_indices, edge_indices - 1]
    after = values[ray_indices, edge_indices]
    return (edge_indices - 0.5 + (before - 0.5) / np.maximum(before - after, 1e-6)) * _RAY_STEP_PX


def _measure_lowest_bar(column: FloatArray, template: Template) -> tuple[float, float]:
    """Return the centre y and the height of the lowest run of frame pixels in `column`."""
    labels, count = ndimage.label(column > 0.1)
    if not count:
        raise InputError(f"{template.name} has no bridge between its lenses; use a front view of a whole frame.")
    rows = np.flatnonzero(labels == 1)
    return float(rows.mean()), float(column[rows].sum())
