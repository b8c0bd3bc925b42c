"""Frame sizes, prescriptions, design links and comparison sheets."""

import base64
import functools
import zlib
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest

from eyebase.errors import InputError
from glasses import Design, Fitting, Prescription, from_link, to_link
from glasses.imaging.photo import Photo
from glasses.landmarks import compute_eye_centres
from glasses.render.kernels.compositing import LENS_LABEL


@pytest.fixture(scope="module")
def prepare_portrait(models, portrait):
    """A cached function from `pd_mm` to the portrait's fitting."""
    return functools.cache(lambda pd_mm: models.prepare(portrait, pd_mm=pd_mm))


def get_sizes(reporter, design=None):
    """`reporter` is a `TryOn` or a `Fitting`."""
    return np.array(astuple(reporter.report(design or Design()).sizes))


def downsample_by_two(image):
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def test_reported_width_matches_the_product_shot(models):
    design = Design(material="matte", lens="tinted")
    image_width_px = 1800
    sizes = models.report(design).sizes
    image = models.product_shot(design, image_width_px, 0, 4)
    frame_width_px = cv2.boundingRect((image[..., 1] < 120).view(np.uint8))[2]
    px_per_mm = image_width_px / 200 / 0.92 / (1 - 8 / 700)  # the endpieces are 8 mm nearer than the view's centre
    assert frame_width_px / px_per_mm == pytest.approx(sizes.total_width, abs=1)
    assert str(sizes) == f"{round(sizes.lens_width)}□{round(sizes.bridge)}-140"


def test_sizes_are_independent_of_resolution(models, portrait, prepare_portrait):
    small_fitting = models.prepare(downsample_by_two(portrait), pd_mm=63)
    assert get_sizes(small_fitting) == pytest.approx(get_sizes(prepare_portrait("63")), abs=1)


def test_sizes_are_independent_of_resolution_on_development_photos(models, shared_data):
    for path in sorted((shared_data / "faces" / "dev" / "bare").glob("*.jpg"))[::12]:
        fitting = models.prepare(path)
        small_fitting = models.prepare(downsample_by_two(fitting.photo.get_pixels()))
        assert get_sizes(small_fitting) == pytest.approx(get_sizes(fitting), abs=1), path.name


def test_fit_is_an_estimate_or_unknown_without_a_pupillary_distance(fitting, prepare_portrait):
    fits = [fitting.report(Design({"size": size})).fit for size in (-1, 0, 1)]
    assert [fit.category for fit in fits] == ["narrow", "unknown", "wide"]
    assert "estimate" in str(fits[0]) and "cannot tell" in str(fits[1])
    assert "estimate" not in str(prepare_portrait("29/34").report(Design({"size": -1})).fit)


def test_fit_category_follows_the_size_control(prepare_portrait):
    fits = [prepare_portrait("63").report(Design({"size": size})).fit for size in (-1, 0, 1)]
    assert [fit.category for fit in fits] == ["narrow", "right", "wide"]
    assert "narrow for you" in str(fits[0])


@pytest.mark.parametrize("marking", ["44-24-135", "52□18 140", "60-13-150"])
def test_explicit_sizes_are_preserved_on_any_face(models, prepare_portrait, marking):
    original_design = Design({"cat_eye": 0.7, "roundness": 0.4}, material="gold")
    design = models.with_sizes(original_design, marking)
    expected = [int(marking[:2]), int(marking[3:5]), int(marking[6:])]
    fittings = [prepare_portrait(pd_mm) for pd_mm in (56, 70)]
    for reporter in (models, *fittings):
        assert get_sizes(reporter, design)[:3] == pytest.approx(expected, abs=0.05)
    small_head_area, large_head_area = ((fitting.render(design).labels == LENS_LABEL).sum() for fitting in fittings)
    assert small_head_area / large_head_area == pytest.approx((70 / 56) ** 2, rel=0.06)
    expected_roundness = models.compute_shape(original_design).measure_properties()["roundness"]
    assert models.compute_shape(design).measure_properties()["roundness"] == pytest.approx(
        expected_roundness, abs=0.005
    )


@pytest.fixture(scope="module")
def marked_fitting(models, fitting):
    """A fitting on a grey image with four blue markers around each eye, and the markers' 2 x 4 x 2 positions."""
    face = fitting.face.crop_view(np.zeros(2), 2)
    offsets = np.array([[-9, 0], [9, 0], [0, -5], [0, 5]]) * face.camera.px_per_mm
    markers = (compute_eye_centres(face.landmarks_px)[:, None] + offsets).round() + 0.5
    pixels = np.full((1280, 1280, 3), 120, np.uint8)
    for x, y in markers.reshape(-1, 2).astype(int):
        cv2.circle(pixels, (x, y), 4, (120, 120, 255), -1)
    return Fitting(models, Photo(pixels), face, 1), markers


def locate_marker(image, original_position):
    """Return the centroid of the blue pixels within 15 px of `original_position`."""
    offsets = np.mgrid[-15:16, -15:16].reshape(2, -1).T
    offsets = offsets[np.hypot(*offsets.T) < 15]
    columns, rows = (original_position + offsets).astype(int).T
    weights = np.maximum(image[rows, columns, 2] / image[rows, columns, 1] - 1.1, 0)
    return original_position + np.average(offsets, axis=0, weights=weights)


