"""The head model, the pose and the measurements."""

import csv
import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from benchmarks.quality.face_reposing import repose_portrait
from glasses import Design, Fitting
from glasses.face.camera import PinholeCamera, create_rotation
from glasses.face.detection.limbus import fit_limbus
from glasses.face.head_model import load_head_model
from glasses.face.pose import DEFAULT_DISTANCE_MM
from glasses.face.scale import MEAN_PD_MM, PD_STD_MM, estimate_pd_from_iris
from glasses.imaging.photo import Photo, create_similarity, transform_points


def encode_jpeg(pixels, **tags):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in tags.items()})
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", exif=exif, quality=95)
    return buffer.getvalue()


def test_mean_head_is_symmetric():
    model = load_head_model()
    assert np.allclose(model.landmarks[model.mirrored_indices] * (-1, 1, 1), model.landmarks)
    left_ear, right_ear = model.vertices[model.ear_indices]
    assert left_ear * (-1, 1, 1) == pytest.approx(right_ear, abs=0.1)


def test_head_follows_a_similarity_of_its_landmarks():
    model = load_head_model()
    matrix = 1.1 * create_rotation(0.1, -0.2, 0.05)
    assert np.allclose(model.deform_vertices(model.landmarks @ matrix + 3), model.vertices @ matrix + 3, atol=0.05)


def test_camera_reports_the_angles_of_its_rotation():
    camera = PinholeCamera(create_rotation(*np.radians([40, -20, -130])), np.zeros(2), 1.0, 0.0)
    assert (camera.yaw_degrees, camera.pitch_degrees, camera.roll_degrees) == pytest.approx((40, -20, 130))


@pytest.mark.parametrize("pd_mm", [None, "29/34"])
def test_fitted_landmarks_project_to_the_detected_ones(fitting, pd_mm):
    face = fitting.face.with_pd(pd_mm).transform_view(create_similarity(np.array([300, 250]), 2, (500, 500), 30))
    assert np.abs(face.camera.project(face.landmarks_mm)[:, :2] - face.landmarks_px).max() < 1


@pytest.mark.parametrize(("yaw_deg", "pitch_deg"), [(-40, 0), (25, 20), (0, -30)])
def test_pose_of_a_reposed_portrait_is_recovered(models, fitting, portrait, yaw_deg, pitch_deg):
    measurement = models.prepare(repose_portrait(portrait, fitting.face, yaw_deg, pitch_deg)).measure_face()
    assert (measurement.yaw_deg, measurement.pitch_deg) == pytest.approx((yaw_deg, pitch_deg), abs=6)
    assert measurement.pd_source == ("average" if abs(yaw_deg) > 30 else "iris")


def test_measurement_repeats_on_mirrored_scaled_and_rolled_copies(models, fitting, portrait):
    expected = fitting.measure_face()
    assert expected.pd_source == "iris" and 2 < expected.pd_error_mm < 3.5
    assert expected.right_pd_mm + expected.left_pd_mm == pytest.approx(expected.pd_mm)
    mirrored = models.prepare(portrait[:, ::-1]).measure_face()
    assert (mirrored.right_pd_mm, mirrored.left_pd_mm) == pytest.approx(
        (expected.left_pd_mm, expected.right_pd_mm), abs=0.25
    )
    matrix = create_similarity(np.array([320, 320]), 1.4, (900, 900), -25)
    rolled = models.prepare(Photo(portrait).warp(matrix, (900, 900))).measure_face()
    assert rolled.pd_mm == pytest.approx(expected.pd_mm, abs=0.5)
    assert rolled.roll_deg == pytest.approx(expected.roll_deg + 25, abs=1)
    assert rolled.pupils_px == pytest.approx(transform_points(matrix, expected.pupils_px), abs=1.2)


def test_given_distances_are_reported_unchanged(models, portrait):
    values = models.prepare(portrait, pd_mm="29/34").measure_face().to_dict()
    assert [values[name] for name in ("pd_source", "pd_mm", "right_pd_mm", "left_pd_mm")] == ["given", 63, 29, 34]


@pytest.mark.parametrize(("offset_mm", "is_flagged"), [(4, False), (-12, True), (12, True)])
def test_report_flags_a_given_distance_that_contradicts_the_irises(models, fitting, offset_mm, is_flagged):
    pd_mm = round(fitting.face.pd_mm) + offset_mm
    other = Fitting(models, fitting.photo, fitting.face.with_pd(70).with_pd(pd_mm), 1)
    assert (f"you gave {pd_mm} mm" in " ".join(other.report(Design()).lines())) == is_flagged


