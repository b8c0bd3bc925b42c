"""Plausibility checks for a predicted mask: the network's confidence, the eye's shape and the image's contrast.

The thresholds are calibrated for the bundled segmenter, on masks at its view's scale (an iris of about 44 pixels).
"""

import math

import cv2
import numpy as np

from eyeseg.camera import to_tones
from eyeseg.geometry import compute_solidity, find_enclosing_circle, fit_ellipse
from eyeseg.labels import IRIS, PUPIL, SCLERA, Array

MIN_CONFIDENCE = 0.77
_MIN_SOLIDITY = 0.91
_MAX_OPENING_ASPECT_RATIO = 6.0
_MAX_PUPIL_RATIO = 0.82  # pupil diameter over iris diameter; an 8 mm pupil behind the cornea gives about 0.73
_MAX_PUPIL_OFFSET = 0.25  # from the iris's centre, in iris diameters
_MIN_CONTRAST = 0.07  # in log tones, so about 7%
_MIN_EDGE_FRACTION = 0.3  # of the contrast between the iris and the pupil's lower quartile
_EDGE_KERNEL = np.ones((5, 5), np.uint8)


def compute_confidence(probabilities: Array, mask: Array) -> float:
    """Return the lowest soft IoU, over sclera, iris and pupil, of H x W x 4 uint8 `probabilities` with H x W `mask`."""
    ious = []
    for index in (SCLERA, IRIS, PUPIL):
        region = mask == index
        class_probability = probabilities[..., index]
        union = 255 * np.count_nonzero(region) + class_probability[~region].sum()
        ious.append(class_probability[region].sum() / max(union, 1))
    return float(min(ious))


def find_rejection_reason(image: Array, mask: Array, confidence: float) -> str | None:
    """Return the first failed check of an H x W mask and its H x W uint8 grey image, as a clause, or None."""
    opening = fit_ellipse(mask >= SCLERA)
    if opening is None or not (mask == IRIS).any():
        return "the segmenter finds no open eye"
    if opening.major > _MAX_OPENING_ASPECT_RATIO * opening.minor:
        return "the eye is closed or nearly closed"
    tones = to_tones(image, log=True)
    if not _has_eye_shape(tones, mask):
        return "no region has an eye's shape, so the eye is closed or the image is not a close-up of one eye"
    if not _has_distinct_pupil(tones, mask):
        return "the pupil cannot be distinguished from the iris, which may be too dark or hidden"
    if confidence < MIN_CONFIDENCE:
        return f"the segmenter's confidence is {confidence:.2f}, under {MIN_CONFIDENCE}, so the eye is too unclear"
    return None


def _has_eye_shape(tones: Array, mask: Array) -> bool:
    """Return whether the eyelids and the iris have convex outlines, and the sclera is brighter than the iris."""
    if not (mask == SCLERA).any() or min(compute_solidity(mask >= index) for index in (SCLERA, IRIS)) < _MIN_SOLIDITY:
        return False
    return bool(np.median(tones[mask == SCLERA]) - np.median(tones[mask == IRIS]) >= _MIN_CONTRAST)


def _has_distinct_pupil(tones: Array, mask: Array) -> bool:
    """Return whether the pupil has a plausible size, and its outline lies on a dark-to-light edge of the image."""
    pupil = mask == PUPIL
    iris = mask == IRIS
    pupil_circle = find_enclosing_circle(pupil)
    iris_circle = find_enclosing_circle(mask >= IRIS)
    if not pupil_circle or not iris_circle or pupil_circle[1] > _MAX_PUPIL_RATIO * iris_circle[1]:
        return False
    if math.dist(pupil_circle[0], iris_circle[0]) > _MAX_PUPIL_OFFSET * iris_circle[1]:
        return False
    edge_band = cv2.morphologyEx(pupil.view(np.uint8), cv2.MORPH_GRADIENT, _EDGE_KERNEL) > 0
    if not (edge_band & iris).any():
        return False
    edge_contrast = np.median(tones[edge_band & iris]) - np.median(tones[edge_band & pupil])
    full_contrast = np.median(tones[iris]) - np.quantile(tones[pupil], 0.25)
    return bool(edge_contrast >= max(_MIN_CONTRAST, _MIN_EDGE_FRACTION * full_contrast))
