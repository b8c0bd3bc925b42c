"""Mask outlines and contact sheets, for display."""

from collections.abc import Sequence

import cv2
import numpy as np

from eyeseg.labels import IRIS, PUPIL, SCLERA, Array

# Sky blue, yellow and vermilion, from Okabe and Ito's colour-blind-safe palette.
OUTLINE_COLOURS = {SCLERA: (86, 180, 233), IRIS: (240, 228, 66), PUPIL: (213, 94, 0)}
_HIGHLIGHT_LEVEL = 190


def draw_mask_outlines(image: Array, mask: Array) -> Array:
    """Return the H x W uint8 grey `image` as H x W x 3 RGB, with the outline of each class in `mask`."""
    rgb_image = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    for class_index, colour in OUTLINE_COLOURS.items():
        contours, _ = cv2.findContours((mask >= class_index).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(rgb_image, contours, -1, colour, thickness=1 + max(image.shape) // 900)
    return rgb_image


def scale_brightness(image: Array) -> Array:
    """Brighten a dark uint8 `image` so that its 95th percentile is `_HIGHLIGHT_LEVEL`. Glints may saturate."""
    return cv2.convertScaleAbs(image, alpha=max(1, _HIGHLIGHT_LEVEL / max(float(np.quantile(image, 0.95)), 1)))


def tile_images(rows: Sequence[Sequence[Array]]) -> Array:
    """Arrange uint8 grey or RGB images of one size in an RGB grid."""
    return np.vstack([np.hstack([np.dstack([tile] * 3) if tile.ndim == 2 else tile for tile in row]) for row in rows])