@pytest.mark.parametrize("diameter_px", [37.5, 40, 43])
def test_limbus_fit_recovers_an_iris_that_the_lids_partly_hide(diameter_px):
    centre_px = np.array([61.3, 49.6])
    rows, columns = np.indices((100, 120)) + 0.5
    is_outside_iris = np.clip(np.hypot(columns - centre_px[0], rows - centre_px[1]) - diameter_px / 2 + 0.5, 0, 1)
    grey = np.where((rows > 38) & (rows < 66), 50 + 170 * is_outside_iris, 150)
    lids_px = np.array([[10.0, 38], [110, 38], [110, 66], [10, 66]])
    circle = fit_limbus(Photo(np.dstack([grey.astype(np.uint8)] * 3)), np.array([60.0, 50]), 40, lids_px, 0)
    assert circle.centre_px[0] == pytest.approx(centre_px[0], abs=0.2)
    assert circle.diameter_px == pytest.approx(diameter_px, abs=0.6)
    blank = fit_limbus(Photo(np.full((100, 120, 3), 90, np.uint8)), np.array([60.0, 50]), 40, lids_px, 0)
    assert blank.diameter_px == pytest.approx(40) and blank.relative_error > 2 * circle.relative_error


def test_irises_behind_lenses_do_not_set_the_scale(models, fitting):
    measurement = models.prepare(fitting.render().image).measure_face()
    assert (measurement.pd_source, measurement.pd_mm, measurement.pd_error_mm) == ("average", MEAN_PD_MM, PD_STD_MM)


def test_iris_estimate_lies_between_the_measurement_and_the_average():
    sharp, coarse = (estimate_pd_from_iris(70 * scale, 0, 11.7 * scale) for scale in (5, 0.7))
    assert MEAN_PD_MM + 3 < sharp.value_mm < 70 and coarse.value_mm == pytest.approx(sharp.value_mm)
    assert sharp.error_mm < coarse.error_mm < PD_STD_MM
    assert estimate_pd_from_iris(30, 0, 5).source == "average"


@pytest.mark.parametrize(
    ("tags", "expected_px"),
    [
        ({"FocalLengthIn35mmFilm": 26}, 26 / 36 * 600),
        ({"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 4000, "ExifImageHeight": 6000}, 26 / 36 * 600),
        ({"FocalLengthIn35mmFilm": 26, "ExifImageWidth": 4000, "ExifImageHeight": 3000}, None),  # cropped
        ({"FocalLength": 50.0, "FocalPlaneXResolution": 6773.0, "ExifImageWidth": 6000, "ExifImageHeight": 4000}, 1333),
        ({"FocalLength": 4.2}, None),
        ({"FocalLengthIn35mmFilm": 0}, None),
        ({}, None),
    ],
)
def test_focal_length_is_read_from_exif(tags, expected_px):
    photo = Photo(encode_jpeg(np.zeros((400, 600, 3), np.uint8), **tags))
    assert photo.metadata.focal_length_px == (expected_px and pytest.approx(expected_px, rel=0.001))


def test_focal_length_sets_the_camera_distance(models, fitting, portrait):
    photo = Photo(encode_jpeg(portrait, FocalLengthIn35mmFilm=28))
    camera = models.prepare(photo).face.camera
    assert 1 / camera.inverse_distance == pytest.approx(photo.metadata.focal_length_px / camera.px_per_mm)
    assert 1 / fitting.face.camera.inverse_distance == pytest.approx(DEFAULT_DISTANCE_MM, rel=0.1)


def test_pupils_match_the_labels_of_development_photos(models, shared_data):
    errors_mm = []
    with (shared_data / "faces/dev/pupils.csv").open() as file:
        for name, *values in list(csv.reader(file))[1:]:
            measurement = models.prepare(shared_data / "faces/dev/bare" / name).measure_face()
            expected = np.array(values, float).reshape(2, 2)
            mm_per_px = MEAN_PD_MM / np.linalg.norm(expected[1] - expected[0])
            errors_mm.extend(np.linalg.norm(measurement.pupils_px - expected, axis=1) * mm_per_px)
    assert len(errors_mm) == 50 and np.mean(errors_mm) < 0.5
