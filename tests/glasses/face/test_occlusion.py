"""The occluder segmenter, and the rules that turn its classes into masks."""

import cv2
import numpy as np
import pytest

from glasses.face.camera import PinholeCamera, create_rotation
from glasses.face.occlusion.channels import (
    CLASS_COUNT,
    EAR,
    HAIR,
    OBJECT,
    SKIN,
)  # fmt: skip
from glasses.face.occlusion.layering import HeadLayers
from glasses.face.occlusion.segmentation import segment_occluders
from glasses.face.occlusion.upsampling import upsample_masks
from glasses.imaging.photo import Photo

FRONT, TEMPLES = range(2)
EYE_ROW = 31


def create_layers(yaw_degrees, *regions):
    """Return 128 x 64 layers in which each (class index, slices) of `regions` covers the earlier ones."""
    labels = np.full((64, 128), SKIN)
    for class_index, slices in regions:
        labels[slices] = class_index
    camera = PinholeCamera(create_rotation(np.radians(yaw_degrees), 0), np.array([64.0, EYE_ROW]), 0.406, 0)
    return HeadLayers(np.eye(CLASS_COUNT, dtype=np.float32)[labels].transpose(2, 0, 1).copy(), camera, np.eye(2, 3))


def project_to_pixel(fitting, x_mm, y_mm):
    return fitting.face.camera.project(np.array([x_mm, y_mm, 10.0]))[:2].astype(int)


def compute_masks(pixels, face):
    return segment_occluders(Photo(pixels), face).compute_masks(np.zeros(2), pixels.shape[1::-1])


def test_hair_beside_the_face_hides_only_the_temples():
    front, temples = create_layers(0, (HAIR, np.s_[:, 90:110])).compute_masks()
    assert not front.any() and temples[EYE_ROW, 91:109].min() > 0.9


def test_fringe_hides_the_front_and_a_brow_does_not():
    front, _ = create_layers(0, (HAIR, np.s_[:27, 45:62]), (HAIR, np.s_[22:25, 70:82])).compute_masks()
    assert front[25, 50:60].min() > 0.9 and not front[:, 67:].any()


def test_patch_that_does_not_reach_the_forehead_does_not_hide_the_front():
    front, _ = create_layers(0, (HAIR, np.s_[:, :38]), (HAIR, np.s_[27:35, :55])).compute_masks()
    assert not front.any()


def test_object_hides_the_outer_rim_only_if_it_reaches_the_eyes():
    hand = create_layers(0, (OBJECT, np.s_[25:40, 75:110])).compute_masks()[FRONT]
    scarf = create_layers(0, (OBJECT, np.s_[:, 90:110])).compute_masks()[FRONT]
    assert hand[EYE_ROW, 75:110].min() > 0.9 and not scarf.any()


def test_temple_does_not_reappear_behind_hair():
    temples = create_layers(-40, (HAIR, np.s_[:, 92:100])).compute_masks()[TEMPLES]
    assert temples[EYE_ROW, :89].max() < 0.1 and temples[EYE_ROW, 93:].min() > 0.9


def test_hair_does_not_hide_the_far_temple():
    assert not np.any(create_layers(-40, (HAIR, np.s_[:, :47])).compute_masks())


@pytest.mark.parametrize(("hair_bottom", "expected_opacity"), [(37, 0), (64, 1)])
def test_temple_lies_on_short_hair_and_under_a_hanging_lock(hair_bottom, expected_opacity):
    layers = create_layers(-40, (HAIR, np.s_[:hair_bottom, 95:102]), (EAR, np.s_[27:52, 107:117]))
    temples = layers.compute_masks()[TEMPLES]
    assert temples[EYE_ROW, 96:105] == pytest.approx(expected_opacity, abs=0.1)
    assert temples[EYE_ROW, 108:].min() > 0.9


@pytest.mark.parametrize("hair_region", [np.s_[:34, 83:107], np.s_[:43, 98:107]], ids=["side fringe", "wide lock"])
def test_temple_passes_under_loose_hair_in_front_of_a_visible_ear(hair_region):
    layers = create_layers(-40, (HAIR, hair_region), (EAR, np.s_[27:52, 107:117]))
    assert layers.find_ear_root(1) is not None
    assert layers.compute_masks()[TEMPLES][EYE_ROW - 3, 100:106].min() > 0.9


