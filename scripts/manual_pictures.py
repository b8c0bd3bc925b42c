"""Renders the README's figures: `python -m scripts.manual_pictures`."""

from pathlib import Path

import cv2
import numpy as np
from skimage import data

import eyeseg
import glasses
from eyebase.images.image_files import Pixels, write_image
from eyeseg.visualization import draw_mask_outlines, scale_brightness, tile_images
from glasses.subspace.styles import load_preset_styles

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "pictures"
_STYLE_NAMES = "Panto", "Cat-eye", "Aviator"
_SIDE_PX = 400
_EYE_COUNT = 6


def render_tryon_figure() -> Pixels:
    """Return one column for each style: the try-on above the product shot."""
    models = glasses.TryOn()
    photo = cv2.resize(data.astronaut()[20:220, 125:325], (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_LANCZOS4)
    fitting = models.prepare(np.asarray(photo))
    styles = load_preset_styles(models.subspace)
    designs = [styles[name] for name in _STYLE_NAMES]
    return np.hstack(
        [np.vstack([fitting.render(design).image, models.product_shot(design, _SIDE_PX)]) for design in designs]
    )


def render_eyes_figure() -> Pixels:
    """Return one column for each eye: the render, its translation, and the translation with its mask's outlines."""
    translator = eyeseg.Translator.load()
    columns = []
    for index in range(_EYE_COUNT):
        eye = eyeseg.Eye(8 * index - 20, 0, 3 + index % 3, view_mm=24, seed=index)
        image, mask = eyeseg.render_eye(eye, (200, 200))
        output_image, output_mask = translator.translate(image, mask)
        columns.append([image, output_image, draw_mask_outlines(scale_brightness(output_image), output_mask)])
    return tile_images([list(row) for row in zip(*columns, strict=True)])


if __name__ == "__main__":
    write_image(OUTPUT_DIRECTORY / "tryon.jpg", render_tryon_figure())
    write_image(OUTPUT_DIRECTORY / "eyes.jpg", render_eyes_figure())
