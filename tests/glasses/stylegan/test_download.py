"""Downloading the checkpoint from a mock Hub, and the path from an empty home directory to a rendered image."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import constants

import glasses
from eyebase.errors import ModelError
from eyebase.files import HOME_VARIABLE
from glasses import stylegan
from glasses.face.parser import parse_glasses
from glasses.imaging.photo import Photo
from glasses.stylegan import installation
from glasses.subspace.subspace import HUB_FILE
from tests.support import small_networks

pytestmark = pytest.mark.usefixtures("home")

E4E = installation.E4E


@pytest.fixture
def checkpoint_bytes(hub, monkeypatch, tmp_path):
    """Serve the small checkpoint in place of the published one."""
    data = small_networks.write_checkpoint(tmp_path / "served.pt").read_bytes()
    monkeypatch.setattr(installation, "E4E", replace(E4E, sha256=hashlib.sha256(data).hexdigest()))
    monkeypatch.setattr("huggingface_hub.file_download.time.sleep", lambda seconds: None)
    hub.put_file(E4E.repo, E4E.filename, data)
    return data


def test_download_fit_validate_and_edit(hub, checkpoint_bytes, home, photo):
    assert "has not been fitted" in stylegan.get_unavailable_reason()
    with pytest.raises(ModelError, match="has not been fitted"):
        glasses.TryOn("stylegan")
    assert not hub.requests

    progress = []
    result = stylegan.fit(
        small_networks.load_templates(), on_progress=progress.append, config=small_networks.TINY_CONFIG
    )
    stages = [update.stage for update in progress]
    fractions = [update.fraction for update in progress]
    assert stages[0] == "Downloading the networks" and fractions == sorted(fractions) and fractions[-1] == 1
    assert "on 1 of 1 validation faces" in result.notes[1]
    assert {path for path in home.rglob("*") if path.is_file()} == {
        stylegan.get_subspace_path(),
        installation.get_contact_sheet_path(stylegan.get_subspace_path()),
    }
    assert stylegan.get_unavailable_reason() is None

    hub.requests.clear()
    models = glasses.TryOn("stylegan")
    assert models.engine is stylegan.get_shared_engine() and not hub.requests
    assert set(models.subspace.control_paths) == set(small_networks.SUPPORTED_CONTROLS) == {"size", "thickness"}
    assert set(models.subspace.appearance_directions) == set(installation.CAPABILITIES.learned_appearances) - {"tinted"}
    fitting = models.prepare(photo)
    thin, thick = (fitting.render(glasses.Design({"thickness": value})) for value in (-0.7, 0.7))
    assert thick.image.shape == photo.shape and parse_glasses(Photo(thick.image), fitting.face).has_glasses
    assert (thick.labels == 1).sum() > 1.5 * (thin.labels == 1).sum() > 0
    coloured = fitting.render(glasses.Design(colour="blue"))
    red, green, blue = np.median(coloured.image[coloured.labels == 1], 0)
    assert blue > max(red, green) + 40


@pytest.mark.parametrize("fault", ["offline", "forbidden", "truncated", "wrong hash"])
def test_failed_download_raises_and_can_be_retried(fault, hub, checkpoint_bytes, monkeypatch, photo_fitting):
    with monkeypatch.context() as patch:
        if fault == "offline":
            patch.setattr(constants, "HF_HUB_OFFLINE", True)
        elif fault == "forbidden":
            patch.setitem(hub.repo_errors, E4E.repo, 403)
        elif fault == "truncated":
            patch.setattr(hub, "truncate_after_bytes", 1000)
        else:
            hub.put_file(E4E.repo, E4E.filename, checkpoint_bytes[::-1])
        with pytest.raises(ModelError, match="wrong SHA-256" if fault == "wrong hash" else "did not serve"):
            stylegan.get_shared_engine()
    assert installation.needs_download() and photo_fitting.render().labels.any()
    hub.put_file(E4E.repo, E4E.filename, checkpoint_bytes)
    assert stylegan.get_shared_engine().model_sha256 == installation.E4E.sha256


def test_download_falls_back_to_the_mirror(hub, checkpoint_bytes):
    hub.repo_errors[E4E.repo] = 403
    hub.put_file(*E4E.mirrors[0], checkpoint_bytes)
    assert installation.find_checkpoint().path.read_bytes() == checkpoint_bytes


def test_insufficient_memory_is_reported_before_the_download(hub, checkpoint_bytes, monkeypatch):
    monkeypatch.setattr("glasses.stylegan.memory.get_available_bytes", lambda: 1_000_000_000)
    with pytest.raises(ModelError, match=r"needs 1\.8 GB"):
        stylegan.get_shared_engine()
    assert not hub.requests


def test_subspace_variable_accepts_a_hub_id(hub, installed_engine, monkeypatch, home):
    fitted = glasses.Subspace.load(stylegan.get_subspace_path())
    hub.put_file("shop/frames", HUB_FILE, stylegan.get_subspace_path().read_bytes())
    monkeypatch.setenv(HOME_VARIABLE, str(home))
    monkeypatch.setenv(installation.SUBSPACE_VARIABLE, "shop/frames")
    assert glasses.TryOn("stylegan").subspace.hash == fitted.hash
    monkeypatch.setenv(installation.SUBSPACE_VARIABLE, "hf://shop/absent")
    assert "did not serve" in stylegan.get_unavailable_reason()
