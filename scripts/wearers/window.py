"""A training example under construction, and the random fields that the effects share."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from glasses.arrays import FloatArray, blur_image
from glasses.face.alignment import GLASSES_WINDOW, MM_PER_PX
from glasses.face.parser.preprocessing import PARSER_SCALE
from glasses.imaging.polygons import fill_polygons
from glasses.landmarks import FACE_OUTLINE, compute_eye_centres

WIDTH, HEIGHT = SIZE = round(GLASSES_WINDOW.size[0] * PARSER_SCALE), round(GLASSES_WINDOW.size[1] * PARSER_SCALE)
PX_PER_MM = PARSER_SCALE / MM_PER_PX
ROWS, COLUMNS = np.indices((HEIGHT, WIDTH), np.float32)


@dataclass
class WearerWindow:
    """The parser's window. Colours are 3 x HEIGHT x WIDTH and masks HEIGHT x WIDTH, all float32 in [0, 1]."""

    image: FloatArray  # with glasses
    original: FloatArray  # without them
    frame: FloatArray
    lens: FloatArray
    landmarks_px: FloatArray
    occlusion: FloatArray  # what has no trace of the original left: the frame, pads, sharp glare and refracted areas

    @cached_property
    def eyes_px(self) -> FloatArray:
        return compute_eye_centres(self.landmarks_px).astype(np.float32)

    @cached_property
    def face_mask(self) -> FloatArray:
        return blur_image(fill_polygons(SIZE, [self.landmarks_px[FACE_OUTLINE]]) / np.float32(255), 2)

    def paint(self, colours: FloatArray, alpha: FloatArray) -> None:
        self.image += (colours - self.image) * alpha


def sample_noise(rng: Generator, cell_px: float) -> FloatArray:
    """Return HEIGHT x WIDTH noise with a standard deviation near 1 and features of `cell_px`."""
    grid = rng.standard_normal((int(HEIGHT / cell_px) + 2, int(WIDTH / cell_px) + 2), np.float32)
    return np.asarray(cv2.resize(grid, SIZE, interpolation=cv2.INTER_CUBIC), np.float32)


def shift_mask(mask: FloatArray, x_px: float, y_px: float) -> FloatArray:
    return np.asarray(cv2.warpAffine(mask, np.array([[1, 0, x_px], [0, 1, y_px]], float), SIZE), np.float32)


def draw_superellipse(centre_px: FloatArray, radii_px: FloatArray, angle: float, exponent: float) -> FloatArray:
    """Return an anti-aliased mask. An `exponent` of 1 gives an ellipse, and one near 0 a rectangle."""
    circle = np.exp(2j * np.pi * np.arange(20) / 20)
    x, y = (np.sign(part) * np.abs(part) ** exponent for part in (circle.real, circle.imag))
    points = (x * radii_px[0] + 1j * y * radii_px[1]) * np.exp(1j * angle)
    return fill_polygons(SIZE, [np.c_[points.real, points.imag] + centre_px], smooth=True) / np.float32(255)
