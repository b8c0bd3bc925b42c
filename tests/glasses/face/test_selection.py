"""Difficult photos, refusals, groups, sideways photos and custom landmarkers."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

import glasses
from benchmarks.quality.face_reposing import repose_portrait
from benchmarks.quality.face_variants import VARIANTS, Portrait
from eyebase.errors import FaceError, InputError
from glasses.imaging.polygons import fill_polygons
from glasses.landmarks import EYES, FACE_OUTLINE, OUTER_EYE_CORNERS, Detection, compute_eye_centres


@pytest.mark.parametrize("name", VARIANTS)
def test_eyes_are_found_in_a_degraded_portrait(models, fitting, portrait, name):
    variant = VARIANTS[name](Portrait(portrait, fitting.face.landmarks_px), np.random.default_rng(0))
    variant_fitting = models.prepare(variant.pixels)
    errors_px = compute_eye_centres(variant_fitting.face.landmarks_px) - compute_eye_centres(variant.landmarks_px)
    assert np.abs(errors_px).max() < 0.04 * variant.eye_distance_px
    assert (variant_fitting.render().labels == 1).any()


@pytest.mark.parametrize("yaw_deg", [-70, 80])
def test_profile_is_refused(models, fitting, portrait, yaw_deg):
    with pytest.raises(FaceError, match="in profile or turned too far"):
        models.prepare(repose_portrait(portrait, fitting.face, yaw_deg, 0))


def test_closed_eyes_are_refused(models, fitting, portrait):
    outlines = [fitting.face.landmarks_px[eye] for eye in EYES]
    mask = cv2.dilate(fill_polygons(portrait.shape[1::-1], outlines), np.ones((13, 9), np.uint8))
    pixels = cv2.inpaint(portrait, mask, 5, cv2.INPAINT_TELEA)
    lash_lines = [np.rint(outline[:9] * 8).astype(np.int32) for outline in outlines]
    cv2.polylines(pixels, lash_lines, False, (70, 45, 35), 2, cv2.LINE_AA, 3)
    with pytest.raises(FaceError, match="closed"):
        models.prepare(pixels)


@pytest.mark.parametrize("colour", [(225, 185, 160), (240, 240, 240), (10, 10, 10)])
def test_hidden_eyes_are_refused(models, fitting, portrait, colour):
    ends = fitting.face.camera.project(np.array([[-55.0, 0, 0], [55, 0, 0]]))[:, :2].astype(int).tolist()
    with pytest.raises(FaceError, match=r"eyes in .* are hidden|hide the eyes"):
        models.prepare(cv2.line(portrait.copy(), *ends, colour, 50))


def test_all_faces_get_the_glasses_that_each_gets_alone(models, two_people):
    group = models.prepare(two_people, face="all")
    result = group.render()
    assert group.face_count == 2
    expected = two_people.copy()
    for index in range(2):
        single_result = models.prepare(two_people, face=index).render()
        expected[single_result.patch.window] = single_result.patch.pixels
        assert (result.labels[single_result.patch.window] == single_result.patch.labels).all()
    assert np.array_equal(result.image, expected)
    lens_mask = (group.close_up(600).render().labels == 2).view(np.uint8)
    assert (cv2.connectedComponentsWithStats(lens_mask)[2][1:, cv2.CC_STAT_AREA] > 100).sum() == 4


def test_glasses_are_removed_from_every_face_of_a_group(models, two_people):
    wearing = models.prepare(two_people, face="all").render()
    group = models.prepare(wearing.image, face="all")
    assert group.own_glasses == "removed" and np.array_equal(group.photo.original.get_pixels(), wearing.image)
    for columns in (np.s_[:, :440], np.s_[:, 440:]):
        is_frame = wearing.labels[columns] == 1
        before, after = (
            cv2.absdiff(pixels, two_people)[columns][is_frame].mean()
            for pixels in (wearing.image, group.photo.get_pixels())
        )
        assert after < before / 3


def test_pupillary_distance_is_refused_for_a_group(models, two_people):
    with pytest.raises(InputError, match="one person"):
        models.prepare(two_people, face="all", pd_mm=63)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_sideways_file_without_exif_comes_back_upright(models, portrait, tmp_path, quarter_turns):
    upright = portrait[:500]
    Image.fromarray(np.rot90(upright, quarter_turns)).save(tmp_path / "sideways.png")
    fitting = models.prepare(tmp_path / "sideways.png")
    fitting.photo.release_pixels()
    assert np.array_equal(fitting.render().image, models.prepare(upright).render().image)


def test_sideways_face_stays_sideways_in_an_array_or_with_exif(models, portrait, tmp_path):
    sideways = np.rot90(portrait[:500])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 1
    Image.fromarray(sideways).save(tmp_path / "lying.jpg", exif=exif)
    for source in (sideways, tmp_path / "lying.jpg"):
        fitting = models.prepare(source)
        assert fitting.photo.size == (500, 640) and fitting.measure_face().roll_deg == pytest.approx(-87, abs=3)


class FixedLandmarker:
    """Reports one face, at the same fractions of any image's width."""

    smallest_side = 40.0

    def __init__(self, landmarks):
        self._points = np.resize(landmarks[FACE_OUTLINE[7:30]], (68, 2))
        self._points[[36, 45]] = landmarks[OUTER_EYE_CORNERS]

    def detect(self, grey):
        points = self._points * grey.shape[1]
        return [Detection(points.mean(0), np.ptp(points[:, 0]), 1.0)]

    def landmarks(self, grey, centre, side):
        return self._points * grey.shape[1]


def test_custom_landmarker_chooses_the_face_and_the_mesh_fits_it(models, two_people):
    expected = models.prepare(two_people, face=1).face
    fitting = glasses.TryOn(landmarker=FixedLandmarker(expected.landmarks_px / two_people.shape[1])).prepare(two_people)
    assert fitting.face_count == 1
    assert fitting.face.pupils_px == pytest.approx(expected.pupils_px, abs=0.6)
