"""Synthetic frame templates, with lens shapes that the shipped templates lack."""

import cv2
import numpy as np

from eyebase.images.image_files import encode_image

_ANGLES = np.linspace(0, 2 * np.pi, 200, endpoint=False)


def make_heart_outline(fullness=1.0):
    """Return a lens outline, 200 x 2 float (x, y), in about [-1, 1]."""
    t = _ANGLES
    y = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    return np.c_[np.sign(np.sin(t)) * np.abs(np.sin(t)) ** (2 / fullness), -(y + 2.5) / 14.5]


def make_diamond_outline():
    return np.array([(1.0, 0), (0, 1), (-1, 0), (0, -1)])


def draw_frame_mask(outline, lens_mm=(52, 44), rim_mm=3.0, px_per_mm=7):
    """Return an H x W uint8 mask of a symmetric frame with the lens `outline`: 255 on the frame, else 0."""
    mask = np.zeros((80 * px_per_mm, 170 * px_per_mm), np.uint8)
    centre_px = np.array(mask.shape[::-1]) / 2
    rim_px = round(rim_mm * px_per_mm)
    right_lens_mm = outline * np.divide(lens_mm, 2) + (9 + lens_mm[0] / 2, 0)
    bridge_y_mm = right_lens_mm[right_lens_mm[:, 0].argmin(), 1]
    half_width_mm = right_lens_mm[:, 0].max() + 6

    def to_pixels(points_mm):
        return np.rint(np.asarray(points_mm) * px_per_mm + centre_px).astype(np.int32)

    lenses = [to_pixels(right_lens_mm * (side, 1)) for side in (-1, 1)]
    cv2.line(mask, *to_pixels([(-half_width_mm, bridge_y_mm), (half_width_mm, bridge_y_mm)]), 255, rim_px)
    cv2.polylines(mask, lenses, True, 255, 2 * rim_px)
    return cv2.fillPoly(mask, lenses, 0)


def encode_silhouette(mask):
    """Return a PNG of `mask`, black on white."""
    return encode_image(255 - mask, ".png")


def make_heart_templates(count=4):
    """Return `count` distinct PNG templates with heart-shaped lenses, by file name."""
    templates = {}
    for index in range(count):
        lens_mm = 50 + index % 4, 42 + index % 5
        mask = draw_frame_mask(make_heart_outline(1.2 + index / 10), lens_mm, rim_mm=2.5 + index % 3 / 2)
        templates[f"heart-{index}.png"] = encode_silhouette(mask)
    return templates
