"""Fit a circle to the limbus, the edge between the iris and the sclera, at the photo's own resolution."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from glasses.arrays import FloatArray, IntArray, blur_image, sample_image, smoothstep
from glasses.imaging.photo import Photo, create_similarity, inverse_transform_points, transform_points

# Lengths are in pixels of a crop that is centred on the estimated iris.
_CROP_SIZE = 80, 80
_CROP_CENTRE_PX = np.divide(_CROP_SIZE, 2)
_RADIUS_PX = 24.0
_PRIOR_STD_PX = np.array([1.5, 1.2, 1.3])  # of the estimate's x, y and radius
_GRID_STEP_PX = 0.7
_PROFILE_STEP_PX = 0.25
_PROFILE_OFFSETS_PX = np.arange(-9, 9.01, _PROFILE_STEP_PX)
_LID_CLEARANCE_PX = -4.0, 6.0  # at which a point on the limbus has weight 0 and weight 1
_BLUR_PX = 1.2
_NOISE_FRACTION = 0.05  # of the mean gradient energy; it bounds the penalty for a direction without an edge
_DIRECTION_WEIGHT = 0.35  # adjacent directions are not independent evidence
_ANGLES = np.radians(np.arange(-28, 53, 5))  # below the horizontal
_DIRECTIONS = np.r_[np.c_[np.cos(_ANGLES), np.sin(_ANGLES)], np.c_[-np.cos(_ANGLES), np.sin(_ANGLES)]]


class IrisCircle(NamedTuple):
    centre_px: FloatArray
    diameter_px: float
    relative_error: float  # of the diameter: one standard deviation


def fit_limbus(
    photo: Photo, centre_px: FloatArray, diameter_px: float, lids_px: FloatArray, roll_degrees: float
) -> IrisCircle:
    """Return the posterior mean, which stays near the estimated `centre_px` and `diameter_px` if the edge is faint.

    `lids_px` is the eye's N x 2 outline.
    """
    scale = 2 * _RADIUS_PX / diameter_px
    matrix = create_similarity(centre_px, scale, _CROP_SIZE, roll_degrees)
    image = blur_image(photo.warp(matrix, _CROP_SIZE).mean(2, dtype=np.float32), _BLUR_PX)
    radii_px = _RADIUS_PX + _PROFILE_OFFSETS_PX[:, None]
    profiles = sample_image(image, _CROP_CENTRE_PX - 0.5 + _DIRECTIONS[:, None] * radii_px)
    lids = transform_points(matrix, lids_px).astype(np.float32)
    points = (_CROP_CENTRE_PX + _RADIUS_PX * _DIRECTIONS).tolist()
    weights = smoothstep(*_LID_CLEARANCE_PX, np.array([cv2.pointPolygonTest(lids, point, True) for point in points]))
    energy = np.maximum(np.gradient(profiles, axis=1), 0) ** 2
    noise = _NOISE_FRACTION * weights @ energy.mean(1) / (weights.sum() + 1e-6) + 1e-6
    log_likelihoods = (np.log(energy + noise) * _DIRECTION_WEIGHT * weights[:, None]).astype(np.float32)

    circles, profile_indices, log_prior = _create_search_grid()
    log_posterior = log_likelihoods.take(profile_indices).sum(0) + log_prior
    posterior = np.exp(log_posterior - log_posterior.max())
    mean = np.average(circles, 0, posterior)
    radius_variance = np.average((circles[:, 2] - mean[2]) ** 2, weights=posterior)
    return IrisCircle(
        inverse_transform_points(matrix, _CROP_CENTRE_PX + mean[:2]),
        float(2 * (_RADIUS_PX + mean[2]) / scale),
        float(np.sqrt(radius_variance + _GRID_STEP_PX**2 / 12) / _RADIUS_PX),
    )


@functools.cache
def _create_search_grid() -> tuple[FloatArray, IntArray, FloatArray]:
    """Return N x 3 changes of (x, y, radius), the D x N flat indices of their profile samples, and their log prior."""
    steps = np.arange(-8, 9) * _GRID_STEP_PX
    circles = np.stack(np.meshgrid(steps, steps, steps), -1).reshape(-1, 3)
    log_prior = -0.5 * ((circles / _PRIOR_STD_PX) ** 2).sum(1)
    circles, log_prior = circles[log_prior > -8], log_prior[log_prior > -8]
    offsets_px = _DIRECTIONS @ circles[:, :2].T + circles[:, 2]
    indices = np.rint((offsets_px - _PROFILE_OFFSETS_PX[0]) / _PROFILE_STEP_PX).astype(int)
    return circles, indices + len(_PROFILE_OFFSETS_PX) * np.arange(len(_DIRECTIONS))[:, None], log_prior
