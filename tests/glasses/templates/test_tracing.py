"""Template reading: product shots and sketches trace to the same shape as a clean drawing."""

from functools import partial

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from skimage import data

from eyebase.errors import InputError
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, generate_variants, read_template
from glasses.templates.tracing import trace_template
from tests.support.frame_images import draw_frame_mask, make_heart_outline

PANTO = read_template(BUILTIN_TEMPLATE_DIRECTORY / "panto.png")
PADDING_PX = 150
FRAME_MASK = np.pad(PANTO.mask, PADDING_PX) > 0
LENS_MASK = np.pad(np.logical_or(*PANTO.find_lens_masks()), PADDING_PX)
HEIGHT, WIDTH = FRAME_MASK.shape
BOTTOM_Y = HEIGHT - PADDING_PX - 12
HINGE_Y = int(np.flatnonzero(FRAME_MASK[:, PADDING_PX + 15]).mean())
TEMPLE_POLYLINES = {  # in pixels from the left hinge
    "open": [(20, 0), (100, 10), (130, 60), (160, 230)],
    "raised": [(20, 0), (70, -170), (120, -150)],
    "folded": [(20, 0), (560, 70), (700, 150)],
    "wide": [(20, 0), (-90, -10)],
}


def create_product_shot(colour=30, background=250, temples=None, shadow=0.0, falloff=0.0, lens_colour=None):
    illumination = np.ones((HEIGHT, WIDTH), np.float32)
    cv2.ellipse(illumination, (WIDTH // 2, BOTTOM_Y), (400, 14), 0, 0, 360, 1 - shadow, -1)
    image = np.dstack([cv2.GaussianBlur(illumination, (0, 0), 8) * background] * 3)
    if temples:
        left = np.add(TEMPLE_POLYLINES[temples], (PADDING_PX, HINGE_Y))
        cv2.polylines(image, [left, left * (-1, 1) + (WIDTH, 0)], False, (colour,) * 3, 20)
    if lens_colour:
        image[LENS_MASK] = lens_colour
    image[FRAME_MASK] = colour
    image *= 1 - falloff * np.linspace(0, 1, WIDTH)[:, None] ** 2
    return Image.fromarray((image + np.random.default_rng(0).normal(0, 3, image.shape)).clip(0, 255).astype("u1"))


def create_transparent_image(colour, lens_alpha=0):
    alpha = np.where(FRAME_MASK, 255, LENS_MASK * lens_alpha)
    return Image.fromarray(np.dstack([np.full((HEIGHT, WIDTH, 3), colour), alpha]).astype(np.uint8))


def create_sketch(gap_deg=0):
    """Return a thin grey drawing under uneven illumination, with a smaller left lens and a gap in each outline."""
    image = np.full((600, 1100), 255, np.uint8)
    for x, axes in ((345, (165, 120)), (760, (170, 135))):
        cv2.ellipse(image, (x, 300), axes, 0, 60 + gap_deg, 420, 130, 4)
    cv2.polylines(image, [np.array([(495, 260), (550, 235), (600, 260)])], False, 130, 4)
    return Image.fromarray((image * np.linspace(0.95, 0.6, 1100)).astype(np.uint8))


def draw_circles(*circles, lines=()):
    image = np.full((600, 900), 255, np.uint8)
    for x, y, radius in circles:
        cv2.circle(image, (x, y), radius, 0, 16)
    return cv2.polylines(image, [np.array(line) for line in lines], False, 0, 16)


def read_as_template(image, directory):
    path = directory / "upload"
    image.save(path, "PNG" if image.mode in ("RGBA", "1") else "JPEG", quality=60)
    return read_template(path, "mine.jpg")


def normalize_lens(shape):
    """Return the lens centred and scaled to unit width, because temples make the front's width uncertain."""
    return shapely.Polygon((shape.lens - shape.lens.mean(0)) / np.ptp(shape.lens[:, 0]))


IMAGE_FACTORIES = {
    "dark on light": create_product_shot,
    "light on dark": lambda: create_product_shot(235, 20),
    "thumbnail": lambda: create_product_shot().resize((WIDTH // 5, HEIGHT // 5)),
    "high resolution": lambda: create_product_shot().resize((WIDTH * 4, HEIGHT * 4)),
    "rotated": lambda: create_product_shot().rotate(7, Image.BICUBIC, fillcolor=(250,) * 3),
    "tight crop": lambda: Image.fromarray(PANTO.mask[12:-12, 12:-12] == 0),
    "transparent, white": lambda: create_transparent_image(255),
    "transparent, with lenses": lambda: create_transparent_image(0, 60),
    "tinted lenses": lambda: create_product_shot(lens_colour=(70, 90, 60)),
    "hard shadow": lambda: create_product_shot(shadow=0.85),
    "gold in uneven light": lambda: create_product_shot((190, 150, 70), shadow=0.4, falloff=0.35),
    **{f"{name} temples": partial(create_product_shot, temples=name, shadow=0.3) for name in TEMPLE_POLYLINES},
}


@pytest.mark.parametrize("name", IMAGE_FACTORIES)
def test_traced_shape_matches_clean_template(name, tmp_path):
    actual = trace_template(read_as_template(IMAGE_FACTORIES[name](), tmp_path))
    expected = trace_template(PANTO)
    actual_lens, expected_lens = map(normalize_lens, (actual, expected))
    assert actual_lens.intersection(expected_lens).area / actual_lens.union(expected_lens).area > 0.96
    assert actual.measure_properties()["size"] == pytest.approx(expected.measure_properties()["size"], rel=0.06)
    assert actual.rim.mean() == pytest.approx(expected.rim.mean(), abs=0.6)
    assert actual.bridge_y == pytest.approx(expected.bridge_y, abs=3)


@pytest.mark.parametrize("gap_deg", [0, 6])
def test_sketch_keeps_thin_rim_in_every_variant(gap_deg, tmp_path):
    for variant in generate_variants(read_as_template(create_sketch(gap_deg), tmp_path)):
        properties = trace_template(variant).measure_properties()
        assert 0.7 < properties["roundness"] < 0.82 and properties["thickness"] < 2


def test_solid_silhouette_gets_default_rim(tmp_path):
    shape = trace_template(read_as_template(create_product_shot(lens_colour=30), tmp_path))
    assert normalize_lens(shape).symmetric_difference(normalize_lens(trace_template(PANTO))).area < 0.05


def test_heart_shape_keeps_its_concavity(tmp_path):
    image = Image.fromarray(draw_frame_mask(make_heart_outline(1.3)))
    lens = normalize_lens(trace_template(read_as_template(image, tmp_path)))
    assert lens.area < 0.95 * lens.convex_hull.area


@pytest.mark.parametrize(
    "pixels",
    [
        data.astronaut(),
        data.text(),
        draw_circles((450, 300, 200)),
        draw_circles((250, 300, 150), (650, 300, 150)),
        draw_circles((250, 300, 150), (650, 300, 150), lines=[[(250, 450), (650, 450)]]),
        draw_circles((150, 400, 60), (750, 400, 60), lines=[[(150, 340), (300, 150), (600, 150), (750, 340)]]),
    ],
    ids=["portrait", "text", "one circle", "no bridge", "bar below the circles", "small circles"],
)
def test_image_without_glasses_is_rejected_with_its_name(pixels, tmp_path):
    with pytest.raises(InputError, match=r"^mine\.jpg .*; use a"):
        read_as_template(Image.fromarray(pixels), tmp_path)
