"""Propose card outlines: quadrilaterals of straight edges that have a card's size and end at its corners."""

from dataclasses import dataclass

import cv2
import numpy as np

from glasses.arrays import FloatArray, IntArray, blur_image
from glasses.face.card.geometry import (
    CARD_HEIGHT_MM,
    CARD_WIDTH_MM,
    CORNER_RADIUS_MM,
    compute_aspect_errors,
    intersect_lines,
)

PX_PER_MM = 2.0
_SLOPES = np.tan(np.radians(np.arange(-22, 23)))
_LINE_COUNT = 80
_SCALE_RANGE = 0.78, 1.36  # of the card, relative to a head of average size
_MAX_KEYSTONE_SLOPE = 0.11
_MAX_SKEW_SLOPE = 0.1
_HALF_SUPPORT_GRADIENT = 1.2  # in CIELAB units a pixel
_ORIENTATION_STD = 0.25  # of the slope
_OVERSHOOT_MM = 1.0, 5.0  # beyond a corner, where a card's edge has ended but a printed line's neighbour has not
_OVERSHOOT_WEIGHT = 0.1
_ASPECT_WEIGHT = 40.0
_MIN_CANDIDATE_DISTANCE_MM = 1.5


@dataclass(frozen=True)
class _Lines:
    """N nearly horizontal lines: y = intercept + slope x."""

    slopes: FloatArray
    intercepts: FloatArray
    cumulative_support: FloatArray  # N x (width + 1)

    @property
    def coefficients(self) -> FloatArray:
        return np.c_[self.slopes, -np.ones_like(self.slopes), self.intercepts]

    def list_pairs(self, distance_mm: float, width: int) -> IntArray:
        """Return the P x 2 indices of the lines that can be opposite edges `distance_mm` apart, the upper first."""
        rows = self.intercepts + self.slopes * width / 2
        scales = (rows - rows[:, None]) / (distance_mm * PX_PER_MM)
        is_parallel = np.abs(self.slopes - self.slopes[:, None]) < _MAX_KEYSTONE_SLOPE
        return np.argwhere(is_parallel & (scales > _SCALE_RANGE[0] * 0.9) & (scales < _SCALE_RANGE[1]))

    def compute_support(self, indices: IntArray, start: FloatArray, end: FloatArray) -> FloatArray:
        """Return the mean support of the lines `indices` between the columns `start` and `end`."""
        last = self.cumulative_support.shape[1] - 1
        first_columns, last_columns = (np.clip(np.round(columns), 0, last).astype(int) for columns in (start, end))
        total = self.cumulative_support[indices, last_columns] - self.cumulative_support[indices, first_columns]
        return total / np.maximum(last_columns - first_columns, 1)


def propose_outlines(lab: FloatArray, count: int) -> list[tuple[FloatArray, float]]:
    """Return up to `count` distinct (4 x 2 corners, score) pairs, the best first.

    `lab` is a forehead view at `PX_PER_MM`, as H x W x 3 float32 CIELAB.
    """
    horizontal = _find_lines(lab, CARD_WIDTH_MM)
    vertical = _find_lines(np.ascontiguousarray(lab.swapaxes(0, 1)), CARD_HEIGHT_MM)
    row_pairs = horizontal.list_pairs(CARD_HEIGHT_MM, lab.shape[1])
    column_pairs = vertical.list_pairs(CARD_WIDTH_MM, lab.shape[0])
    skews = horizontal.slopes[row_pairs].mean(1)[:, None] + vertical.slopes[column_pairs].mean(1)
    row_indices, column_indices = np.nonzero(np.abs(skews) < _MAX_SKEW_SLOPE)
    (top, bottom), (left, right) = row_pairs[row_indices].T, column_pairs[column_indices].T
    crossings = intersect_lines(horizontal.coefficients[:, None], vertical.coefficients[:, [1, 0, 2]])
    corners = crossings[np.c_[top, top, bottom, bottom], np.c_[left, right, right, left]]

    scores = np.zeros(len(corners))
    radius, near, far = np.array([CORNER_RADIUS_MM, *_OVERSHOOT_MM]) * PX_PER_MM
    for lines, indices, (start, end) in (
        (horizontal, top, corners[:, [0, 1], 0].T),
        (horizontal, bottom, corners[:, [3, 2], 0].T),
        (vertical, left, corners[:, [0, 3], 1].T),
        (vertical, right, corners[:, [1, 2], 1].T),
    ):
        scores += np.sqrt(np.maximum(lines.compute_support(indices, start + radius, end - radius), 0))
        scores -= _OVERSHOOT_WEIGHT * lines.compute_support(indices, start - far, start - near)
        scores -= _OVERSHOOT_WEIGHT * lines.compute_support(indices, end + near, end + far)
    scores -= _ASPECT_WEIGHT * compute_aspect_errors(corners) ** 2

    outlines: list[tuple[FloatArray, float]] = []
    while len(outlines) < count and np.isfinite(scores).any():
        best = scores.argmax()
        outlines.append((corners[best], float(scores[best])))
        scores[np.abs(corners - corners[best]).max((1, 2)) < _MIN_CANDIDATE_DISTANCE_MM * PX_PER_MM] = -np.inf
    return outlines


def _find_lines(lab: FloatArray, length_mm: float) -> _Lines:
    """Return the nearly horizontal lines with the most edge support over `length_mm`: a Hough transform."""
    height, width = lab.shape[:2]
    strength, edge_slopes = _compute_edge_map(lab)
    cumulative = np.zeros((len(_SLOPES), height, width + 1), np.float32)
    for index, slope in enumerate(_SLOPES.tolist()):
        support = strength * np.exp(-0.5 * ((edge_slopes - slope) / _ORIENTATION_STD) ** 2)
        shear = np.array([[1, 0, 0], [slope, 1, -slope * (width - 1) / 2]])
        sheared = cv2.warpAffine(support, shear, (width, height), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
        np.cumsum(sheared, axis=1, out=cumulative[index, :, 1:])
    window = round(length_mm * PX_PER_MM * _SCALE_RANGE[0])
    votes = (cumulative[..., window:] - cumulative[..., :-window]).max(2)
    peaks = np.argwhere(votes == cv2.dilate(votes, np.ones((5, 3), np.uint8)))
    slope_indices, rows = peaks[np.argsort(-votes[*peaks.T])[:_LINE_COUNT]].T
    slopes = _SLOPES[slope_indices]
    return _Lines(slopes, rows + 0.5 - slopes * width / 2, cumulative[slope_indices, rows])


def _compute_edge_map(lab: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each pixel's support for a sharp horizontal edge, from 0 to 1, and that edge's slope."""
    smoothed = cv2.GaussianBlur(lab, (0, 0), sigmaX=1.5, sigmaY=0.6)
    gradient_y, gradient_x = np.gradient(smoothed, axis=(0, 1))
    energy = np.einsum("ijk,ijk->ij", gradient_y, gradient_y)
    slopes = -blur_image(np.einsum("ijk,ijk->ij", gradient_x, gradient_y), 1) / (blur_image(energy, 1) + 1e-4)
    magnitude = np.sqrt(energy)
    # Subtracting the neighbouring rows suppresses shading and soft shadows.
    ridge = np.maximum(cv2.filter2D(magnitude, -1, np.array([[-0.4], [0], [1], [0], [-0.4]])), 0)
    return ridge / (ridge + _HALF_SUPPORT_GRADIENT), slopes
