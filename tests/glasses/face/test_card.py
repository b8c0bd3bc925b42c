"""Measuring with a card: accuracy, refusals, and blanking."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from eyebase.errors import FaceError, InputError
from glasses.face.camera import create_rotation
from glasses.face.card.blanking import draw_card_edges
from glasses.face.card.detection import detect_card
from glasses.face.card.forehead import ForeheadView
from glasses.face.card.geometry import create_outline_mask
from glasses.face.card.measurement import CardPhoto
from glasses.face.face_selection import FaceSelector, ParsedFace
from glasses.imaging.photo import Photo


@pytest.fixture(scope="module")
def photo(card_file):
    return Photo(card_file)


@pytest.fixture(scope="module")
def parsed_face(photo):
    return FaceSelector(photo).select_face(0, allow_sunglasses=False)


@pytest.fixture(scope="module")
def card_fitting(models, photo):
    return models.prepare(photo, scale_reference="card")


def measure_print_contrast(pixels, corners):
    """The 99th percentile of the small details inside the card. Its digits give over 50."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    mask = create_outline_mask(corners, grey.shape[::-1], -4)
    return np.quantile(cv2.absdiff(grey, cv2.medianBlur(grey, 11))[mask], 0.99)


def test_corners_have_subpixel_accuracy(photo, parsed_face, card_shot):
    assert np.abs(detect_card(photo, parsed_face.face) - card_shot.corners_px).max() < 0.5


def test_card_gives_true_pd(card_fitting, card_scene):
    measurement = card_fitting.measure_face()
    assert measurement.pd_source == "card"
    assert measurement.pd_mm == pytest.approx(card_scene.pd_mm, abs=1)
    assert 0.4 < measurement.pd_error_mm < 1


def test_error_is_larger_without_exif_and_when_cropped(photo, parsed_face, card_shot, card_scene):
    pixels = card_shot.pixels
    photos = photo, Photo(pixels), Photo(pixels[:460, :460])
    estimates = [CardPhoto(other, parsed_face, card_shot.corners_px).rescale_face().pd for other in photos]
    assert estimates[0].error_mm < estimates[1].error_mm < estimates[2].error_mm
    assert all(abs(pd.value_mm - card_scene.pd_mm) < 2 * pd.error_mm for pd in estimates)


def test_given_corners_set_scale_in_any_order(photo, parsed_face, card_shot):
    corners = card_shot.corners_px
    enlarged = corners.mean(0) + (corners - corners.mean(0)) * 1.05
    original, shuffled, smaller = (
        CardPhoto(photo, parsed_face, points).rescale_face().pd_mm
        for points in (corners, corners[[2, 0, 1, 3]].tolist(), enlarged)
    )
    assert shuffled == pytest.approx(original)
    assert original / smaller == pytest.approx(1.05, abs=0.01)


def test_card_does_not_move_pupils_or_pose(models, card_shot, card_fitting):
    expected = models.prepare(card_shot.bare_pixels).measure_face()
    actual = card_fitting.measure_face()
    assert np.abs(actual.pupils_px - expected.pupils_px).max() < 0.5 * card_fitting.face.camera.px_per_mm
    assert (actual.yaw_deg, actual.pitch_deg) == pytest.approx((expected.yaw_deg, expected.pitch_deg), abs=4)


def test_fitting_holds_only_blanked_pixels(card_fitting, card_shot):
    mask = create_outline_mask(card_shot.corners_px, card_fitting.photo.size, 1)
    assert np.ptp(card_fitting.photo.original.get_pixels()[mask]) == 0
    assert measure_print_contrast(card_fitting.render().image, card_shot.corners_px) < 10


