"""Augmentations of the person: skin tone, ears, and the hair's colour and shape."""

import cv2
import numpy as np
from numpy.random import Generator

from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.face.occlusion.channels import EAR, HAIR, SKIN
from scripts.occluders.canvas import (
    HEIGHT,
    WIDTH,
    X_MM,
    Y_MM,
    Canvas,
    compute_ellipse_distance,
    convert_to_planes,
    create_colour,
    create_noise,
)  # fmt: skip
from scripts.occluders.posing import SourceFace, create_random_coordinates

# Black, two browns, dark blond, blond, platinum, red, grey and white.
_HAIR_COLOURS = np.array([
    [28, 25, 25], [60, 45, 37], [105, 78, 58], [140, 115, 88], [190, 158, 115], [215, 198, 168], [150, 80, 45],
    [135, 132, 128], [205, 203, 200],
]) / 255  # fmt: skip
_SKIN_COLOURS = np.array([[228, 192, 178], [215, 172, 150], [190, 145, 118], [140, 100, 78], [82, 60, 52]]) / 255


def recolour_skin(canvas: Canvas, rng: Generator) -> None:
    """Give the skin a random tone and, because studio light is flat, a random contrast."""
    colour = create_colour(rng.choice(_SKIN_COLOURS, p=[0.35, 0.25, 0.15, 0.1, 0.15]) * rng.normal(1, 0.025, 3))
    ratios = (canvas.image.clip(0) + 0.02) / (canvas.compute_mean_colour(SKIN) + 0.02)
    colours = colour * np.exp(rng.uniform(0.5, 1) * np.log(np.minimum(ratios, np.sqrt(ratios))))
    canvas.paint(colours, canvas.probabilities[SKIN] + canvas.probabilities[EAR])


def smooth_skin(canvas: Canvas, rng: Generator) -> None:
    """Remove the skin's low-contrast detail, so that a smooth cheek is not mistaken for a procedural hand."""
    luma = canvas.image.mean(0) + 0.03
    detail = luma / blur_image(luma, rng.uniform(2, 5)) - 1
    threshold = rng.uniform(0.1, 0.3)
    canvas.image /= 1 + detail * smoothstep(2 * threshold, threshold, np.abs(detail)) * canvas.probabilities[SKIN]


def choose_hair_colour(canvas: Canvas, rng: Generator) -> FloatArray:
    """Return a natural colour, the skin's colour or a dye."""
    choice = rng.random()
    if choice < 0.1:
        return canvas.compute_mean_colour(SKIN) * rng.uniform(0.75, 1.05)
    if choice < 0.17:
        return create_colour(rng.uniform(0.1, 0.85, 3))
    return create_colour(rng.choice(_HAIR_COLOURS) * rng.uniform(0.8, 1.15) * rng.normal(1, 0.03, 3))


def recolour_hair(canvas: Canvas, colour: FloatArray, rng: Generator) -> None:
    """Give the hair the mean `colour`, and keep its shading."""
    alpha = canvas.probabilities[HAIR]
    interior = smoothstep(0.8, 1, blur_image(alpha, 0.7)) + np.float32(1e-4)
    luma = canvas.image.mean(0) + 0.04
    # Pixels at the boundary contain skin or background, which the gain would turn into a halo.
    luma += (cv2.blur(luma * interior, (7, 7)) / cv2.blur(interior, (7, 7)) - luma) * (1 - interior)
    shading = np.clip(luma * interior.sum() / (luma * interior).sum(), 0.05, 3)
    shading **= rng.uniform(0.7, 1.2) * (1 - 0.8 * min(float(colour.mean()), 1))
    shading *= 1 + rng.uniform(0, 0.12) * _create_strand_texture(rng)
    canvas.paint(colour * shading, alpha)


def _create_strand_texture(rng: Generator, across_mm: FloatArray | None = None) -> FloatArray:
    """Return noise that is nearly constant along the level curves of `across_mm`, by default random ones."""
    if across_mm is None:
        across_mm = X_MM + rng.normal(0, 0.6) * Y_MM + rng.uniform(2, 14) * create_noise(rng, 4, 6)
    noise = 0.7 * create_noise(rng, 8, 220) + 0.7 * create_noise(rng, 6, 50)
    columns = (0.8 * across_mm + WIDTH / 2).astype(np.float32)
    rows = 0.7 * Y_MM + HEIGHT / 2
    return np.asarray(cv2.remap(noise, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), np.float32)


def _shade_strands(colour: FloatArray, texture: FloatArray, rng: Generator) -> FloatArray:
    contrast = rng.uniform(0.12, 0.35) * (1 - 0.7 * min(float(colour.mean()), 1))
    return colour * np.exp(contrast * (texture + create_noise(rng, 5, 9)))


