"""Appearance discovery, the fitted subspace and its validation."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import glasses
from eyebase.errors import InputError, LimitError, OutputError, TrainingError
from glasses import stylegan
from glasses.design.controls import CONTROLS
from glasses.stylegan import FitConfig
from glasses.stylegan.engine import StyleGanEngine
from glasses.stylegan.fitting import time_estimate
from glasses.stylegan.fitting.pipeline import FitValidationError, fit_and_validate
from glasses.stylegan.fitting.validation import validate_subspace
from glasses.stylegan.latent_cache import LatentCache
from glasses.stylegan.training_faces import TrainingFaceSampler
from glasses.subspace.discovery import discover_latents
from glasses.subspace.subspace import compute_principal_axes
from tests.support import known_factors, small_networks
from tests.support.known_factors import FACE, SHAPE, KnownFactors

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture(scope="module")
def engine():
    return StyleGanEngine(KnownFactors(), "known")


@pytest.fixture(scope="module")
def training_faces(engine):
    sampler = TrainingFaceSampler(engine.networks, engine.output_parser, None)
    return [sampler.sample_face() for _ in range(3)]


@pytest.fixture(scope="module")
def subspace(engine, tmp_path_factory):
    return fit_and_validate(
        config=FitConfig(2, 1), cache_directory=tmp_path_factory.mktemp("latents"), base_engine=engine
    ).subspace


def test_fit_recovers_the_true_factors_despite_larger_face_variance(engine, training_faces, subspace):
    assert np.std([FACE @ engine.embed(face, None) for face in training_faces], 0).min() > 3 * subspace.spread[0]
    assert np.linalg.norm(subspace.basis[:6] @ SHAPE.T, axis=0).min() > 0.99
    assert np.abs(np.r_[subspace.basis[:6], [subspace.mean]] @ FACE.T).max() < 0.01
    assert subspace.mean @ known_factors.PRESENCE == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("index", range(6), ids=CONTROLS)
def test_control_changes_its_true_factor_and_little_else(index, engine, subspace):
    models = glasses.TryOn(engine, subspace)
    name = list(CONTROLS)[index]
    sweep = np.array([SHAPE @ models.compute_latent(glasses.Design({name: value})) for value in np.linspace(-1, 1, 9)])
    change = np.abs(sweep[-1] - sweep[0])
    assert (np.diff(sweep[:, index]) > 0).all() and change[index] > 2
    assert np.delete(change, index).max() < 0.2 * change[index]


def test_fit_learns_tint_and_arbitrary_colours(engine, subspace):
    models = glasses.TryOn(engine, subspace)
    assert models.compute_latent(glasses.Design(lens="tinted")) @ known_factors.TINT == pytest.approx(0.85, abs=0.05)
    colour = 20 + 205 * known_factors.COLOUR @ models.compute_latent(glasses.Design(colour="#b4501e"))
    assert colour == pytest.approx((180, 80, 30), abs=12)


@pytest.mark.parametrize("scale", [0.8, 1.0, 1.5])
def test_initialization_reaches_two_percent_frame_area_within_six_passes(
    scale, engine, training_faces, subspace, monkeypatch
):
    passes = []
    synthesize = engine.networks.synthesize
    monkeypatch.setattr(
        engine.networks, "synthesize", lambda *arguments: passes.append(arguments) or synthesize(*arguments)
    )
    scaled = replace(subspace, mean=subspace.mean * scale)
    renderer = engine.create_renderer(*training_faces[0])
    b = scaled.solve_b(renderer)
    assert len(passes) <= 6 and 0.5 < b < 1.5
    assert engine.parse_latent(renderer.latent + b * scaled.mean).frame_area_fraction == pytest.approx(0.02, rel=0.04)


def test_validation_removes_ineffective_controls_and_appearances(engine, training_faces, subspace):
    paths = subspace.control_paths
    zero_directions = dict.fromkeys(subspace.appearance_directions, 0 * subspace.mean)
    faulty_paths = {
        "size": paths["size"],
        "height": -paths["height"],
        "roundness": paths["roundness"][[0, 1, 7, 3, 4, 5, 6, 7, 8]],
        "squareness": 0.2 * paths["squareness"] + paths["thickness"],
    }
    faulty_subspace = replace(subspace, control_paths=faulty_paths, appearance_directions=zero_directions)
    validated = validate_subspace(engine, faulty_subspace, training_faces[:1], lambda *_: None).subspace
    assert list(validated.control_paths) == ["size"] and not validated.appearance_directions


def test_discovery_balances_templates_on_each_face(engine, training_faces):
    discovery = discover_latents(engine, training_faces[:2], small_networks.load_templates())
    assert discovery.glasses_latents.shape == (2, 21, 18 * 512)
    assert all(np.ptp(np.bincount(indices)) <= 2 for indices in discovery.template_indices)


def test_interrupted_discovery_resumes_with_identical_latents(engine, training_faces, tmp_path):
    def interrupt_after_two_batches(progress):
        if progress.done == 2:
            raise KeyboardInterrupt

    def run_discovery(model_sha256, on_progress=lambda *_: None):
        cached = StyleGanEngine(engine.networks, model_sha256, cache=LatentCache(tmp_path, model_sha256))
        initial_count = engine.networks.encoded_count
        discovery = discover_latents(cached, training_faces[:1], templates, on_progress)
        return discovery.glasses_latents, engine.networks.encoded_count - initial_count

    templates = small_networks.load_templates()
    with pytest.raises(KeyboardInterrupt):
        run_discovery("first", interrupt_after_two_batches)
    intact_file, truncated_file = sorted(tmp_path.iterdir())
    truncated_file.write_bytes(intact_file.read_bytes()[:500])
    resumed, resumed_passes = run_discovery("first")
    uninterrupted, passes = run_discovery("other networks")
    assert np.array_equal(resumed, uninterrupted) and resumed_passes == passes - 7


def test_approximate_svd_matches_the_exact_leading_axes(monkeypatch):
    latents = np.random.default_rng(0).normal(size=(12, 21, 300)) * 0.9 ** np.arange(300)
    basis, spread = compute_principal_axes(latents)
    monkeypatch.setattr("glasses.subspace.subspace._MAX_EXACT_SVD_SIZE", 100)
    approximate_basis, approximate_spread = compute_principal_axes(latents)
    assert np.allclose(np.abs(approximate_basis[:16] @ basis[:16].T), np.eye(16), atol=1e-4)
    assert np.allclose(approximate_spread[:16], spread[:16])


def test_sampler_returns_user_faces_first_and_records_rejections(engine, faces):
    sampler = TrainingFaceSampler(engine.networks, engine.output_parser, faces)
    assert [sampler.sample_face()[0].name for _ in range(3)] == ["c.png", "d.png", "a sample"]
    assert "No face was found in a-wall.png" in sampler.rejection_reasons[0]
    assert "b-worn.png wears" in sampler.rejection_reasons[1]
    for name in "cd":
        (faces / f"{name}.png").unlink()
    with pytest.raises(InputError, match="None of the 2 faces"):
        TrainingFaceSampler(engine.networks, engine.output_parser, faces).sample_face()


def test_sampler_rejects_generated_faces_with_glasses(subspace, monkeypatch):
    networks = KnownFactors()
    glasses_latent = torch.from_numpy(subspace.mean).view(18, 512) / 0.7
    bare_latent = torch.zeros(18, 512)
    samples = [glasses_latent, bare_latent]
    monkeypatch.setattr(networks, "map", lambda z: samples.pop(0))
    mocked_engine = StyleGanEngine(networks, "known")
    face = TrainingFaceSampler(networks, mocked_engine.output_parser, None).sample_face()
    assert not samples and abs(mocked_engine.embed(face, None) @ known_factors.PRESENCE) < 0.01


def write_zeroed_checkpoint(path, prefix):
    checkpoint = small_networks.build_checkpoint()
    checkpoint["state_dict"] |= {
        name: 0 * value for name, value in checkpoint["state_dict"].items() if name.startswith(prefix)
    }
    torch.save(small_networks.deduplicate_tensors(checkpoint), path)


def test_failed_validation_raises_and_keeps_the_installed_fit(small_checkpoint, home):
    write_zeroed_checkpoint(small_checkpoint, "decoder.to_rgbs.7.conv.weight")
    home.mkdir()
    stylegan.get_subspace_path().write_bytes(b"the last good fit")
    with pytest.raises(FitValidationError, match=r"on 0 of 1 validation faces, and it needs 90%.*failed\.jpg"):
        stylegan.fit(small_networks.load_templates(), config=FitConfig(1, 1))
    assert stylegan.get_subspace_path().read_bytes() == b"the last good fit"
    assert (home / "subspace-stylegan-failed.jpg").exists()


@pytest.mark.parametrize(
    ("prefix", "message"), [("decoder.noises", "no frontal face"), ("encoder.styles", "same latent")]
)
def test_untrained_networks_raise_and_leave_no_files(prefix, message, small_checkpoint, home, monkeypatch):
    monkeypatch.setattr("glasses.stylegan.training_faces._MAX_CONSECUTIVE_REJECTIONS", 2)
    write_zeroed_checkpoint(small_checkpoint, prefix)
    with pytest.raises(TrainingError, match=message):
        glasses.stylegan.fit(small_networks.load_templates(), config=FitConfig(1, 1))
    assert not stylegan.get_subspace_path().exists() and not list(home.glob("latents/*"))


def test_invalid_arguments_are_rejected_before_any_download(hub, tmp_path):
    templates = small_networks.load_templates()
    (tmp_path / "file").touch()
    for name in ("fit.png", "file/fit.safetensors"):
        with pytest.raises(OutputError):
            stylegan.fit(templates, output_path=tmp_path / name)
    with pytest.raises(InputError, match="name a folder of faces"):
        glasses.fit_subspace(templates, "stylegan", tmp_path / "absent")
    with pytest.raises(LimitError, match="at most 2000"):
        FitConfig.from_face_count(70_000)
    assert not hub.requests


def test_estimate_includes_encoder_passes_and_download_size(hub, monkeypatch):
    monkeypatch.setattr(
        time_estimate,
        "measure_throughput",
        lambda device: time_estimate.NetworkThroughput(encoder_seconds=100.0, synthesis_seconds=0.0),
    )
    estimate = stylegan.estimate_fit(FitConfig(24, 20))
    assert estimate.seconds / 100 == pytest.approx(24 * 30 + 20, abs=1)
    assert "24 faces" in str(estimate) and "download of 1.2 GB" in str(estimate) and not hub.requests
