"""Procedural hands, hats and other objects with exact masks, and accessories that must not count as occluders."""

import cv2
import numpy as np
from numpy.random import Generator

from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.face.occlusion.channels import OBJECT, SKIN
from scripts.occluders.canvas import (
    HEIGHT,
    ORIGIN_PX,
    PX_PER_MM,
    WIDTH,
    X_MM,
    Y_MM,
    Canvas,
    compute_ellipse_distance,
    create_colour,
    create_noise,
)  # fmt: skip


def create_cloth(rng: Generator) -> FloatArray:
    """Return a shaded surface of a random colour, which is plain, ribbed or mottled."""
    colour = create_colour(rng.uniform(0.05, 0.9) * np.exp(rng.uniform(0, 0.5) * rng.standard_normal(3))).clip(0, 0.95)
    shading = 0.1 * create_noise(rng, 4, 6) + rng.uniform(0, 0.35) ** 2 * create_noise(rng, 50, 100)
    if rng.random() < 0.3:
        shading += rng.uniform(0, 0.25) * np.sin(rng.normal(0, 0.9) * X_MM + rng.normal(0, 0.5) * Y_MM)
    return colour * (1 + shading)


def add_hat(canvas: Canvas, yaw_degrees: float, rng: Generator) -> None:
    """Draw a cap or a hat with a brim."""
    centre_x = 0.8 * yaw_degrees
    x = X_MM - centre_x
    edge = rng.uniform(-48, -8) + rng.normal(0, 0.1) * x + rng.uniform(-0.002, 0.008) * x**2
    distance = compute_ellipse_distance(centre_x, -15, rng.uniform(80, 100), 110)
    if rng.random() < 0.5:
        brim = compute_ellipse_distance(rng.normal(0, 10), -35, *rng.uniform((80, 20), (160, 45)))
        distance = np.maximum(distance, brim)
    alpha = smoothstep(-1, 1, np.minimum(distance, edge - Y_MM))
    canvas.cast_shadow(np.roll(alpha, rng.integers(15), 0), rng)
    band = smoothstep(-1, 1, Y_MM - edge + rng.uniform(5, 35))
    canvas.paint(create_cloth(rng) * (1 - rng.uniform(-0.2, 0.4) * band), alpha, OBJECT)


def add_hand(canvas: Canvas, rng: Generator) -> None:
    """Draw a forearm, a palm and fingers as shaded capsules, with the fingertips near the eyes."""
    direction = np.exp(1j * rng.normal(-np.pi / 2, 1.0)) * rng.uniform(0.9, 1.25)
    knuckles = complex(rng.uniform(-75, 85), rng.uniform(-30, 35)) - 55 * direction
    capsules = [
        (-70 + 0j, -250 + 0j, 56.0),
        (-22 + 0j, -55 + 0j, 80.0),
        (-60 + 30j, complex(-10, rng.uniform(45, 75)), 21.0),
    ]
    spread = rng.uniform(0, 0.25)
    for index, length in enumerate((60, 76, 84, 76)):
        base = complex(-8, 19 * (index - 1.5))
        joint = base + (0.55 * length if rng.random() < 0.85 else 18) * np.exp(1j * spread * (index - 1.5))
        tip = joint + (joint - base) * 0.85 * np.exp(1j * rng.normal(0, 0.12))
        capsules += [(base, joint, 20.0), (joint, tip, 17.0)]
    points = (X_MM + 1j * Y_MM)[::2, ::2]
    heights = np.full(points.shape, -1, np.float32)  # 1 on a capsule's axis, and 0 at its boundary
    for start, end, diameter in capsules:
        axis = complex((end - start) * direction)
        offsets = (points - complex(knuckles + start * direction)) / axis
        squared_distance = (offsets.real - offsets.real.clip(0, 1)) ** 2 + offsets.imag**2
        heights = np.maximum(heights, 1 - squared_distance * float(2 * abs(end - start) / diameter) ** 2)
    heights = np.asarray(cv2.resize(heights, (WIDTH, HEIGHT)), np.float32)
    alpha = blur_image((heights > 0).astype(np.float32), 0.6)
    relief = blur_image(np.sqrt(heights.clip(0)), 0.8)
    shading = 1 - rng.uniform(0.15, 0.6) * (1 - relief) + 0.06 * create_noise(rng, 9, 18)
    shading += rng.normal(0, 0.4) * np.gradient(relief, axis=1) + rng.uniform(0.01, 0.06) * create_noise(rng, 50, 100)
    colour = canvas.compute_mean_colour(SKIN) * create_colour(rng.uniform(0.85, 1.3) * rng.normal(1, 0.03, 3))
    canvas.cast_shadow(alpha, rng)
    canvas.paint(colour * shading, alpha, OBJECT)


def add_object(canvas: Canvas, texture: FloatArray, rng: Generator) -> None:
    """Draw a rectangle or a convex polygon, such as a phone or a cup, filled with `texture` or with cloth."""
    centre = ORIGIN_PX + PX_PER_MM * rng.uniform((-80, -40), (80, 60))
    corners = cv2.boxPoints((tuple(centre), tuple(rng.uniform((12, 40), (60, 130))), rng.uniform(0, 180)))
    if rng.random() < 0.5:
        corners = cv2.convexHull((centre + rng.normal(0, 18, (12, 2))).astype(np.float32))
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    cv2.fillPoly(mask, [corners.astype(np.int32)], 255, cv2.LINE_AA)
    alpha = mask / np.float32(255)
    canvas.cast_shadow(alpha, rng)
    canvas.paint(texture if rng.random() < 0.4 else create_cloth(rng), alpha, OBJECT)


def add_face_mask(canvas: Canvas, rng: Generator) -> None:
    """Cover the nose and mouth. The label stays SKIN, because glasses are worn over a face mask."""
    edge = rng.uniform(8, 26) + rng.uniform(0, 0.3) * np.abs(X_MM)
    canvas.paint(create_cloth(rng), smoothstep(-1, 1, Y_MM - edge) * canvas.probabilities[SKIN])


def add_glasses(canvas: Canvas, yaw_degrees: float, rng: Generator) -> None:
    """Draw rims and tinted lenses without changing the labels."""
    cos = float(np.cos(np.radians(yaw_degrees)))
    radius_y = rng.uniform(14, 24)
    distance = np.maximum(*(compute_ellipse_distance(side * 33 * cos, 3, 27 * cos, radius_y) for side in (-1, 1)))
    colour = create_colour(rng.uniform(0, 0.3, 3))
    canvas.paint(colour, smoothstep(-1, 1, distance) * rng.random() ** 3)
    canvas.paint(colour, smoothstep(rng.uniform(1, 3.5), 0, np.abs(distance)))