@pytest.mark.parametrize("right_power", [-8, -4, -0.5, 0, 2, 6])
def test_magnification_follows_the_thin_lens_formula(fitting, marked_fitting, right_power):
    grey_fitting, markers = marked_fitting
    powers = right_power, -right_power / 2
    design = Design(rim="rimless", prescription=Prescription(*powers))
    image = grey_fitting.render(design).image
    for eye_markers, power, lens in zip(markers, powers, fitting.report(design).lenses, strict=True):
        positions = np.array([locate_marker(image, marker) for marker in eye_markers])
        scale_x = (positions[1] - positions[0])[0] / (eye_markers[1] - eye_markers[0])[0]
        scale_y = (positions[3] - positions[2])[1] / (eye_markers[3] - eye_markers[2])[1]
        assert (scale_x, scale_y, lens.magnification) == pytest.approx([1 / (1 - 0.017 * power)] * 3, rel=0.01)


def test_lens_thickness_increases_with_power_and_decreases_with_index(models):
    def get_optics(power, index):
        return models.report(Design(prescription=Prescription(power, power, index))).lenses[0]

    radius_mm = np.abs(models.compute_shape(Design()).lens @ (1, 1j) - 31.5).max() + 0.4
    assert get_optics(-6, 1.5).edge_thickness_mm.max() == pytest.approx(1.5 + radius_mm**2 * 6 / 1000, abs=0.05)
    assert get_optics(-6, 1.74).edge_thickness_mm.max() == pytest.approx(1.5 + radius_mm**2 * 6 / 1480, abs=0.05)
    assert get_optics(4, 1.5).edge_thickness_mm.min() == pytest.approx(1, abs=0.05)
    assert get_optics(4, 1.5).centre_thickness_mm == pytest.approx(1 + radius_mm**2 * 4 / 1000, abs=0.05)
    dark_pixel_counts = [
        (models.product_shot(Design(rim="rimless", prescription=prescription), 600, 50) < 200).sum()
        for prescription in (Prescription(-1, -1), Prescription(-8, -8, 1.74), Prescription(-8, -8))
    ]
    assert dark_pixel_counts == sorted(set(dark_pixel_counts))


def test_link_round_trips_the_design_without_its_prescription(fitting):
    design = fitting.resolve(Design({"size": 0.3}, [0.5, -1], material="tortoise", prescription=Prescription(-3, -3)))
    link = to_link(design, "https://example.org/")
    assert len(link) < 2000
    for text in (link, f"<{link}>.", f"{link[:70]}\r\n {link[70:]}"):
        assert from_link(text) == replace(design, prescription=None)


def test_corrupt_link_is_rejected(fitting):
    link = to_link(fitting.resolve(Design()))
    oversized_link = "#design=" + base64.urlsafe_b64encode(zlib.compress(b" " * 5_000_000 + b"{}")).decode()
    mutated_links = [link[:i] + ("A" if link[i] != "A" else "B") + link[i + 1 :] for i in range(12, len(link) - 2, 37)]
    for corrupt_link in ("", "#design=", "#design=é", link[:-5], link[:300], oversized_link, *mutated_links):
        with pytest.raises(InputError, match="cut off or damaged"):
            from_link(corrupt_link)


def test_compare_tiles_at_most_six_designs(fitting):
    designs = [Design({"size": size}) for size in np.linspace(-1, 1, 7)]
    sheet = fitting.compare(designs[:4])
    close_up = fitting.close_up(640)
    width, height = close_up.photo.size
    assert sheet.shape == (2 * height, 3 * width, 3)
    assert np.array_equal(sheet[height + 30 :, :width], close_up.render(designs[3]).image[30:])
    with pytest.raises(InputError, match="1 to 6"):
        fitting.compare(designs)


@pytest.mark.parametrize("options", [{}, {"rim": "rimless"}, {"material": "gold"}, {"lens": "tinted"}])
def test_design_without_a_power_renders_as_plano_at_any_index(fitting, options):
    design = Design(**options)
    image = fitting.render(design).image
    for plano_design in (replace(design, prescription=Prescription(0, 0)), design.with_settings(["index=1.74"])):
        np.testing.assert_array_equal(fitting.render(plano_design).image, image)
    assert not np.array_equal(fitting.render(design.with_settings(["power=-2.25"])).image, image)


def test_setting_the_index_preserves_the_powers():
    design = Design(prescription=Prescription(-3, 1)).with_settings(["index=1.6"])
    assert design.prescription == Prescription(-3, 1, 1.6)


def test_each_lens_is_centred_at_its_monocular_pd(models, prepare_portrait):
    design = models.with_sizes(Design(prescription=Prescription(-6, -6)), "52-18-140")
    outline = models.compute_shape(design).lens @ (1, 1j)
    expected = [1.5 + (np.abs(outline - pd_mm).max() + 0.4) ** 2 * 6 / 1000 for pd_mm in (29, 34)]
    report = prepare_portrait("29/34").report(design)
    assert [lens.edge_thickness_mm.max() for lens in report.lenses] == pytest.approx(expected, abs=0.05)
    assert "29 mm (right) and 34 mm (left)" in report.lines()[1]
    assert models.report(design, "L34 R29").lines()[-2:] == report.lines()[-2:]


def test_unequal_monocular_pds_shift_the_bridge_and_not_the_pupils(prepare_portrait):
    fittings = [prepare_portrait(pd_mm) for pd_mm in ("63", "29/34")]
    centred_x, shifted_x = (np.nonzero(fitting.render().labels == LENS_LABEL)[1].mean() for fitting in fittings)
    assert (shifted_x - centred_x) / fittings[0].face.camera.px_per_mm == pytest.approx(-2.5, abs=0.3)
    faces = [fitting.face for fitting in fittings]
    pupils_px = [face.camera.project(compute_eye_centres(face.landmarks_mm))[:, :2] for face in faces]
    assert pupils_px[1] == pytest.approx(pupils_px[0], abs=0.1)
