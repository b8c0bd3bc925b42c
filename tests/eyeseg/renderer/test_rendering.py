"""The optics, labels and dataset output of the eye renderer."""

import json

import numpy as np
import pytest

from eyebase.errors import InputError, OutputError
from eyeseg import Eye, measure, render_eye, render_folder
from eyeseg.data.decoding import convert_to_grey
from eyeseg.labels import IRIS, PUPIL, SCLERA
from eyeseg.renderer.eyeball import refract_rays


def measure_render(**parameters):
    return measure(render_eye(Eye(**parameters))[1])


def test_refraction_obeys_snells_law():
    ray = np.array([[np.sin(0.6)], [0], [-np.cos(0.6)]])
    refracted_ray = refract_rays(ray, np.array([[0], [0], [1]]), 1.376)
    assert refracted_ray[0, 0] == pytest.approx(np.sin(0.6) / 1.376)
    assert np.linalg.norm(refracted_ray) == pytest.approx(1)


def test_cornea_magnifies_the_pupil():
    # A real entrance pupil is about 13% larger than the aperture of the iris.
    assert measure_render(pupil_mm=4, view_mm=40).pupil.major / 10 == pytest.approx(4 * 1.13, rel=0.04)


def test_gaze_translates_and_foreshortens_the_pupil():
    centred = measure_render().pupil
    right = measure_render(gaze_right_deg=30).pupil
    up = measure_render(gaze_up_deg=10).pupil
    assert right.centre[0] > centred.centre[0] + 40 and up.centre[1] < centred.centre[1] - 10
    assert centred.minor / centred.major > 0.98 and 0.8 < right.minor / right.major < 0.93


def test_opening_scales_the_lid_aperture():
    assert measure_render(opening=0.5).lid_opening == pytest.approx(measure_render().lid_opening / 2, rel=0.05)
    assert not render_eye(Eye(opening=0))[1].any()


@pytest.mark.parametrize("index", range(6))
def test_label_map_is_aligned_with_the_image(index):
    image, mask = render_eye(Eye.random(0, index))
    sclera, iris, pupil = (convert_to_grey(image)[mask == label] for label in (SCLERA, IRIS, PUPIL))
    assert np.percentile(pupil, 75) < np.percentile(iris, 10) and np.median(iris) < np.percentile(sclera, 25)


def test_render_folder_is_deterministic_and_does_not_overwrite(renders_directory, tmp_path):
    render_folder(tmp_path, 2, (128, 96))
    assert (tmp_path / "images/000001.png").read_bytes() == (renders_directory / "images/000001.png").read_bytes()
    assert json.loads((tmp_path / "eyes.json").read_text())["eyes"][1]["pupil_mm"] == Eye.random(0, 1).pupil_mm
    with pytest.raises(OutputError):
        render_folder(tmp_path, 2)


def test_out_of_range_parameters_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"pupil_mm .* got 20"):
        Eye(pupil_mm=20)
    with pytest.raises(InputError, match=r"opening .* got nan"):
        Eye(opening=np.nan)
    with pytest.raises(InputError, match="got 8x9000"):
        render_eye(Eye(), (8, 9000))
    with pytest.raises(InputError, match=r"count .* got 0"):
        render_folder(tmp_path, 0)
    with pytest.raises(InputError, match=r"seed .* got -1"):
        render_folder(tmp_path, 1, seed=-1)


def test_measure_recovers_a_known_ellipse():
    y, x = np.mgrid[:200, :300]
    major_offset = (x - 140 + y - 90) / 2**0.5
    minor_offset = (y - 90 - x + 140) / 2**0.5
    is_pupil = np.hypot(major_offset / 30, minor_offset / 20) <= 1
    mask = (abs(y - 90) <= 60) * (1 + (np.hypot(x - 140, y - 90) <= 50) + is_pupil)
    geometry = measure(mask.astype(np.uint8))
    pupil = geometry.pupil
    assert pupil.centre == pytest.approx((140, 90))
    assert (pupil.major, pupil.minor, pupil.angle_deg) == pytest.approx((60, 40, 45), abs=0.5)
    assert (geometry.iris_diameter, geometry.lid_opening) == pytest.approx((101, 121), abs=0.5)