def test_ear_root_is_the_upper_inner_corner_of_a_whole_ear():
    layers = create_layers(0, (EAR, np.s_[27:52, 30:36]), (EAR, np.s_[42:52, 92:98]))
    assert layers.find_ear_root(-1) == pytest.approx((36, 27), abs=1)
    assert layers.find_ear_root(1) is None


def test_upsampled_edge_follows_the_photo():
    pixels = np.full((160, 320, 3), 200, np.uint8)
    edge_columns = 160 + 3 * (np.arange(160) % 8 < 4) - 3 * (np.arange(160) % 8 >= 4)
    is_hair = np.arange(320) < edge_columns[:, None]
    pixels[is_hair] = 40
    mask = cv2.blur(cv2.resize(is_hair.astype(np.float32), (40, 20), interpolation=cv2.INTER_AREA), (3, 3))
    guide = cv2.resize(pixels, (40, 20), interpolation=cv2.INTER_AREA)
    output = upsample_masks([mask], guide, pixels, np.eye(2, 3) / 8)[..., 0]
    assert np.array_equal(output[8:-8, 8:-8] > 127, is_hair[8:-8, 8:-8])


def test_bare_face_hides_nothing(fitting):
    segmentation = segment_occluders(fitting.photo, fitting.face)
    left, top = corner = project_to_pixel(fitting, -40, 18)
    right, bottom = project_to_pixel(fitting, 40, -30)
    size = right - left, bottom - top
    assert segmentation.compute_masks(corner, size).max() < 30


def test_window_equals_the_crop_of_the_whole_photo(fitting, portrait):
    window = segment_occluders(fitting.photo, fitting.face).compute_masks(np.array([150.0, 70]), (200, 120))
    assert window.max() == 255
    np.testing.assert_allclose(window, compute_masks(portrait, fitting.face)[70:190, 150:350].astype(int), atol=1)


@pytest.mark.parametrize("colour", [(35, 28, 25), (205, 175, 125), (170, 170, 170), (160, 75, 40), (60, 90, 190)])
def test_fringe_of_any_colour_hides_the_front(fitting, portrait, colour):
    left, top = project_to_pixel(fitting, -65, 85)
    right, bottom = project_to_pixel(fitting, -5, 0)
    strands = np.random.default_rng(0).normal(1, 0.15, (right - left, 1))
    pixels = portrait.copy()
    pixels[top:bottom, left:right] = np.clip(strands * colour, 0, 255)
    front = compute_masks(pixels, fitting.face)[..., FRONT]
    covered_x, covered_y = project_to_pixel(fitting, -28, 15)
    bare_x, bare_y = project_to_pixel(fitting, 28, 15)
    assert front[covered_y, covered_x] > 200 and front[bare_y, bare_x] == 0


def test_card_over_an_eye_hides_the_front(fitting, portrait):
    left, top = project_to_pixel(fitting, 15, 20)
    right, bottom = project_to_pixel(fitting, 85, -35)
    pixels = portrait.copy()
    pixels[top:bottom, left:right] = 40, 130, 90
    front = compute_masks(pixels, fitting.face)[..., FRONT]
    assert (front[top + 4 : bottom - 4, left + 4 : right - 4] > 200).mean() > 0.9
    assert not front[top:bottom, : left - 6].any()


def test_only_the_near_ear_is_found_and_mirrors_with_the_photo(models, shared_data):
    fitting = models.prepare(shared_data / "faces" / "dev" / "turned" / "london_021_right.jpg")
    mirrored = models.prepare(fitting.photo.get_pixels()[:, ::-1])
    near_index = int(fitting.face.camera.yaw_degrees < 0)
    roots = segment_occluders(fitting.photo, fitting.face).find_ear_roots()
    x, y = segment_occluders(mirrored.photo, mirrored.face).find_ear_roots()[1 - near_index]
    assert roots[1 - near_index] is None
    assert roots[near_index] == pytest.approx((fitting.photo.size[0] - x, y), abs=4 * fitting.face.camera.px_per_mm)
