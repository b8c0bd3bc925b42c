"""The real camera's measured profile, and the framing, resampling and tone mapping that are based on it.

The *view* is the camera's image at the networks' resolution. *Tones* are intensities as the networks take them: grey
levels mapped either logarithmically or linearly to [-1, 1].
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import cv2
import numpy as np

from eyeseg.geometry import Point, find_enclosing_circle, fit_ellipse
from eyeseg.labels import IRIS, PUPIL, Array, from_probabilities, to_probabilities

Size = tuple[int, int]  # width and height in pixels

SIDE_MULTIPLE = 16
_ANTIALIAS_BELOW_SCALE = 0.7
_TYPICAL_PUPIL_TO_IRIS_RATIO = 0.38
_EYE_WIDTH_IN_IRIS_DIAMETERS = 2.5
_LOG_OFFSET = 8  # grey levels; keeps the logarithm from amplifying noise near black
_BACKGROUND_PROBABILITIES = np.array([255, 0, 0, 0], np.uint8).view(np.uint32)  # one uint32 a pixel assigns faster
_LOG_TONES = np.log(np.arange(256, dtype=np.float32) + _LOG_OFFSET)
_LINEAR_TONES = np.linspace(-1, 1, 256, dtype=np.float32)
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 256) for index in range(256)], np.float32)


@dataclass(frozen=True)
class SensorProfile:
    """Statistics of the real images. The field names are keys of the `camera` record in model files."""

    size: Size  # of the real images
    view: Size  # of the real images as the networks take them
    iris: float  # median iris diameter, in pixels of the view
    centre: Point  # median pupil centre, in pixels of the view
    exposures: tuple[float, ...]  # quantiles of the images' mean tone
    grain: float  # standard deviation, in grey levels, of the noise that is too fine for the view

    def get_surround(self, surround: float) -> float:
        """Return `surround` if the view cuts off the eye's corners and so shows none of the face, otherwise 0."""
        return surround if self.view[0] < _EYE_WIDTH_IN_IRIS_DIAMETERS * self.iris else 0.0


def compute_view_size(size: Size, side_px: int) -> Size:
    """Return a size with about `side_px` x `side_px` pixels and the aspect ratio of `size`."""
    aspect_root = (size[0] / size[1]) ** 0.5
    return round_side(side_px * aspect_root), round_side(side_px / aspect_root)


def round_side(side_px: float) -> int:
    return max(2, round(side_px / SIDE_MULTIPLE)) * SIDE_MULTIPLE


def locate_eye(mask: Array) -> tuple[Point, float] | None:
    """Return the pupil centre and the iris diameter of an H x W mask in pixels, or None if it has neither class.

    A missing pupil is taken to be at the iris's centre. A missing iris is estimated from the pupil's size.
    """
    circle = find_enclosing_circle(mask >= IRIS)
    if circle is None:
        return None
    pupil = fit_ellipse(mask == PUPIL)
    return (
        pupil.centre if pupil else circle[0],
        circle[1] if (mask == IRIS).any() else circle[1] / _TYPICAL_PUPIL_TO_IRIS_RATIO,
    )


def get_image_centre(size: Size) -> Point:
    return (size[0] - 1) / 2, (size[1] - 1) / 2


def build_affine_transform(source_point: Point, target_point: Point, linear: float | Array) -> Array:
    """Return the 2 x 3 transform that maps `source_point` to `target_point`. `linear` is a scale or a 2 x 2 matrix."""
    matrix = linear * np.eye(2) if np.ndim(linear) == 0 else np.asarray(linear)
    return np.column_stack([matrix, np.subtract(target_point, matrix @ source_point)])


def build_cover_transform(shape: tuple[int, ...], view_size: Size) -> Array:
    """Return the 2 x 3 transform that centres an image of `shape` (H, W) and scales it to cover `view_size`."""
    height, width = shape
    return build_affine_transform(
        get_image_centre((width, height)), get_image_centre(view_size), max(view_size[0] / width, view_size[1] / height)
    )


