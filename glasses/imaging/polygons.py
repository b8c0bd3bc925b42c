"""Polygon rasterization with subpixel precision."""

import cv2
import numpy as np
from numpy.typing import NDArray

from glasses.arrays import FloatArray


def fill_polygons(
    size: tuple[int, int], polygons: list[FloatArray] | FloatArray, smooth: bool = False
) -> NDArray[np.uint8]:
    """Return a uint8 mask of `size` (width, height) that is 255 inside the N x 2 `polygons`. `smooth` anti-aliases."""
    mask = np.zeros(size[::-1], np.uint8)
    for polygon in polygons:
        vertices = np.rint((polygon - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(mask, [vertices], 255, cv2.LINE_AA if smooth else cv2.LINE_8, 4)
    return mask
