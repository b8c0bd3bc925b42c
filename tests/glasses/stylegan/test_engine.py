"""Alignment, template overlay, blending, and the engine through the API and the command line."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import glasses
from eyebase.errors import FaceError, InputError, ModelError
from eyeforge.cli import app
from glasses import stylegan
from glasses.engines import RenderParameters
from glasses.face.alignment import GLASSES_WINDOW, compute_alignment, crop_aligned_face
from glasses.face.parser import parse_glasses
from glasses.imaging.photo import Photo, transform_points
from glasses.landmarks import FACE_SIDES, compute_eye_centres
from glasses.stylegan.blending import PhotoBlender
from glasses.stylegan.fitting import time_estimate
from glasses.stylegan.template_overlay import overlay_template
from glasses.stylegan.training_faces import measure_largest_face
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, read_template
from tests.support import small_networks

pytestmark = pytest.mark.usefixtures("home")


def align_photo(path):
    """Return the photo and its face's alignment matrix."""
    photo = Photo(path)
    return photo, compute_alignment(measure_largest_face(photo).landmarks_px)


def test_alignment_is_near_identity_on_ffhq_aligned_faces(shared_data):
    paths = [
        path for path in sorted((shared_data / "faces/stylegan2/bare").iterdir()) if Image.open(path).width == 1024
    ]
    eyes = np.array([[384.0, 485], [640, 485]])
    assert np.median([np.abs(transform_points(align_photo(path)[1], eyes) - eyes).max() for path in paths[:7]]) < 8


def test_alignment_is_invariant_to_rotation_and_scale(photo_fitting):
    points = photo_fitting.face.landmarks_px
    transform = cv2.getRotationMatrix2D((10, 20), 70, 2.5)
    assert np.allclose(
        transform_points(compute_alignment(transform_points(transform, points)), transform_points(transform, points)),
        transform_points(compute_alignment(points), points),
    )


def test_overlay_spans_the_face_width_with_the_eyes_inside_the_lenses(photo_fitting):
    points = transform_points(compute_alignment(photo_fitting.face.landmarks_px), photo_fitting.face.landmarks_px) / 4
    white = np.full((256, 256, 3), 255, np.uint8)
    template = read_template(BUILTIN_TEMPLATE_DIRECTORY / "rectangle.png")
    black, dark, red = (
        overlay_template(white, points, RenderParameters(template, appearance))
        for appearance in ("black", "tinted", "red")
    )
    columns = np.flatnonzero((black[..., 0] < 200).any(0))
    assert np.ptp(columns) + 1 == pytest.approx(np.ptp(points[FACE_SIDES, 0]), abs=2)
    assert columns.mean() + 0.5 == pytest.approx(compute_eye_centres(points)[:, 0].mean(), abs=1.5)
    for x, y in compute_eye_centres(points).astype(int):
        assert black[y, x, 0] == 255 and dark[y, x, 0] < 70
    assert (red[black[..., 0] == 20] == (225, 20, 20)).all()


@pytest.mark.parametrize(
    ("source_name", "target_name"),
    [("eyeglasses/0003", "0001"), ("eyeglasses/0102", "0002"), ("sunglasses/0031", "0014")],
)
def test_blending_transfers_glasses_to_another_face_without_a_seam(
    source_name, target_name, shared_data, small_checkpoint
):
    directory = shared_data / "faces/stylegan2"
    is_tinted = source_name.startswith("sun")
    source = crop_aligned_face(*align_photo(directory / f"{source_name}.jpg"), GLASSES_WINDOW)
    segmentation = stylegan.get_shared_engine().output_parser.parse(source)
    photo = Photo(directory / f"bare/{target_name}.jpg")
    result = glasses.Result(photo, PhotoBlender(photo, np.eye(2, 3)).blend_glasses(source, segmentation, is_tinted))
    before, after, labels = (x[GLASSES_WINDOW.slices] for x in (photo.get_pixels(), result.image, result.labels))
    distance_inside_lens, distance_outside_glasses = (
        cv2.distanceTransform(np.uint8(x), cv2.DIST_L2, 5) for x in (labels == 2, labels == 0)
    )
    assert np.abs(after - 1.0 * source)[labels == 1].mean() < 6
    assert np.array_equal(after[distance_outside_glasses > 70], before[distance_outside_glasses > 70])
    assert np.abs(after - 1.0 * (source if is_tinted else before))[distance_inside_lens > 32].mean() < 0.5
    # A seam is a change of tone in the ring where the two images are blended.
    ring = (distance_outside_glasses > 14) & (distance_outside_glasses < 40)
    blended_error, unblended_error = (
        np.abs(cv2.GaussianBlur(x - 1.0 * before, (0, 0), 3))[ring].mean() for x in (after, source)
    )
    assert blended_error < 4 and blended_error < unblended_error / 6


