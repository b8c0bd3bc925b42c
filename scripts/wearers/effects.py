"""The effects of real glasses that the renderer lacks, or draws with too little variety."""

import cv2
import numpy as np
from numpy.random import Generator

from glasses.arrays import FloatArray, blur_image, smoothstep
from scripts.occluders.canvas import create_colour
from scripts.wearers.window import (
    COLUMNS,
    PX_PER_MM,
    ROWS,
    WearerWindow,
    draw_superellipse,
    sample_noise,
    shift_mask,
)

# Uncoated lenses reflect white, and anti-reflective coatings green, violet or blue.
_GLARE_COLOURS = (1, 1, 1), (1, 1, 1), (1, 0.97, 0.9), (0.9, 0.95, 1), (0.5, 1, 0.65), (0.8, 0.55, 1), (0.5, 0.7, 1)
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _fade_frame(window: WearerWindow, rng: Generator) -> None:
    """Make parts of the frame translucent, or as bright as the skin."""
    transparency = np.clip(rng.uniform(0, 0.5) + 0.25 * sample_noise(rng, 22), 0, 0.85)
    window.paint(window.original, transparency)


def _add_refraction(window: WearerWindow, rng: Generator) -> None:
    """Shift what is behind the lenses by Prentice's rule, most at the face's outline. The eyes stay in position."""
    left_eye, right_eye = window.eyes_px
    is_right = COLUMNS[:1] > (left_eye[0] + right_eye[0]) / 2
    x = COLUMNS[:1] - np.where(is_right, right_eye[0], left_eye[0])
    y = ROWS - np.where(is_right, right_eye[1], left_eye[1])
    temporal_mm = np.where(is_right, x, -x) / PX_PER_MM
    side_depths_mm = rng.uniform(10, 65, 2).astype(np.float32)[is_right.astype(int)]
    depth_mm = 14 * smoothstep(1, 1.6, np.hypot(x / 17, y / 8) / PX_PER_MM)
    side_depth_mm = side_depths_mm * smoothstep(15, rng.uniform(20, 30), temporal_mm)
    power = rng.uniform(-2, 7) / 1000  # positive for a minus lens, in 1/mm
    columns = COLUMNS + x * (depth_mm + side_depth_mm) * power
    rows = ROWS + y * depth_mm * power
    refracted = [
        cv2.remap(plane, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) for plane in window.original
    ]
    change = (np.array(refracted) - window.original) * window.lens
    window.image += change
    window.occlusion = np.maximum(window.occlusion, smoothstep(0.1, 0.25, blur_image(np.abs(change).max(0), 1)))


def _add_tint(window: WearerWindow, rng: Generator) -> None:
    """Coatings and faded photochromic lenses absorb up to a fifth of the light, and dust adds a veil."""
    density = create_colour(rng.uniform(-0.04, 0.17) * (1 + rng.normal(0, 0.25, 3)) + rng.normal(0, 0.01, 3))
    window.image *= 1 - density * (window.lens * (1 + 0.25 * sample_noise(rng, 70)))
    window.image += (1 - window.image) * (window.lens * (rng.uniform(0, 0.09) * (rng.random() < 0.4)))


def _add_shadow(window: WearerWindow, rng: Generator) -> None:
    """Add the frame's shadow from one more light: sharp for a flash or the sun, and soft otherwise."""
    distance_px = rng.uniform(1, 16) * rng.choice([1, 1, 1, 1, -0.3])
    outline = np.maximum(window.frame, cv2.morphologyEx(window.lens, cv2.MORPH_GRADIENT, _CROSS) * rng.random())
    shadow = blur_image(shift_mask(outline, rng.normal(0, 3), distance_px), rng.uniform(0.5, 3))
    shadow *= smoothstep(-1.2, 0.6, sample_noise(rng, 35)) * window.face_mask * (1 - window.frame)
    redness = rng.random()
    absorption = create_colour((1 - 0.35 * redness, 1, 1 + 0.1 * redness)) * rng.uniform(0.08, 0.55)
    window.image *= 1 - absorption * shadow


