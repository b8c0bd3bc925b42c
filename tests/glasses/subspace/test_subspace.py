"""The subspace, its file format and its named controls."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw

import glasses
from eyebase.errors import InputError, ModelError
from glasses.design.controls import CONTROLS
from glasses.design.shape import Shape, compute_outline_normals
from glasses.subspace.styles import load_preset_styles
from glasses.subspace.subspace import compute_principal_axes, initialize_scale
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, read_template
from glasses.templates.tracing import trace_template


def compute_shape(models, b=1.0, **controls):
    return Shape.from_vector(models.compute_latent(glasses.Design(controls), b=b, gain=b))


def measure_shape(shape):
    """Return the six controlled properties, measured with Shapely, independently of `Shape.measure_properties`."""
    lens = shapely.Polygon(shape.lens)
    left, bottom, right, top = lens.bounds
    inner, outer = (lens & shapely.box(x, bottom, x + (right - left) / 2, top) for x in (left, (left + right) / 2))
    values = right - left, lens.centroid.y, (top - bottom) / (right - left), lens.area / lens.envelope.area
    return np.array([*values, outer.centroid.y - inner.centroid.y, shape.rim.mean()])


@pytest.mark.parametrize("b", [0.92, 1.0, 1.1])
@pytest.mark.parametrize("index", range(6), ids=CONTROLS)
def test_control_is_monotonic_covers_its_range_and_is_disentangled(models, index, b):
    name = list(CONTROLS)[index]
    mean = measure_shape(compute_shape(models, b))
    ranges = np.array(
        [mean[0] * np.array([0.9, 1.1]), mean[1] + np.array([-3, 3]), (0.6, 0.92), (0.78, 0.9), (-1, 4), (1.2, 5)]
    )
    sweep = np.array([measure_shape(compute_shape(models, b, **{name: value})) for value in np.linspace(-1, 1, 41)])
    assert (np.diff(sweep[:, index]) > 0).all()
    assert sweep[0, index] <= ranges[index, 0]
    assert sweep[-1, index] >= ranges[index, 1]
    assert (np.delete(np.ptp(sweep, axis=0) / np.ptp(ranges, axis=1), index) <= 0.15).all()


def test_extreme_control_combinations_give_valid_outlines(models):
    for corner in itertools.product((-1, 1), repeat=6):
        shape = compute_shape(models, 0.92, **dict(zip(CONTROLS, corner, strict=True)))
        lens = shapely.Polygon(shape.lens)
        outer = shapely.Polygon(shape.lens + compute_outline_normals(shape.lens) * shape.rim[:, None])
        assert lens.is_valid and outer.is_valid and outer.contains(lens), corner
        assert outer.bounds[0] > 2, corner
        assert lens.contains(shapely.Point(29, 0)), corner
        assert lens.area > 0.99 * lens.convex_hull.area, corner


def test_edits_are_additive_and_commutative(models):
    mean = models.compute_latent(glasses.Design())
    edits = glasses.Design({"size": 0.4}), glasses.Design({"cat_eye": -0.7}), glasses.Design(axes=[0, 1.5])
    combined = models.compute_latent(glasses.Design({"cat_eye": -0.7, "size": 0.4}, [0, 1.5]))
    assert np.allclose(combined - mean, sum(models.compute_latent(edit) - mean for edit in edits))


def test_axes_are_eigenvectors_of_within_face_scatter():
    rng = np.random.default_rng(0)
    latents = rng.normal(size=(4, 9, 12)) * np.arange(1, 13) + 100 * rng.normal(size=(4, 1, 12))
    w = np.hstack([(face - face.mean(0)).T for face in latents])
    values, vectors = np.linalg.eigh(w @ w.T)
    basis, spread = compute_principal_axes(latents)
    assert np.allclose(np.abs(basis[:5] @ vectors[:, ::-1][:, :5]), np.eye(5), atol=1e-5)
    assert np.allclose(spread[:5] ** 2 * 36, values[::-1][:5])


def test_fit_reproduces_builtin_subspace(models):
    fitted = glasses.fit_subspace()
    builtin = models.subspace
    assert len(fitted.template_coordinates) == len(list(BUILTIN_TEMPLATE_DIRECTORY.glob("*.png"))) >= 28
    assert np.allclose(fitted.basis @ fitted.basis.T, np.eye(len(fitted.basis)), atol=1e-6)
    assert np.allclose(fitted.mean, builtin.mean, atol=0.01)
    assert np.allclose(fitted.basis[:8], builtin.basis[:8], atol=0.01)
    assert fitted.labels[:8] == builtin.labels[:8]
    assert set(fitted.control_paths) == set(CONTROLS)


def test_tracing_recovers_known_circles(tmp_path):
    image = Image.new("L", (1500, 700), 255)
    drawer = ImageDraw.Draw(image)
    drawer.rectangle((75, 300, 1424, 339), 0)
    for x in (410, 1090):
        drawer.circle((x, 350), 280, 0)
        drawer.circle((x, 350), 250, 255)
    image.save(tmp_path / "round.png")
    shape = trace_template(read_template(tmp_path / "round.png"))
    width, _, roundness, squareness, cat_eye, rim = measure_shape(shape)
    assert (width, rim, shape.bridge_height, cat_eye) == pytest.approx((50, 3, 4, 0), abs=0.3)
    assert (roundness, squareness) == pytest.approx((1, np.pi / 4), abs=0.01)


def test_initialization_finds_root_or_nearest_bound(fitting):
    assert initialize_scale(lambda b: b**2 - 1.21, 0.5, 1.5) == pytest.approx(1.1, abs=0.005)
    assert (initialize_scale(lambda b: b, 0.5, 1.5), initialize_scale(lambda b: b - 2, 0.5, 1.5)) == (0.5, 1.5)
    shape = Shape.from_vector(fitting.compute_latent(glasses.Design()))
    assert shape.width_mm / fitting.face.width_mm == pytest.approx(0.94, abs=0.01)


def test_preset_style_matches_its_template(models):
    styles = load_preset_styles(models.subspace)
    assert len(styles) == 12
    for style, template in {"Hexagon": "hexagon", "Aviator": "aviator", "Cat-eye": "cat-eye"}.items():
        actual = shapely.Polygon(Shape.from_vector(models.compute_latent(styles[style])).lens)
        expected = shapely.Polygon(trace_template(read_template(BUILTIN_TEMPLATE_DIRECTORY / f"{template}.png")).lens)
        assert (actual & expected).area / (actual | expected).area > 0.98


def test_load_round_trips_and_rejects_truncated_or_newer_file(models, tmp_path, monkeypatch):
    path = tmp_path / "mine.safetensors"
    models.subspace.save(path)
    design = glasses.Design({"size": 0.3}, [1.0])
    assert np.array_equal(glasses.TryOn(subspace=path).compute_latent(design), models.compute_latent(design))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelError, match="damaged"):
        glasses.Subspace.load(path)
    with monkeypatch.context() as patch:
        patch.setattr("glasses.subspace.subspace.FORMAT_VERSION", 99)
        models.subspace.save(path)
    with pytest.raises(ModelError, match="newer"):
        glasses.Subspace.load(path)


def test_resolved_design_keeps_its_shape_after_refit(models, fitting, tmp_path):
    design = glasses.Design({"size": 0.4}, [0, 0, 1.0], material="gold")
    fitting.resolve(design).save(tmp_path / "mine.json")
    loaded = glasses.Design.load(tmp_path / "mine.json")
    refitted = glasses.TryOn(subspace=replace(models.subspace, mean=models.subspace.mean * 1.05))
    assert np.array_equal(refitted.compute_latent(loaded), fitting.compute_latent(design).round(2))  # saved to 0.01 mm
    wider = Shape.from_vector(refitted.compute_latent(loaded.with_settings(["size=1"])))
    assert measure_shape(wider)[0] > measure_shape(Shape.from_vector(fitting.compute_latent(design)))[0] + 2
    with pytest.raises(InputError, match="another subspace"):
        refitted.compute_latent(replace(loaded, shape=None))
