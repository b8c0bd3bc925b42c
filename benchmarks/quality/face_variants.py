"""Degraded copies of a portrait, each with the true positions of its eyes."""

import io
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image
from glasses.imaging.photo import Photo, create_similarity, transform_points
from glasses.imaging.polygons import fill_polygons
from glasses.landmarks import FACE_OUTLINE, MID_NOSE, NOSE_TIP, compute_eye_centres

_MASK_OUTLINE = [MID_NOSE, 348, 454, *FACE_OUTLINE[9:28], 234, 119]
_MASK_COLOURS = (150, 190, 225), (240, 240, 240), (25, 25, 28)
_SMALL_EYE_DISTANCE_PX = 24


class Portrait(NamedTuple):
    pixels: Pixels
    landmarks_px: FloatArray  # 468 x 2

    @property
    def eye_distance_px(self) -> float:
        return float(np.hypot(*np.diff(compute_eye_centres(self.landmarks_px), axis=0)[0]))

    def transform(self, matrix: FloatArray, size: tuple[int, int]) -> "Portrait":
        pixels = Photo(self.pixels).warp(matrix, size, cv2.BORDER_CONSTANT)
        return Portrait(pixels, transform_points(matrix, self.landmarks_px))


def roll_portrait(portrait: Portrait, rng: Generator) -> Portrait:
    size = np.array(portrait.pixels.shape[1::-1])
    side = round(np.hypot(*size))
    return portrait.transform(create_similarity(size / 2, 1, (side, side), rng.uniform(-180, 180)), (side, side))


def crop_to_eyes_and_nose(portrait: Portrait, rng: Generator) -> Portrait:
    """The bottom edge is just under the nose. The others are anywhere from the brows and cheeks to the photo's own."""
    eyes = compute_eye_centres(portrait.landmarks_px)
    margins = portrait.eye_distance_px * np.exp(rng.uniform(np.log(0.55), np.log(2.5), 2))
    left, top = np.maximum(eyes.min(0) - margins, 0).astype(int)
    right = int(eyes[:, 0].max() + margins[0])
    bottom = int(portrait.landmarks_px[NOSE_TIP, 1] + portrait.eye_distance_px * rng.uniform(0.15, 0.3))
    return Portrait(portrait.pixels[top:bottom, left:right], portrait.landmarks_px - (left, top))


def add_face_mask(portrait: Portrait, rng: Generator) -> Portrait:
    outline = portrait.landmarks_px[_MASK_OUTLINE]
    outline = outline + 0.06 * (outline - outline[0])
    alpha = fill_polygons(portrait.pixels.shape[1::-1], [outline], smooth=True)[..., None] / 255
    pleats = 1 + 0.05 * np.sin(np.arange(len(alpha)) * 25 / portrait.eye_distance_px)[:, None, None]
    colour = np.array(_MASK_COLOURS[rng.integers(len(_MASK_COLOURS))]) * pleats
    return portrait._replace(pixels=(portrait.pixels + (colour - portrait.pixels) * alpha).round().astype(np.uint8))


def underexpose_portrait(portrait: Portrait, rng: Generator) -> Portrait:
    """A tenth of each pixel's value, which is 0.6% of the linear light, with sensor noise."""
    return portrait._replace(pixels=_add_noise(portrait.pixels * 0.1, rng))


def add_backlight(portrait: Portrait, rng: Generator) -> Portrait:
    """The head has a fifth of its level and a veil of flare, and its surroundings are nearly white."""
    outline = portrait.landmarks_px[FACE_OUTLINE]
    head_mask = fill_polygons(portrait.pixels.shape[1::-1], [outline + 0.3 * (outline - outline.mean(0))])
    alpha = blur_image(head_mask / 255, 0.06 * portrait.eye_distance_px)[..., None]
    pixels = alpha * (portrait.pixels * 0.2 + 12) + (1 - alpha) * (portrait.pixels * 0.3 + 200)
    return portrait._replace(pixels=_add_noise(pixels, rng))


def shrink_portrait(portrait: Portrait, rng: Generator) -> Portrait:
    """Put the portrait, with 24 px between its eyes, at a random position in an image of 200 to 1,600 px."""
    scale = _SMALL_EYE_DISTANCE_PX / portrait.eye_distance_px
    width = round(np.exp(rng.uniform(np.log(200), np.log(1600))))
    size = width, width * 3 // 4
    matrix = create_similarity(portrait.landmarks_px.mean(0), scale, size)
    matrix[:, 2] += rng.uniform(-1, 1, 2) * (np.array(size) / 2 - 2 * _SMALL_EYE_DISTANCE_PX)
    return portrait.transform(matrix, size)


def _add_noise(pixels: FloatArray, rng: Generator) -> Pixels:
    buffer = io.BytesIO()
    noisy_pixels = (pixels + rng.normal(0, 1, pixels.shape)).round().clip(0, 255).astype(np.uint8)
    Image.fromarray(noisy_pixels).save(buffer, "JPEG", quality=92)
    return np.asarray(Image.open(buffer))


VARIANTS: dict[str, Callable[[Portrait, Generator], Portrait]] = {
    "Any roll": roll_portrait,
    "Cropped under the nose": crop_to_eyes_and_nose,
    "Face mask": add_face_mask,
    "A tenth of the brightness": underexpose_portrait,
    "Backlight": add_backlight,
    "24 px between the eyes": shrink_portrait,
}
