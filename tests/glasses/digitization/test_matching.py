"""`TryOn.match` on product shots and portraits."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.quality.matching import compute_lens_iou, measure_lens_ious
from eyebase.errors import InputError
from glasses import Design
from glasses.design.design import parse_colour
from glasses.imaging.photo import Photo

RED_DESIGN = Design({"cat_eye": 0.8, "roundness": -0.5, "thickness": 0.5}, colour="#b3202a")


def assert_matches_red_design(models, design, min_iou=0.93):
    assert compute_lens_iou(models.compute_shape(design).lens, models.compute_shape(RED_DESIGN).lens) > min_iou
    assert design.controls["cat_eye"] > 0.4 and design.controls["roundness"] < -0.2
    assert np.abs(np.subtract(parse_colour(design.colour), parse_colour(RED_DESIGN.colour))).max() < 45


def test_mean_lens_iou_on_random_product_shots(models):
    assert measure_lens_ious(models, seed=7).mean() >= 0.93


def test_small_rotated_captioned_jpeg_is_matched(models):
    pixels = np.pad(models.product_shot(RED_DESIGN, 420, 0, 4), ((20, 190), (130, 30), (0, 0)), "edge")
    cv2.putText(pixels, "MODEL 2140  $129", (20, 420), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (20, 20, 20), 2)
    rotated = Image.fromarray(pixels).rotate(1.5, Image.Resampling.BICUBIC, fillcolor=(244, 242, 238))
    buffer = io.BytesIO()
    rotated.save(buffer, "JPEG", quality=70)
    assert_matches_red_design(models, models.match(Photo(buffer.getvalue())))


def test_tightly_cropped_product_shot_is_matched(models):
    image = models.product_shot(RED_DESIGN, 900, 0, 4)
    left, top, width, height = cv2.boundingRect((image[..., 1] < 120).view(np.uint8))
    assert_matches_red_design(models, models.match(image[top : top + height, left : left + width]))


def test_frame_on_a_face_is_matched(models, fitting):
    assert_matches_red_design(models, models.match(fitting.render(RED_DESIGN).image), min_iou=0.88)


@pytest.mark.parametrize(
    "expected",
    [
        Design({"thickness": 0.3}, material="tortoise"),
        Design({"thickness": -0.9}, material="gold", rim="double_bridge", lens="tinted"),
        Design({"thickness": -0.9}, material="silver", rim="rimless"),
        Design(rim="half", lens="gradient"),
    ],
)
def test_material_rim_and_lens_are_recovered(models, expected):
    actual = models.match(models.product_shot(expected, yaw=0, pitch=4))
    assert (actual.material, actual.rim, actual.lens) == (expected.material, expected.rim, expected.lens)


def test_image_without_a_frontal_frame_raises_input_error(models, portrait):
    with pytest.raises(InputError, match="wears no glasses"):
        models.match(portrait)
    rectangle = cv2.rectangle(np.full((300, 600, 3), 255, np.uint8), (100, 100), (500, 220), (0, 0, 0), -1)
    for image in (rectangle, np.zeros((1, 1, 3), np.uint8), np.full((40, 3000, 3), 200, np.uint8)):
        with pytest.raises(InputError, match="No glasses were found"):
            models.match(image)
    with pytest.raises(InputError, match="front view"):
        models.match(models.product_shot(RED_DESIGN, yaw=35))
