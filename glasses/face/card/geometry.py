"""The card's dimensions, and its corners in an image: 4 x 2 (x, y), clockwise from the head's top left."""

import re

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from eyebase.errors import InputError
from glasses.arrays import FloatArray

CARD_WIDTH_MM = 85.60
CARD_HEIGHT_MM = 53.98
CARD_THICKNESS_MM = 0.76
CORNER_RADIUS_MM = 3.2
TYPICAL_ASPECT_RATIO = 0.975 * CARD_HEIGHT_MM / CARD_WIDTH_MM  # the forehead's slope shortens the card in a photo
# In the card's plane, with y up. A corner is where two straight edges would meet without the rounding.
CARD_CORNERS_MM = np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]]) * (CARD_WIDTH_MM / 2, CARD_HEIGHT_MM / 2)


def split_points(text: str) -> list[list[str]]:
    """Split "X,Y X,Y X,Y X,Y" into the form that `parse_corners` validates."""
    return [point.split(",") for point in re.sub(r"\s*,\s*", ",", text).split()]


def parse_corners(corners_px: ArrayLike) -> FloatArray:
    """Return `corners_px`, four (x, y) points in any order, as a 4 x 2 array that runs clockwise."""
    try:
        corners = np.array(corners_px, float)
    except (TypeError, ValueError):
        corners = np.empty(0)
    if corners.shape != (4, 2) or not (np.abs(corners) < 1e6).all():
        value = " ".join(str(corners_px).split())[:80]
        raise InputError(f"card_corners_px must be four (x, y) points in pixels, got {value}.")
    offsets = corners - corners.mean(0)
    return corners[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]


def compute_edges(corners: FloatArray) -> FloatArray:
    """Return the 4 x 2 vectors from each corner to the next."""
    return np.roll(corners, -1, axis=-2) - corners


def compute_aspect_errors(corners: FloatArray) -> FloatArray:
    """Return the logarithm of the height-to-width ratio of ... x 4 x 2 `corners`, relative to a typical card's."""
    lengths = np.linalg.norm(compute_edges(corners), axis=-1)
    return np.log(lengths[..., 1::2].sum(-1) / lengths[..., ::2].sum(-1) / TYPICAL_ASPECT_RATIO)


def intersect_lines(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the ... x 2 intersections of ... x 3 lines (a, b, c), on which a x + b y + c = 0."""
    points = np.cross(first, second)
    return points[..., :2] / points[..., 2:]


def create_outline_mask(corners: FloatArray, size: tuple[int, int], margin_px: float) -> NDArray[np.bool_]:
    """Return the bool mask, of `size` (width, height), of the quadrilateral dilated by `margin_px`.

    A negative margin erodes it.
    """
    mask = np.zeros(size[::-1], np.uint8)
    polygon = [np.round(corners - 0.5).astype(np.int32)]
    cv2.fillPoly(mask, polygon, (1,))
    cv2.polylines(mask, polygon, True, (int(margin_px > 0),), max(round(2 * abs(margin_px)), 1))
    return mask.astype(bool)
