"""A training example under construction, and the random fields that the augmentations share."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from glasses.arrays import FloatArray, blur_image
from glasses.face.alignment import EYE_MIDPOINT_PX, MM_PER_PX
from glasses.face.occlusion.channels import BACKGROUND, OCCLUDER_INPUT_SIZE, OCCLUDER_SCALE, OCCLUDER_WINDOW

WIDTH, HEIGHT = OCCLUDER_INPUT_SIZE
PX_PER_MM = OCCLUDER_SCALE / MM_PER_PX
ORIGIN_PX = (np.array(EYE_MIDPOINT_PX) - (OCCLUDER_WINDOW.left, OCCLUDER_WINDOW.top)) * OCCLUDER_SCALE
# Each pixel's offset from the midpoint of the eyes. y increases downward.
X_MM, Y_MM = np.meshgrid(
    ((np.arange(WIDTH) + 0.5 - ORIGIN_PX[0]) / PX_PER_MM).astype(np.float32),
    ((np.arange(HEIGHT) + 0.5 - ORIGIN_PX[1]) / PX_PER_MM).astype(np.float32),
)


@dataclass
class Canvas:
    """The arrays are float32 in [0, 1], with channels first, which makes NumPy's broadcasting several times faster."""

    image: FloatArray  # 3 x HEIGHT x WIDTH
    probabilities: FloatArray  # CLASS_COUNT x HEIGHT x WIDTH

    def paint(self, colours: FloatArray, alpha: FloatArray, class_index: int | None = None) -> None:
        """Composite `colours` through `alpha`, and label those pixels `class_index` unless it is None."""
        alpha = alpha.astype(np.float32, copy=False)
        self.image += (colours - self.image) * alpha
        if class_index is not None:
            self.probabilities *= 1 - alpha
            self.probabilities[class_index] += alpha

    def paint_behind(self, colours: FloatArray, alpha: FloatArray, class_index: int) -> None:
        """Like `paint`, but only over the background."""
        alpha = alpha * self.probabilities[BACKGROUND]
        self.image += (colours - self.image) * alpha
        self.probabilities[BACKGROUND] -= alpha
        self.probabilities[class_index] += alpha

    def cast_shadow(self, alpha: FloatArray, rng: Generator) -> None:
        """Darken the image under a blurred and shifted copy of `alpha`."""
        shadow = np.roll(blur_image(alpha, rng.uniform(1, 4)), (rng.integers(7), rng.integers(-4, 5)), (0, 1))
        self.image *= 1 - rng.uniform(0, 0.55) * shadow

    def compute_mean_colour(self, class_index: int) -> FloatArray:
        """Return the class's mean colour as 3 x 1 x 1."""
        weights = self.probabilities[class_index].ravel() ** 2 + np.float32(1e-6)
        return (self.image.reshape(3, -1) @ weights / weights.sum())[:, None, None]


def create_noise(rng: Generator, row_count: int, column_count: int) -> FloatArray:
    """Return HEIGHT x WIDTH smooth noise: a bicubic interpolation of a grid of standard normal values."""
    grid = rng.standard_normal((row_count, column_count), np.float32)
    size = min(4 * column_count, WIDTH), min(4 * row_count, HEIGHT)  # the bilinear remainder is much faster
    return np.asarray(cv2.resize(cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC), (WIDTH, HEIGHT)), np.float32)


def create_colour(values: Any) -> FloatArray:
    """Return three RGB `values` as 3 x 1 x 1 float32."""
    return np.asarray(values, np.float32)[:, None, None]


def convert_to_planes(pixels: Any) -> FloatArray:
    """Convert H x W x C uint8 to C x H x W float32 in [0, 1]."""
    return np.multiply(cv2.split(pixels), np.float32(1 / 255))


def compute_ellipse_distance(x_mm: float, y_mm: float, radius_x_mm: float, radius_y_mm: float) -> FloatArray:
    """Return each pixel's approximate signed distance in mm inside an axis-aligned ellipse."""
    radius = np.sqrt(((X_MM[:1] - x_mm) / radius_x_mm) ** 2 + ((Y_MM[:, :1] - y_mm) / radius_y_mm) ** 2)
    return ((1 - radius) * min(radius_x_mm, radius_y_mm)).astype(np.float32)