def add_back_of_head(canvas: Canvas, yaw_degrees: float, has_hair: bool, rng: Generator) -> None:
    """Add the skull and neck that a turn by `yaw_degrees` reveals behind the right ear."""
    centre_x = 95 * float(np.sin(np.radians(yaw_degrees)))
    skin = canvas.compute_mean_colour(SKIN) * rng.uniform(0.65, 1) * (1 + 0.07 * create_noise(rng, 5, 9))
    if has_hair:
        texture = _create_strand_texture(rng)
        distance = compute_ellipse_distance(centre_x + 15, rng.uniform(-35, 0), *rng.uniform((55, 65), (85, 120)))
        alpha = smoothstep(-1.5, 1.5, distance + rng.uniform(0, 3) * texture)
        canvas.paint_behind(_shade_strands(canvas.compute_mean_colour(HAIR), texture, rng), alpha, HAIR)
    else:
        canvas.paint_behind(skin, smoothstep(-1, 1, compute_ellipse_distance(centre_x + 15, -20, 70, 80)), SKIN)
    canvas.paint_behind(skin, smoothstep(-1, 1, compute_ellipse_distance(centre_x + 8, 80, 55, 110)), SKIN)


def replace_ear(canvas: Canvas, donor: SourceFace, rng: Generator) -> None:
    """Cover the right ear with that of `donor`, which is seen from the side and so has more detail."""
    left, top, width, height = cv2.boundingRect(((canvas.probabilities[EAR] > 0.5) & (X_MM > 20)).astype(np.uint8))
    if height < 25 or donor.ear_window is None:
        return
    source = np.dstack([donor.image[donor.ear_window], donor.probabilities[donor.ear_window][..., EAR - SKIN]])
    scales = np.array([max(width + 3, 0.5 * height), height + 4]) / source.shape[1::-1]
    shear = rng.normal(0, 0.1) * scales[1]
    matrix = np.array([[scales[0], shear, left - 2 - shear * len(source) / 2], [0, scales[1], top - 2]])
    planes = convert_to_planes(cv2.warpAffine(source, matrix, (WIDTH, HEIGHT)))
    colours = planes[:3] + 0.02
    alpha = planes[3]
    mean_colour = (colours * alpha).sum((1, 2), keepdims=True) / alpha.sum()
    colour = canvas.compute_mean_colour(SKIN) * rng.uniform(0.75, 1.1) * create_colour([1, *[rng.uniform(0.88, 1)] * 2])
    canvas.paint(colour * (colours / mean_colour) ** rng.uniform(0.5, 1), alpha, EAR)


def paste_hair(canvas: Canvas, donor: SourceFace, colour: FloatArray, yaw_degrees: float, rng: Generator) -> None:
    """Paste the hair of `donor`, shifted down to form a fringe or inward to cover the side of the face."""
    x, y = create_random_coordinates(rng, 1.5)
    if rng.random() < 0.4:
        y = y - rng.uniform(20, 65)
        x = x - 0.6 * yaw_degrees
    else:
        x = np.where(x > 0, x * rng.uniform(0.8, 1.3) / (1 + yaw_degrees / 120), x * rng.uniform(0.9, 1.4))
        y = y - rng.uniform(0, 25)
    layer = donor.sample(x, y)
    recolour_hair(layer, colour, rng)
    canvas.cast_shadow(layer.probabilities[HAIR], rng)
    canvas.paint(layer.image, layer.probabilities[HAIR], HAIR)


def add_fringe(canvas: Canvas, colour: FloatArray, yaw_degrees: float, rng: Generator) -> None:
    """Draw strands that hang over the forehead, and sometimes down the sides of the face."""
    across = X_MM * (1 - rng.uniform(0, 0.003) * Y_MM) + rng.normal(0, 0.3) * Y_MM
    across += rng.uniform(1, 5) * create_noise(rng, 4, 5)
    texture = _create_strand_texture(rng, across)
    tips = rng.uniform(-38, 2) + rng.normal(0, 0.25) * across + rng.uniform(1, 10) * texture
    for side in (-1, 1):
        if rng.random() < 0.45:
            start = rng.uniform(35, 68) + side * rng.uniform(0, 0.7) * yaw_degrees
            tips += rng.uniform(30, 160) * smoothstep(start - 12, start + 12, side * across + 2 * texture)
    outline = compute_ellipse_distance(0.9 * yaw_degrees, 5, rng.uniform(75, 100), 130) + 2 * texture
    softness = rng.uniform(2, 9)
    alpha = smoothstep(-softness, softness, tips - Y_MM) * smoothstep(-2, 2, outline)
    canvas.cast_shadow(alpha, rng)
    canvas.paint(_shade_strands(colour, texture, rng), alpha, HAIR)
