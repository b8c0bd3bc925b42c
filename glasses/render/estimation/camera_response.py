"""Estimation of the photo's black level, monochrome tone, blur, sharpening and sensor noise."""

import functools
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image
from glasses.face.head_fit import Face
from glasses.landmarks import BROWS, EYES
from glasses.render.estimation.head_crop import LUMA_WEIGHTS, HeadCrop
from glasses.render.estimation.lighting import Illumination
from glasses.render.kernels.compositing import NOISE_TEXTURE_SIZE

_MAX_MONOCHROME_RESIDUAL = 0.024  # of the pixel values, from a single tone curve
_MIN_BLUR_SIGMA_PX = 0.38
_MAX_BLUR_SIGMA_PX = 3.0
_DENOISING_SIGMA_PX = 0.7
_REBLUR_SIGMA_PX = 1.5
_UNSHARP_MASK_SIGMA_PX = 1.1


@dataclass(frozen=True)
class CameraResponse:
    black_level: FloatArray = field(default_factory=lambda: np.zeros(3, np.float32))  # sRGB in [0, 1]
    monochrome_tone: FloatArray | None = None  # the colour of white in a greyscale or sepia photo, else None
    blur_sigma_px: float = _MIN_BLUR_SIGMA_PX
    sharpening: float = 0.0  # the amount of the camera's unsharp mask
    noise_sigma: float = 0.0

    def transform_colours(self, colours: FloatArray) -> FloatArray:
        """Convert ... x 3 `colours` to grey if the photo is monochrome."""
        return colours if self.monochrome_tone is None else np.repeat(colours @ LUMA_WEIGHTS[:, None], 3, axis=-1)

    def transform_illumination(self, illumination: Illumination) -> Illumination:
        """Tint the white point with the photo's tone if the photo is monochrome."""
        if self.monochrome_tone is None:
            return illumination
        return replace(illumination, white_point=illumination.white_point @ LUMA_WEIGHTS * self.monochrome_tone**2)

    def create_blur_kernel(self) -> FloatArray:
        """Return the float32 taps of a separable filter that combines the blur and the unsharp mask."""
        tap_count = 2 * max(2 if self.sharpening else 1, round(2 * self.blur_sigma_px)) + 1
        blur = cv2.getGaussianKernel(tap_count, self.blur_sigma_px).ravel()
        unsharp_mask = cv2.getGaussianKernel(tap_count, _UNSHARP_MASK_SIGMA_PX).ravel()
        return np.asarray(blur + self.sharpening * (blur - unsharp_mask), np.float32)


def estimate_camera_response(head_crop: HeadCrop, eye_region: Pixels, face: Face) -> CameraResponse:
    """`eye_region` is an RGB crop of the photo at its original resolution, and `face` is in that crop's pixels."""
    colours = head_crop.image[::2, ::2].reshape(-1, 3)
    candidates = np.vstack([colours, head_crop.eye_colours])
    darkest_colour = candidates[np.argsort(candidates @ LUMA_WEIGHTS)[:24]].mean(0)
    black_level = np.minimum(0.6 * (darkest_colour + darkest_colour @ LUMA_WEIGHTS) / 2, 0.3).astype(np.float32)
    landmarks_px = face.landmarks_px[np.concatenate([*BROWS, *EYES])]
    left, top = np.maximum(landmarks_px.min(0), 0).astype(int)
    right, bottom = landmarks_px.max(0).astype(int) + 8
    grey = cv2.cvtColor(eye_region[top:bottom, left:right], cv2.COLOR_RGB2GRAY).astype(np.float32) / 255
    return CameraResponse(black_level, _estimate_monochrome_tone(colours), *_estimate_blur(grey), _estimate_noise(grey))


@functools.cache
def get_noise_texture() -> FloatArray:
    """Return a square of NOISE_TEXTURE_SIZE float32 noise values with unit standard deviation."""
    noise = blur_image(np.random.default_rng(3).normal(size=(NOISE_TEXTURE_SIZE,) * 2).astype(np.float32), 0.55)
    return noise / noise.std()


def _estimate_monochrome_tone(colours: FloatArray) -> FloatArray | None:
    """In a monochrome photo, every colour is one function of luma, and is much less saturated than skin."""
    luma = colours @ LUMA_WEIGHTS
    basis = np.c_[np.ones_like(luma), luma, luma**2]
    coefficients = np.linalg.lstsq(basis, colours)[0]
    midtone = np.array([1, 0.6, 0.36]) @ coefficients / 0.6
    if np.percentile(np.abs(basis @ coefficients - colours), 98) > _MAX_MONOCHROME_RESIDUAL or np.ptp(midtone) > 0.45:
        return None
    return np.ones(3) if np.ptp(midtone) < 0.01 else np.clip(midtone, 0.6, 1.4)


def _estimate_blur(grey: FloatArray) -> tuple[float, float]:
    """Return the blur's sigma and the sharpening amount. Re-blurring weakens a sharp edge more than a blurred one."""
    gradient, reblurred_gradient = (
        np.hypot(*np.gradient(blur_image(grey, sigma)))
        for sigma in (_DENOISING_SIGMA_PX, np.hypot(_DENOISING_SIGMA_PX, _REBLUR_SIGMA_PX))
    )
    is_edge = reblurred_gradient >= np.percentile(reblurred_gradient[::2, ::2], 98)
    ratio = max(float(gradient[is_edge].sum() / (reblurred_gradient[is_edge].sum() + 1e-6)), 1.02)
    # The edges of a real eye are not step edges, so only part of the measured blur comes from the camera.
    variance = _REBLUR_SIGMA_PX**2 / (ratio**2 - 1) - _DENOISING_SIGMA_PX**2 - 0.5
    sigma_px = float(np.clip(0.5 * np.sqrt(max(variance, 0)), _MIN_BLUR_SIGMA_PX, _MAX_BLUR_SIGMA_PX))
    return sigma_px, float(np.interp(variance, [-0.2, 1.0], [0.5, 0]))


def _estimate_noise(grey: FloatArray) -> float:
    """Return the noise's standard deviation in the smoothest regions, which excludes pores and hairs."""
    local_variance = cv2.blur((grey - blur_image(grey, 1.0)) ** 2, (7, 7))
    return float(min(np.sqrt(max(np.percentile(local_variance[::2, ::2], 15), 0)) * 1.3, 0.04))