def _add_caustic(window: WearerWindow, rng: Generator) -> None:
    """A lens concentrates or spreads the light on the cheek, and its edge casts a bright or dark band."""
    footprint = blur_image(shift_mask(window.lens, rng.normal(0, 3), rng.uniform(1, 14)), rng.uniform(0.6, 2))
    band = cv2.morphologyEx(footprint, cv2.MORPH_GRADIENT, _CROSS, iterations=int(rng.integers(1, 4)))
    gain = footprint * rng.normal(0, 0.04) + band * rng.uniform(-0.25, 0.35) * smoothstep(
        -0.6, 0.8, sample_noise(rng, 30)
    )
    window.image *= 1 + create_colour(rng.normal(1, 0.12, 3)) * (gain * window.face_mask * (1 - window.frame))


def _add_lens_edge(window: WearerWindow, rng: Generator) -> None:
    """Add the ground edge of a thick lens and its internal reflections, which run inside the rim."""
    depth_px = cv2.distanceTransform((window.lens > 0.5).view(np.uint8), cv2.DIST_L2, 5)
    for _ in range(rng.integers(1, 3)):
        ring = smoothstep(rng.uniform(0.8, 2), 0, np.abs(depth_px - rng.uniform(0.5, 4.5))) * window.lens
        alpha = ring * smoothstep(-0.5, 1.2, sample_noise(rng, rng.uniform(12, 40))) * rng.uniform(0.15, 0.75)
        window.paint(create_colour(rng.choice([0.15, 0.9, 1]) * rng.normal(1, 0.04, 3)), alpha)


def _paint_translucent_part(window: WearerWindow, mask: FloatArray, rng: Generator) -> None:
    """Paint silicone, clear plastic or polished metal, whose reflections vary from one pixel to the next."""
    sparkle = sample_noise(rng, rng.uniform(1.5, 5)) * rng.uniform(0.05, 0.35)
    edge = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _CROSS) * rng.normal(0, 0.2)
    warmth = rng.uniform(-0.05, 0.4)
    colour = create_colour((1, 1 - 0.4 * warmth, 1 - warmth)) * np.clip(rng.uniform(0.15, 0.9) + sparkle + edge, 0, 1)
    window.paint(colour, mask * rng.uniform(0.3, 1))
    window.occlusion = np.maximum(window.occlusion, mask)


def _find_lens_ends(window: WearerWindow, row: float) -> FloatArray:
    """Return the columns at which `row` enters and leaves the lenses, from left to right."""
    return np.flatnonzero(np.diff(window.lens[int(np.clip(row, 0, len(window.lens) - 1))] > 0.3)) + 1.0


def _add_pads(window: WearerWindow, rng: Generator) -> None:
    middle_x, eye_y = window.eyes_px.mean(0)
    row = eye_y + rng.uniform(0, 9) * PX_PER_MM
    ends = _find_lens_ends(window, row)
    if (ends < middle_x).any() and (ends > middle_x).any():
        radii_px = np.array([rng.uniform(0.8, 2.4), rng.uniform(3.5, 7)]) * PX_PER_MM
        inset_px, angle = rng.normal(0.5, 2.5), rng.uniform(0.1, 0.5)
        pads = [
            draw_superellipse(np.array([column - side * inset_px, row]), radii_px, -side * angle, 1)
            for side, column in ((-1, ends[ends < middle_x].max()), (1, ends[ends > middle_x].min()))
        ]
        _paint_translucent_part(window, np.maximum(*pads) * (1 - window.frame), rng)


def _add_hardware(window: WearerWindow, rng: Generator) -> None:
    """Add ornaments and the mounts of rimless lenses, at the endpieces and at the bridge."""
    middle_x, eye_y = window.eyes_px.mean(0)
    row = eye_y - rng.uniform(0, 9) * PX_PER_MM
    ends = _find_lens_ends(window, row)
    if len(ends) < 4:
        return
    radii_px = np.array([rng.uniform(2, 6.5), rng.uniform(0.7, 2.8)]) * PX_PER_MM
    outset_px = rng.uniform(-0.3, 1) * radii_px[0]
    centres = [(ends[0] - outset_px, row), (ends[-1] + outset_px, row)]
    if rng.random() < 0.4:
        centres += [(ends[np.abs(ends - middle_x).argsort()[index]], row) for index in (0, 1)]
    parts = [draw_superellipse(np.array(centre), radii_px, rng.normal(0, 0.1), 0.5) for centre in centres]
    mask = np.array(parts, np.float32).max(0)
    _paint_translucent_part(window, mask, rng)
    window.frame = np.maximum(window.frame, mask)
    window.lens = np.minimum(window.lens, 1 - window.frame)