def test_render_on_a_rotated_photo_covers_the_eyes_and_preserves_distant_pixels(installed_engine, photo):
    fitting = glasses.TryOn("stylegan").prepare(photo)
    result = fitting.render()
    eyes = compute_eye_centres(fitting.face.landmarks_px)
    for x, y in eyes.astype(int):
        assert result.labels[y, x] == 2 and np.array_equal(result.image[y, x], photo[y, x])
    is_far = cv2.distanceTransform(np.uint8(result.labels == 0), cv2.DIST_L2, 5) > 0.3 * np.ptp(eyes[:, 0])
    assert np.array_equal(result.image[is_far], photo[is_far])
    detected = parse_glasses(Photo(result.image), fitting.face).compute_label_map(fitting.photo, fitting.face) > 0
    assert (detected & (result.labels > 0)).sum() > 0.9 * (detected | (result.labels > 0)).sum()
    close_up = fitting.close_up(200)
    assert close_up.b == fitting.b and close_up.render().labels.any()


def test_render_handles_a_face_at_the_image_border(installed_engine, photo, photo_fitting):
    left, top = (photo_fitting.face.landmarks_px.min(0) - 6).astype(int)
    assert (glasses.TryOn("stylegan").prepare(photo[top:, left:]).render().labels == 1).sum() > 500


def test_unsupported_options_are_rejected_by_name(installed_engine, photo):
    models = glasses.TryOn("stylegan")
    for setting in ("material=gold", "rim=half", "lens=mirror", "lens=tinted", "cat_eye=0.5"):
        with pytest.raises(InputError, match=f"does not offer '{setting.partition('=')[0]}"):
            models.compute_latent(glasses.Design().with_settings([setting]))
    with pytest.raises(InputError, match="pd_mm"):
        models.prepare(photo, pd_mm=63)


def test_render_raises_if_the_generator_draws_no_glasses(installed_engine, photo):
    subspace = glasses.TryOn("stylegan").subspace
    with pytest.raises(FaceError, match="drew no glasses"):
        glasses.TryOn("stylegan", replace(subspace, mean=0 * subspace.mean)).prepare(photo).render()


def test_subspace_requires_the_checkpoint_it_was_validated_with(installed_engine):
    subspace = glasses.TryOn("stylegan").subspace
    for sha256 in ("", "0" * 64):
        with pytest.raises(ModelError, match="has not passed validation"):
            glasses.TryOn("stylegan", replace(subspace, model_sha256=sha256))
    with pytest.raises(ModelError, match="is for the stylegan engine"):
        glasses.TryOn("render", subspace)


def test_get_unavailable_reason_does_not_import_pytorch(installed_engine):
    code = (
        "import sys, glasses.face.parser, glasses.stylegan\n"
        "exit(glasses.stylegan.get_unavailable_reason() or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_fit_and_try_on_from_the_command_line(small_checkpoint, faces, tmp_path, monkeypatch):
    monkeypatch.setattr(stylegan.FitConfig, "validation_face_count", 1)
    monkeypatch.setattr(time_estimate, "NetworkWidths", lambda: small_networks.WIDTHS)
    # Bypass the cache, which would keep the small networks' timings for other tests.
    monkeypatch.setattr(time_estimate, "measure_throughput", time_estimate.measure_throughput.__wrapped__)
    (templates := tmp_path / "frames").mkdir()
    for template in small_networks.load_templates():
        Image.fromarray(255 - template.mask).save(templates / f"{template.name}.png")
    run = CliRunner().invoke
    subspace_path = tmp_path / "mine.safetensors"
    with small_networks.mock_validation():
        fit_result = run(
            app,
            f"fit {templates} --engine stylegan --faces {faces} --count 1 -o {subspace_path}",
            catch_exceptions=False,
        )
    assert min(time_estimate.measure_throughput(stylegan.get_shared_engine().networks.device)) > 0
    assert "takes about" in fit_result.stderr
    assert "1 of your faces" in fit_result.stdout and "2 of your images were skipped" in fit_result.stdout
    assert (tmp_path / "mine-check.jpg").exists() and not stylegan.get_subspace_path().exists()
    tryon_result = run(
        app, f"tryon {faces / 'c.png'} -o {tmp_path / 'me.png'} --engine stylegan --subspace {subspace_path}"
    )
    assert tryon_result.exit_code == 0 and Image.open(tmp_path / "me.png").size == Image.open(faces / "c.png").size
    assert "add -o" in str(run(app, "fit").exception)
