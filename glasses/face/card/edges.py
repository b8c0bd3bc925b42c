"""Fit a line to one straight edge with subpixel accuracy, ignoring the parts that fingers hide."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from glasses.arrays import FloatArray, normalize_vectors, sample_image
from glasses.face.card.geometry import CORNER_RADIUS_MM

PX_PER_MM = 5.0
_SAMPLE_COUNT = 48  # along an edge
_SAMPLE_WIDTH = 5  # profiles that are averaged into one sample
_STEP_MM = 0.1
_SEARCH_OFFSETS_MM = np.arange(-16, 17) * _STEP_MM
_INLIER_DISTANCE_MM = 0.22
_MIN_GRADIENT = 1.5  # in CIELAB units a millimetre
_RIDGE_STEPS = 9
_MIN_OUTER_RIDGE = 2.0  # in CIELAB units a millimetre


class EdgeFit(NamedTuple):
    ends: FloatArray  # 2 x 2 (x, y), clockwise around the card
    coverage: float  # the fraction of the edge's samples that lie on the line

    @property
    def line(self) -> FloatArray:
        """(a, b, c), with a x + b y + c = 0."""
        return np.cross(*np.c_[self.ends, np.ones(2)])


def fit_edge(lab: FloatArray, ends: FloatArray) -> EdgeFit:
    """Fit a line to the strongest gradients near the segment between `ends`. `lab` is CIELAB at `PX_PER_MM`."""
    profiles, fractions = _sample_profiles(lab, ends, _SEARCH_OFFSETS_MM)
    offsets_mm, is_edge = _locate_steps(profiles)

    # RANSAC, over every pair of samples that are far enough apart to define a direction.
    first, second = np.triu_indices(_SAMPLE_COUNT, _SAMPLE_COUNT // 5)
    slopes = (offsets_mm[second] - offsets_mm[first]) / (fractions[second] - fractions[first])
    residuals = offsets_mm - offsets_mm[first, None] - slopes[:, None] * (fractions - fractions[first, None])
    weights = np.maximum(1 - (residuals / (1.5 * _INLIER_DISTANCE_MM)) ** 2, 0) * is_edge
    is_inlier = weights[weights.sum(1).argmax()] > 0
    slope = intercept = 0.0
    for _ in range(2):
        if is_inlier.sum() >= 2:
            slope, intercept = np.polyfit(fractions[is_inlier], offsets_mm[is_inlier], 1)
            is_inlier = is_edge & (np.abs(offsets_mm - intercept - slope * fractions) < _INLIER_DISTANCE_MM)
    shifts_mm = np.array([[intercept], [intercept + slope]])
    return EdgeFit(ends + shifts_mm * _compute_normal(ends), float(is_inlier.mean()))


def find_outer_edge(lab: FloatArray, ends: FloatArray, max_offset_mm: float) -> EdgeFit | None:
    """Return the sharpest parallel edge just outside `ends`, which may be those of a printed border or stripe."""
    offsets_mm = np.arange(0, max_offset_mm / _STEP_MM + _RIDGE_STEPS + 2) * _STEP_MM
    profiles = _sample_profiles(lab, ends, offsets_mm)[0]
    gradients = _compute_gradients(profiles)
    # The gradient of a shadow is as large a millimetre away, and that of the card's edge is not.
    neighbours = np.maximum(gradients[:, : -2 * _RIDGE_STEPS], gradients[:, 2 * _RIDGE_STEPS :])
    ridges = np.quantile(gradients[:, _RIDGE_STEPS:-_RIDGE_STEPS] - neighbours, 0.62, axis=0)
    if ridges.max() < _MIN_OUTER_RIDGE:
        return None
    return fit_edge(lab, ends + offsets_mm[ridges.argmax() + _RIDGE_STEPS + 2] * _compute_normal(ends))


def _compute_normal(ends: FloatArray) -> FloatArray:
    """Return the outward vector that is 1 mm long."""
    direction = normalize_vectors(ends[1] - ends[0])
    return np.array([direction[1], -direction[0]]) * PX_PER_MM


def _sample_profiles(lab: FloatArray, ends: FloatArray, offsets_mm: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return N x M x 3 profiles across the segment, and each one's position along it, from 0 to 1."""
    edge = ends[1] - ends[0]
    margin = CORNER_RADIUS_MM * PX_PER_MM / np.linalg.norm(edge)
    fractions = np.linspace(margin, 1 - margin, _SAMPLE_COUNT * _SAMPLE_WIDTH)
    points = ends[0] + fractions[:, None, None] * edge + offsets_mm[:, None] * _compute_normal(ends)
    profiles = sample_image(lab, points - 0.5).reshape(_SAMPLE_COUNT, _SAMPLE_WIDTH, -1, 3).mean(1)
    return np.asarray(cv2.blur(profiles, (1, 3)), np.float32), fractions.reshape(_SAMPLE_COUNT, -1).mean(1)


def _compute_gradients(profiles: FloatArray) -> FloatArray:
    """Return the N x (M - 4) gradient magnitudes of N x M x 3 `profiles`, a millimetre."""
    return np.linalg.norm(profiles[:, 4:] - profiles[:, :-4], axis=2) / (4 * _STEP_MM)


def _locate_steps(profiles: FloatArray) -> tuple[FloatArray, NDArray[np.bool_]]:
    """Return the offset in mm of each N x M x 3 profile's steepest step, and whether it is steep enough for an edge."""
    gradients = _compute_gradients(profiles)
    peaks = gradients[:, 1:-1].argmax(1) + 1
    before, peak, after = (gradients[np.arange(len(peaks)), peaks + shift] for shift in (-1, 0, 1))
    subpixel_shifts = (before - after) / (2 * np.minimum(before - 2 * peak + after, -1e-6))
    is_edge = (peak > _MIN_GRADIENT) & (peak >= np.maximum(before, after))
    return _SEARCH_OFFSETS_MM[peaks + 2] + np.clip(subpixel_shifts, -1, 1) * _STEP_MM, is_edge
