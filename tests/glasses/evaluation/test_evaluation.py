"""The paper's tables, with untrained substitutes for ArcFace and Inception."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from scipy.linalg import sqrtm
from typer.testing import CliRunner

import glasses
from eyebase.errors import InputError
from eyebase.frechet import compute_frechet_distance
from eyebase.models.loader import MODELS_DIRECTORY_VARIABLE, compute_sha256
from eyeforge.cli import app
from glasses.evaluation import evaluate, load_tryon, scoring
from glasses.evaluation.identity import compute_arcface_alignment
from glasses.evaluation.inception import build_inception_network
from glasses.imaging.photo import transform_points
from glasses.landmarks import compute_eye_centres

pytestmark = pytest.mark.usefixtures("home", "hub")  # the mock Hub serves nothing


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    """An ArcFace that averages patches, and an Inception with random weights."""
    directory = tmp_path_factory.mktemp("models")
    graph = """<ir_version: 7, opset_import: ["" : 11]>
    patches (float[1, 3, 112, 112] face) => (float[1, 588] embedding) {
        pooled = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (face)
        embedding = Flatten (pooled)
    }"""
    onnx.save(onnx.parser.parse_model(graph), directory / "w600k_r50.onnx")
    torch.manual_seed(0)
    state = build_inception_network().state_dict()
    state |= {name: value * 6**0.5 for name, value in state.items() if value.ndim == 4}
    torch.save(state, directory / scoring.INCEPTION.filename, _use_new_zipfile_serialization=False)
    return directory


@pytest.fixture
def metric_networks(models_directory, monkeypatch):
    monkeypatch.setenv(MODELS_DIRECTORY_VARIABLE, str(models_directory))
    for name, file in (("ARCFACE", "w600k_r50.onnx"), ("INCEPTION", scoring.INCEPTION.filename)):
        monkeypatch.setattr(
            scoring, name, replace(getattr(scoring, name), sha256=compute_sha256(models_directory / file))
        )


def test_blending_improves_every_metric(installed_engine, metric_networks, faces):
    blended, unblended = (evaluate(load_tryon("stylegan", blend=blend), faces) for blend in (True, False))
    assert (blended.photos, blended.failure_rate, len(blended.notes)) == (2, 0, 2)
    assert 0 < blended.mse[0] < unblended.mse[0]
    assert 0 < blended.identity_distance[0] < unblended.identity_distance[0]
    assert 0 < blended.fid < unblended.fid


def test_edit_without_glasses_counts_as_a_failure_with_zero_distances(installed_engine, metric_networks, faces):
    subspace = glasses.TryOn("stylegan").subspace
    table = evaluate(glasses.TryOn("stylegan", replace(subspace, mean=0 * subspace.mean)), faces)
    assert (table.failure_rate, table.mse, table.identity_distance) == (1, (0, 0), (0, 0))
    assert table.fid == pytest.approx(0, abs=1e-6)


def test_command_reports_skipped_photos_and_unavailable_metrics(faces, tmp_path):
    command = f"evaluate tryon {faces} --no-initialize --set size=0.5 -o {tmp_path / 'table.json'}"
    stdout = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    table = json.loads((tmp_path / "table.json").read_text())
    assert "FID was not measured" in stdout and "b-worn.png" in stdout and f"{table['mse'][0]:.4f}" in stdout
    assert (table["version"], table["fid"], table["identity_distance"], table["failure_rate"]) == (1, None, None, 0)
    assert table["settings"]["initialize"] is False and table["settings"]["design"]["controls"] == {"size": 0.5}


def test_invalid_options_and_unusable_directories_are_rejected(faces, tmp_path):
    with pytest.raises(InputError, match="no blending to switch off"):
        load_tryon("render", blend=False)
    with pytest.raises(InputError, match="name a folder of faces"):
        evaluate(glasses.TryOn(), tmp_path / "absent")
    for path in sorted(faces.iterdir())[1:]:
        path.unlink()
    with pytest.raises(InputError, match="None of the 1 photos can be scored: No face"):
        evaluate(glasses.TryOn(), faces)


def test_arcface_alignment_maps_the_eyes_to_the_reference_points(photo_fitting):
    eyes = transform_points(
        compute_arcface_alignment(photo_fitting.face.landmarks_px), compute_eye_centres(photo_fitting.face.landmarks_px)
    )
    assert eyes == pytest.approx(np.array([[38.8, 52.2], [74, 52]]), abs=4)


def test_frechet_distance_matches_the_matrix_square_root_formula():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(60, 5))
    second = rng.normal(1, 2, (80, 5)) @ rng.normal(size=(5, 5))
    first_covariance = np.cov(first.T)
    second_covariance = np.cov(second.T)
    covariance_term = np.trace(
        first_covariance + second_covariance - 2 * sqrtm(first_covariance @ second_covariance).real
    )
    expected = np.square(first.mean(0) - second.mean(0)).sum() + covariance_term
    assert compute_frechet_distance(first, second) == pytest.approx(expected)
