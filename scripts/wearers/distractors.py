"""Features that resemble glasses and must be kept: heavy brows, shaded eyes, creases, strands of hair and clutter."""

import cv2
import numpy as np
from numpy.random import Generator

from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.landmarks import BROWS, EYES
from scripts.occluders.canvas import create_colour
from scripts.wearers.window import COLUMNS, HEIGHT, WIDTH, WearerWindow, sample_noise

# (landmark indices, probability, maximum width in px, blur sigma in px) of heavy brows, shaded eyes and creases
_FEATURE_STROKES = (BROWS, 0.2, 7, 1.6), (EYES, 0.2, 22, 6.0), (EYES, 0.08, 3, 1.0)


def add_facial_distractors(window: WearerWindow, rng: Generator) -> None:
    gain = np.ones((HEIGHT, WIDTH), np.float32)
    for features, probability, max_width_px, sigma_px in _FEATURE_STROKES:
        if rng.random() < probability:
            strokes = _draw_strokes([window.landmarks_px[feature] for feature in features], max_width_px, sigma_px, rng)
            gain *= 1 - strokes * rng.uniform(0.15, 0.6)
    if rng.random() < 0.2:  # bags under the eyes
        offset_px = 0, rng.uniform(7, 18)
        lids = [window.landmarks_px[eye[:9]] + offset_px for eye in EYES]
        gain *= 1 - _draw_strokes(lids, 4, rng.uniform(0.8, 2), rng) * rng.uniform(0.08, 0.3)
    if rng.random() < 0.25:
        strands = rng.random((3, 1, 2)) * (WIDTH, 20) + rng.normal((0, 7), 2, (3, 10, 2)).cumsum(1)
        gain *= 1 - _draw_strokes(list(strands[: rng.integers(1, 4)]), 2, 0.6, rng) * rng.uniform(0.2, 0.6)
    window.original *= gain
    window.image *= gain + (1 - gain) * window.frame


def _draw_strokes(polylines: list[FloatArray], max_width_px: int, sigma_px: float, rng: Generator) -> FloatArray:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    width_px = int(rng.integers(1, max_width_px + 1))
    cv2.polylines(mask, [(points * 8).astype(np.int32) for points in polylines], False, 255, width_px, cv2.LINE_AA, 3)
    return blur_image(mask, sigma_px) / np.float32(255)


def add_background_clutter(window: WearerWindow, rng: Generator) -> None:
    landmark_columns = window.landmarks_px[:, 0].astype(np.float32)
    distance_px = np.maximum(landmark_columns.min() - COLUMNS[:1], COLUMNS[:1] - landmark_columns.max())
    distance_px = distance_px + 3 * sample_noise(rng, 30)
    margin_px = rng.uniform(0, 14)
    is_background = smoothstep(margin_px, margin_px + 2, distance_px)
    for threshold in (-3.0, rng.uniform(0, 1.2)):  # a backdrop, then a pattern on it
        alpha = is_background * smoothstep(threshold, threshold + 0.3, sample_noise(rng, rng.uniform(6, 50)))
        colour = create_colour(rng.random() ** 0.7 * (1 - rng.random() * rng.random(3)))
        window.original += (colour - window.original) * alpha
        window.paint(colour, alpha * (1 - window.frame))
