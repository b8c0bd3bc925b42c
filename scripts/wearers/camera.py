"""Simulate cameras, prints and compression."""

import cv2
import numpy as np
from numpy.random import Generator

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, smoothstep
from scripts.occluders.canvas import create_colour
from scripts.wearers.window import COLUMNS, ROWS, SIZE, sample_noise


def simulate_camera(planes: FloatArray, rng: Generator) -> Pixels:
    """Map 3 x H x W `planes` to H x W x 3 pixels. Equal seeds give equal faults, whatever the image."""
    is_greyscale = rng.random() < 0.15
    illumination = np.exp(rng.uniform(0, 0.25) * sample_noise(rng, rng.uniform(40, 140)))
    if rng.random() < 0.12:  # hard light from one side
        illumination *= 1 - rng.uniform(0.2, 0.6) * smoothstep(-0.3, 0.3, sample_noise(rng, 130))
    exposure = np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.03, 3)) * (
        rng.uniform(0.3, 0.7) if rng.random() < 0.08 else 1
    )
    planes = planes * illumination * create_colour(exposure)
    grey = planes.mean(0)
    planes = grey + (planes - grey) * (0.0 if is_greyscale else rng.uniform(0.65, 1.3))
    if is_greyscale and rng.random() < 0.4:
        planes += _sample_halftone(rng) * np.clip(4 * grey * (1 - grey), 0.2, 1)
    elif rng.random() < 0.6:
        planes += sample_noise(rng, rng.uniform(1, 2)) * abs(rng.normal(0, 0.015))
    pixels = np.asarray(cv2.convertScaleAbs(cv2.merge(list(np.maximum(planes, 0))), alpha=255), np.uint8)
    return _degrade_resolution(np.asarray(cv2.LUT(pixels, _sample_tone_curve(rng, is_greyscale)), np.uint8), rng)


def _sample_halftone(rng: Generator) -> FloatArray:
    frequency = rng.uniform(1.2, 2.2)
    return np.sin((COLUMNS + ROWS) * frequency) * np.sin((COLUMNS - ROWS) * frequency) * rng.uniform(0.02, 0.13)


def _sample_tone_curve(rng: Generator, is_greyscale: bool) -> Pixels:
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(-0.2 * is_greyscale, 0.18))
    contrast = rng.uniform(-0.4, 1.0 if is_greyscale else 0.3)
    levels += (smoothstep(0.05, 0.9, levels) - levels) * contrast
    black = abs(rng.normal(0, 0.06))
    white = 1 - abs(rng.normal(0, 0.12 if is_greyscale else 0.04))
    return np.rint(255 * (black + (white - black) * levels).clip(0, 1)).astype(np.uint8)


def _degrade_resolution(pixels: Pixels, rng: Generator) -> Pixels:
    """Blur, sharpen and compress `pixels` at a photo's resolution, which may be below the window's."""
    scale = min(rng.uniform(0.45, 1.6), 1)
    image = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    choice = rng.random()
    if choice < 0.2:
        image = blur_image(image, rng.uniform(0.4, 1.3))
    elif choice < 0.6:
        amount = rng.uniform(0.2, 1.1)
        image = cv2.addWeighted(image, 1 + amount, blur_image(image, rng.uniform(0.6, 2)), -amount, 0)
    if rng.random() < 0.6:
        _, encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 98))])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return np.asarray(cv2.resize(image, SIZE, interpolation=cv2.INTER_CUBIC), np.uint8)
