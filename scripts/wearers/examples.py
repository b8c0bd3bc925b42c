"""Render random glasses on a random face, and crop the parser's window."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from eyebase.images.image_files import Pixels
from glasses import Design, Fitting, TryOn
from glasses.arrays import FloatArray
from glasses.face.alignment import GLASSES_WINDOW, compute_alignment, map_to_window
from glasses.face.parser.preprocessing import PARSER_SCALE
from glasses.imaging.photo import Photo, create_similarity, transform_points
from glasses.result import Result
from scripts.occluders.canvas import convert_to_planes
from scripts.wearers.distractors import add_background_clutter, add_facial_distractors
from scripts.wearers.effects import CLEAR_LENS_EFFECTS, DARK_LENS_EFFECTS
from scripts.wearers.faces import SourcePortrait, sample_portrait
from scripts.wearers.frames import sample_design, sample_shape
from scripts.wearers.window import SIZE, WearerWindow

CC0_PATTERN = "faker_*"  # the other training faces' consent does not cover a shop
_LABEL_COLOURS = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0]], np.uint8)  # red is the frame, and green the lenses
_MAX_DARK_TRANSMITTANCE = 0.8
_BARE_PROBABILITY = 0.17


def generate_wearers(
    portraits: list[SourcePortrait], rng: Generator, is_for_removal: bool
) -> Iterator[tuple[WearerWindow, bool]]:
    """Yield windows of one face, which is expensive to prepare, and whether each has dark lenses.

    If `is_for_removal`, each has glasses with clear lenses.
    """
    portrait = sample_portrait(portraits, rng)
    fitting = Fitting(TryOn(), Photo(portrait.pixels), portrait.face, 1)
    renderer = fitting.models.engine.create_renderer(fitting.photo, fitting.face)

    def render_design(design: Design) -> tuple[Pixels, Pixels]:
        result = Result(fitting.photo, renderer.draw(sample_shape(fitting, design, rng).to_vector(), design))
        return result.image, _LABEL_COLOURS.take(result.labels, 0)

    while True:
        design = sample_design(rng, is_for_removal) if is_for_removal or rng.random() > _BARE_PROBABILITY else None
        pixels, mask = render_design(design) if design else (portrait.pixels, np.zeros_like(portrait.pixels))
        matrix = _sample_window_matrix(portrait.face.landmarks_px, rng)
        image, original, (frame, lens, _) = (
            convert_to_planes(Photo(source).warp(matrix, SIZE)) for source in (pixels, portrait.pixels, mask)
        )
        window = WearerWindow(image, original, frame, lens, transform_points(matrix, portrait.face.landmarks_px), frame)
        is_dim = (image * lens).sum() < _MAX_DARK_TRANSMITTANCE * (original * lens).sum()
        is_dark = design is not None and design.lens != "clear" and (design.lens == "mirror" or bool(is_dim))
        if not is_for_removal:  # painted lines resemble the shadows that the remover must clear
            add_facial_distractors(window, rng)
        if rng.random() < 0.35:
            add_background_clutter(window, rng)
        if design:
            for effect, probability in DARK_LENS_EFFECTS if is_dark else CLEAR_LENS_EFFECTS:
                if rng.random() < probability:
                    effect(window, rng)
        yield window, is_dark


def _sample_window_matrix(landmarks_px: FloatArray, rng: Generator) -> FloatArray:
    """Return the 2 x 3 matrix from the photo to the parser's window, randomly shifted, scaled and rotated."""
    window_matrix = map_to_window(compute_alignment(landmarks_px), GLASSES_WINDOW, PARSER_SCALE)
    centre = np.array(SIZE) / 2 + rng.normal(0, (5, 3.5))
    jitter = create_similarity(centre, np.exp(rng.normal(0, 0.06)), SIZE, rng.normal(0, 2.5))
    return jitter @ np.r_[window_matrix, [[0, 0, 1]]]