def _add_frame_pattern(window: WearerWindow, rng: Generator) -> None:
    """Add mottling, or a layer of another colour along the frame's edges."""
    mottling = smoothstep(0, 1.2, sample_noise(rng, rng.uniform(3, 25)))
    layer = 1 - shift_mask(window.frame, rng.normal(0, 1.5), rng.normal(0, 1.5))
    colour = create_colour(np.sort(rng.random(3))[:: rng.choice([-1, -1, 1])])
    window.paint(colour, window.frame * (mottling if rng.random() < 0.5 else layer) * rng.uniform(0.3, 0.9))


def _add_frame_highlights(window: WearerWindow, rng: Generator) -> None:
    highlights = smoothstep(0.5, 2.0, sample_noise(rng, rng.uniform(2, 14)))
    window.paint(create_colour([rng.uniform(0.4, 1.2)] * 3), window.frame * highlights)


def _add_light(window: WearerWindow, intensity: FloatArray, rng: Generator) -> None:
    """Screen a reflection of `intensity` onto the lenses."""
    colour = create_colour(_GLARE_COLOURS[rng.integers(len(_GLARE_COLOURS))])
    intensity = intensity * window.lens
    window.image += (1 - window.image) * colour * intensity
    window.occlusion = np.maximum(window.occlusion, smoothstep(0.35, 0.7, intensity))


def _add_veiling_glare(window: WearerWindow, rng: Generator) -> None:
    glare = smoothstep(rng.uniform(-0.5, 1.5), 2.0, sample_noise(rng, rng.uniform(10, 50)))
    _add_light(window, glare * rng.uniform(0.05, 0.45), rng)


def _add_reflections(window: WearerWindow, rng: Generator) -> None:
    """Add the images of lamps, screens and windows. Most appear in both lenses, and are faint over a pupil."""
    for _ in range(rng.integers(1, 3)):
        offset_px = rng.triangular((-30, -19), 0, (30, 17)) * PX_PER_MM
        radii_px = np.exp(rng.uniform(np.log(1), np.log((14, 7)))) * PX_PER_MM
        angle, exponent = rng.normal(0, 0.35), rng.uniform(0.15, 1)
        reflection = np.zeros_like(window.lens)
        for eye_px in window.eyes_px:
            if rng.random() < 0.75:
                centre_px = eye_px + offset_px + rng.normal(0, (6, 1.5))
                reflection = np.maximum(reflection, draw_superellipse(centre_px, radii_px, angle, exponent))
        if rng.random() < 0.5:
            reflection *= smoothstep(-0.9, 0.6, sample_noise(rng, rng.uniform(1.5, 8)))
        covers_pupil = np.all(np.abs(offset_px) < radii_px + 5 * PX_PER_MM)
        strength = rng.uniform(0.1, 0.45 if covers_pupil or radii_px.prod() > 120 else 1)
        _add_light(window, blur_image(reflection, rng.uniform(0.4, 1.8)) * strength, rng)


def _add_scene_reflection(window: WearerWindow, rng: Generator) -> None:
    """Make dark lenses opaque."""
    reflection = smoothstep(-0.3, 0.3, sample_noise(rng, rng.uniform(6, 30))) * rng.uniform(0, 0.45)
    lens_colour = (window.image * window.lens).sum((1, 2)) / (window.lens.sum() + 1)
    window.paint(create_colour(rng.random() * lens_colour) + reflection, window.lens)


# Each effect with its probability, in the order of application.
CLEAR_LENS_EFFECTS = (
    (_fade_frame, 0.3),
    (_add_refraction, 0.5),
    (_add_tint, 0.55),
    (_add_shadow, 0.6),
    (_add_shadow, 0.3),
    (_add_caustic, 0.5),
    (_add_lens_edge, 0.45),
    (_add_pads, 0.5),
    (_add_hardware, 0.45),
    (_add_frame_pattern, 0.25),
    (_add_frame_highlights, 0.4),
    (_add_veiling_glare, 0.3),
    (_add_reflections, 0.45),
    (_add_reflections, 0.3),
)
DARK_LENS_EFFECTS = (
    (_add_scene_reflection, 0.45),
    (_add_shadow, 0.4),
    (_add_frame_highlights, 0.5),
    (_add_veiling_glare, 0.35),
    (_add_reflections, 0.25),
)