@pytest.mark.parametrize("offset_px", [None, (0, 0), (30, 25)])
def test_review_image_hides_print_for_any_corners(photo, parsed_face, card_shot, offset_px):
    view = ForeheadView.from_face(parsed_face.face, 2)
    corners = view.map_to_view(card_shot.corners_px)
    image = draw_card_edges(photo, view, offset_px and card_shot.corners_px + offset_px)
    # The digits lie in this strip of the card.
    top, bottom = (corners[:2] + (corners[[3, 2]] - corners[:2]) * fraction for fraction in (0.58, 0.68))
    mask = create_outline_mask(np.r_[top, bottom[::-1]], view.size, -1)
    original, blanked = (cv2.Laplacian(pixels[..., 1], cv2.CV_32F)[mask] for pixels in (view.crop_photo(photo), image))
    assert abs(np.corrcoef(original, blanked + np.arange(len(blanked)) * 1e-6)[0, 1]) < 0.15


def test_photo_without_card_is_refused(models, portrait):
    with pytest.raises(FaceError, match="No card was found"):
        models.prepare(portrait, scale_reference="card")


@pytest.mark.parametrize(
    ("scale", "offset_px", "message"),
    [(0.6, 0, "implausible"), (1, (0, 200), "not on the forehead"), ((1, 0.55), 0, "shape|tilted"), (0, 0, "shape")],
)
def test_implausible_corners_are_refused(photo, parsed_face, card_shot, scale, offset_px, message):
    centre = card_shot.corners_px.mean(0)
    corners = centre + (card_shot.corners_px - centre) * scale + offset_px
    with pytest.raises(FaceError, match=message):
        CardPhoto(photo, parsed_face, corners).rescale_face()


def test_glasses_and_turned_head_are_refused(photo, parsed_face):
    face, segmentation = parsed_face
    turned_face = replace(face, camera=replace(face.camera, rotation=create_rotation(np.radians(25), 0)))
    with pytest.raises(FaceError, match="25° of yaw"):
        CardPhoto(photo, ParsedFace(turned_face, segmentation)).rescale_face()
    with pytest.raises(FaceError, match="wears glasses"):
        CardPhoto(photo, ParsedFace(face, SimpleNamespace(has_glasses=True))).rescale_face()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale_reference": "coin"}, "got 'coin'"),
        ({"scale_reference": "card", "pd_mm": 63}, "both set the scale"),
        ({"scale_reference": "card", "face": "all"}, "one person"),
        ({"card_corners_px": np.zeros((4, 2))}, "requires scale_reference"),
    ],
)
def test_conflicting_options_are_refused(models, portrait, options, message):
    with pytest.raises(InputError, match=message):
        models.prepare(portrait, **options)


@pytest.mark.parametrize("corners", [[[1, 2]] * 3, [[1, np.nan]] * 4, "corners", [[1, 2], [3]]])
def test_malformed_corners_are_refused(photo, parsed_face, corners):
    with pytest.raises(InputError, match="four"):
        CardPhoto(photo, parsed_face, corners)


def test_corners_are_measured_only_where_a_card_is_visible(photo, parsed_face, card_shot, fitting, monkeypatch):
    with pytest.raises(FaceError, match="No card's edges"):
        corners_px = fitting.face.camera.project(
            np.array([[-43.0, 82, 12], [43, 82, 12], [43, 28, 12], [-43, 28, 12]])
        )[:, :2]
        fitting.models.prepare(fitting.photo, scale_reference="card", card_corners_px=corners_px)
    monkeypatch.setattr("glasses.face.card.measurement.detect_card", lambda *_: None)
    assert CardPhoto(photo, parsed_face, card_shot.corners_px + 1).rescale_face().pd.source == "card"


def test_detected_corners_that_are_not_a_card_are_refused(photo, parsed_face, card_shot, monkeypatch):
    corners = card_shot.corners_px + np.array([[12, 0], [0, 0], [0, 0], [0, 0]])
    monkeypatch.setattr("glasses.face.card.measurement.detect_card", lambda *_: corners)
    with pytest.raises(FaceError, match="shape of a bank card"):
        CardPhoto(photo, parsed_face).rescale_face()
    assert CardPhoto(photo, parsed_face, corners).rescale_face().pd.error_mm > 1