def warp_affine(image: Array, transform: Array, size: Size, border_mode: int = cv2.BORDER_REPLICATE) -> Array:
    """Warp an H x W (x C) uint8 or float32 `image` by the 2 x 3 `transform`, with antialiasing if it shrinks."""
    scale = abs(np.linalg.det(transform[:, :2])) ** 0.5
    if scale < _ANTIALIAS_BELOW_SCALE:
        input_size = np.array(image.shape[1::-1])
        reduced_size = np.maximum(np.rint(input_size * scale), 1).astype(int)
        image = cv2.resize(image, reduced_size.tolist(), interpolation=cv2.INTER_AREA)
        transform = transform @ np.vstack(
            [build_affine_transform((-0.5, -0.5), (-0.5, -0.5), np.diag(input_size / reduced_size)), [0, 0, 1]]
        )
    return cv2.warpAffine(image, transform, size, flags=_choose_interpolation(image), borderMode=border_mode)


def warp_mask(mask: Array, transform: Array, size: Size) -> Array:
    """Warp an H x W uint8 `mask` through its class probabilities, which keeps the outlines smooth."""
    return from_probabilities(warp_affine(to_probabilities(mask), transform, size))


def find_out_of_frame(shape: tuple[int, ...], transform: Array, size: Size) -> Array:
    """Return uint8 of `size`: 255 where the 2 x 3 `transform` samples outside an image of `shape`, otherwise 0."""
    return cv2.warpAffine(np.zeros(shape[:2], np.uint8), transform, size, flags=cv2.INTER_NEAREST, borderValue=[255])


def clear_out_of_frame(probabilities: Array, shape: tuple[int, ...], transform: Array) -> None:
    """Set contiguous H x W x 4 uint8 `probabilities` to background where `transform` samples outside `shape`."""
    is_outside = find_out_of_frame(shape, transform, (probabilities.shape[1], probabilities.shape[0])) > 0
    probabilities.view(np.uint32)[is_outside] = _BACKGROUND_PROBABILITIES


def warp_probabilities(probabilities: Array, transform: Array, size: Size) -> Array:
    """Warp H x W x 4 uint8 `probabilities`, with background outside their frame instead of a replicated border."""
    warped = warp_affine(probabilities, transform, size)
    clear_out_of_frame(warped, probabilities.shape, transform)
    return warped


def resize_antialiased(image: Array, size: Size) -> Array:
    needs_antialiasing = size[0] < _ANTIALIAS_BELOW_SCALE * image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if needs_antialiasing else _choose_interpolation(image))


def _choose_interpolation(image: Array) -> int:
    """Cubic keeps a generated float32 image sharp. Probabilities must not overshoot, and 8-bit images gain little."""
    return cv2.INTER_CUBIC if image.dtype == np.float32 else cv2.INTER_LINEAR


def to_tones(image: Array, log: bool) -> Array:
    """Convert uint8 grey levels to float32 tones. With `log`, exposure is an offset and dark detail is amplified."""
    return cv2.LUT(image, _LOG_TONES if log else _LINEAR_TONES)


def from_tones(tones: Array, log: bool) -> Array:
    """Convert tones to float grey levels, not clipped to [0, 255]."""
    return cv2.exp(np.minimum(tones, 6)) - _LOG_OFFSET if log else (tones + 1) * 127.5


def compute_exposure(tones: Array, log: bool) -> float:
    """Return the offset to subtract from `tones` before a network takes them: their mean if `log`, otherwise 0."""
    return float(tones.mean()) if log else 0.0


def to_uint8(grey_levels: Array) -> Array:
    return np.rint(grey_levels.clip(0, 255)).astype(np.uint8)


def sample_normal_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return H x W float32 standard normal noise, quantized to 256 values.

    This is several times faster than exact sampling, and indistinguishable from it in an 8-bit image.
    """
    return cv2.LUT(np.frombuffer(rng.bytes(math.prod(shape)), np.uint8).reshape(shape), _NORMAL_QUANTILES)
