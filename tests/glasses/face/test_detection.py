"""Face detection, pose fitting and the placement of glasses."""

import csv

import cv2
import numpy as np
import pytest
from PIL import Image

from eyebase.errors import FaceError, InputError
from eyebase.images.image_files import list_images
from glasses.face.occlusion.segmentation import segment_occluders
from glasses.landmarks import NASION, compute_eye_centres

BRIDGE_Z_MM = 19


LOOSE_HAIR_PHOTOS = "london_101_right", "london_104_left", "london_131_right"  # the temple ends under the hair


def measure_distance_mm(face, mask, point):
    """Return the distance from the pixel at `point` to the nearest pixel of `mask`."""
    offsets_px = cv2.findNonZero(mask.view(np.uint8)).reshape(-1, 2) - point.astype(int)
    return np.hypot(*offsets_px.T).min() / face.camera.px_per_mm


def render_and_check_placement(fitting, name=""):
    """Assert that the lenses cover the eyes, the bridge is on the nose and distant pixels are unchanged."""
    result = fitting.render()
    face = fitting.face
    for eye in compute_eye_centres(face.landmarks_px):
        # At a large yaw, the far eye is visible beside its lens's inner rim.
        is_far_eye = abs(face.camera.yaw_degrees) > 25 and (eye - face.camera.origin)[0] * face.camera.yaw_degrees > 0
        is_covered = result.labels[int(eye[1]), int(eye[0])] == 2
        assert is_covered or (is_far_eye and measure_distance_mm(face, result.labels == 2, eye) < 4), name
    assert measure_distance_mm(face, result.labels == 1, face.landmarks_px[NASION]) < 6, name
    changed_rows, changed_columns = np.divmod(
        np.flatnonzero(result.image != fitting.photo.get_pixels()) // 3, fitting.photo.size[0]
    )
    distances_px = cv2.distanceTransform((result.labels == 0).view(np.uint8), cv2.DIST_L2, 5)
    assert distances_px[changed_rows, changed_columns].max() / face.camera.px_per_mm < 30, name
    return result.labels


@pytest.mark.parametrize("degrees", [0, 25, -45, 90, 180])
def test_glasses_are_placed_on_a_rotated_photo(models, portrait, degrees):
    rotated = np.asarray(Image.fromarray(portrait).rotate(degrees, Image.Resampling.BICUBIC))
    render_and_check_placement(models.prepare(rotated))


def test_small_face_is_detected_in_a_large_photo(models, portrait):
    photo = np.full((3000, 4000, 3), 120, np.uint8)
    photo[2000:2320, 700:1020] = portrait[::2, ::2]
    fitting = models.prepare(photo)
    assert fitting.face.camera.origin == pytest.approx((860, 2127), abs=8)
    assert fitting.render().image.shape == photo.shape


@pytest.mark.parametrize("crop", [np.s_[:, 215:], np.s_[190:], np.s_[:, :430]])
def test_glasses_are_placed_on_a_face_at_the_border(models, portrait, crop):
    render_and_check_placement(models.prepare(portrait[crop]))


def test_faces_are_indexed_from_the_largest(models, two_people):
    first, second = (models.prepare(two_people, face=index) for index in range(2))
    assert first.face_count == 2
    assert second.face.camera.origin[0] < 440 < first.face.camera.origin[0]
    with pytest.raises(FaceError, match="0 to 1"):
        models.prepare(two_people, face=2)


@pytest.mark.parametrize(("size", "value"), [((300, 300), 90), ((1, 1), 0), ((2, 3000), 0)])
def test_photo_without_a_face_raises_face_error(models, size, value):
    with pytest.raises(FaceError, match="No face"):
        models.prepare(np.full((*size, 3), value, np.uint8))


def test_face_below_the_minimum_size_raises_face_error(models, portrait):
    with pytest.raises(FaceError, match="too small"):
        models.prepare(cv2.resize(portrait, (110, 110), interpolation=cv2.INTER_AREA))


def test_pupillary_distance_sets_the_scale(models, portrait):
    narrow, wide = (models.prepare(portrait, pd_mm=pd_mm) for pd_mm in (58, 68))
    assert (narrow.face.pd_mm, wide.face.pd_mm) == pytest.approx((58, 68))
    assert narrow.b < wide.b
    with pytest.raises(InputError, match="45 to 80"):
        models.prepare(portrait, pd_mm=6.3)


@pytest.mark.parametrize("directory", ["dev/turned", "dev/selfies", "failing"])
def test_glasses_are_placed_on_development_photos(models, shared_data, directory):
    ear_distances_mm = {}
    for path in list_images(shared_data / "faces" / directory):
        fitting = models.prepare(path)
        labels = render_and_check_placement(fitting, path.name)
        if directory == "dev/turned":
            occluders = segment_occluders(fitting.photo, fitting.face)
            near_root = occluders.find_ear_roots()[fitting.face.camera.yaw_degrees < 0]
            if path.stem in LOOSE_HAIR_PHOTOS:
                assert 15 < measure_distance_mm(fitting.face, labels == 1, near_root) < 60, path.name
            elif near_root is not None:
                ear_distances_mm[path.name] = measure_distance_mm(fitting.face, labels == 1, near_root)
    if directory == "dev/turned":
        assert len(ear_distances_mm) + len(LOOSE_HAIR_PHOTOS) >= 22
        assert max(ear_distances_mm.values()) < 8, ear_distances_mm


def test_frontal_development_photos_get_centred_glasses_and_few_false_positives(models, shared_data):
    with (shared_data / "faces/dev/pupils.csv").open() as file:
        pupils_by_name = {name: np.array(values, float).reshape(2, 2) for name, *values in list(csv.reader(file))[1:]}
    assert len(pupils_by_name) == 25
    has_glasses = []
    for path in list_images(shared_data / "faces/dev/bare"):
        fitting = models.prepare(path)
        has_glasses.append(fitting.own_glasses != "none")
        labels = render_and_check_placement(fitting, path.name)
        if (pupils := pupils_by_name.pop(path.name, None)) is not None:
            x_axis = (pupils[1] - pupils[0]) / np.linalg.norm(pupils[1] - pupils[0])
            lens_x_px = (np.argwhere(labels == 2)[:, ::-1] + 0.5 - pupils.mean(0)) @ x_axis
            bridge_x_px = (lens_x_px[lens_x_px < 0].max() + lens_x_px[lens_x_px > 0].min()) / 2
            parallax_mm = BRIDGE_Z_MM * np.sin(np.radians(fitting.face.camera.yaw_degrees))
            assert abs(bridge_x_px / fitting.face.camera.px_per_mm - parallax_mm) < 1, path.name
    assert not pupils_by_name
    assert len(has_glasses) > 25 and np.mean(has_glasses) <= 0.02
