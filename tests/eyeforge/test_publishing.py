"""Publishing to the Hub and loading from it, through the real client."""

import re
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import ModelCard
from safetensors.numpy import save_file
from typer.testing import CliRunner

from benchmarks.harness import ROOT
from eyebase.errors import EyeforgeError, ModelError
from eyebase.files import WEIGHTS_DIRECTORY
from eyeforge.cli import app
from eyeforge.publishing import publish_model
from eyeseg import Translator
from glasses import Subspace

SUBSPACE_PATH = WEIGHTS_DIRECTORY / "subspace-render.safetensors"
TRANSLATOR_PATH = WEIGHTS_DIRECTORY / "eye-translator-infrared.safetensors"


@pytest.fixture
def authenticated_hub(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    return hub


def test_publish_command_uploads_a_subspace_that_loads_by_hub_id(authenticated_hub):
    command = ["publish", str(SUBSPACE_PATH), "me/frames", "--license", "mit", "--data", "Drawn: <by me> {{ 1 }}"]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.stdout.strip() == f"{authenticated_hub.url}/me/frames", result.stderr
    repo = authenticated_hub.repos["me/frames"]
    shipped = Subspace.load(SUBSPACE_PATH)
    card = ModelCard(repo.files["README.md"].decode())
    assert repo.private and card.data.license == "mit"
    assert "Drawn: <by me> {{ 1 }}" in card.text and shipped.hash in card.text
    assert f"{len(shipped.template_coordinates)} frame templates" in card.text
    assert Subspace.load("me/frames").hash == shipped.hash


def test_printed_and_card_reference_is_pinned_to_a_commit(authenticated_hub, tmp_path):
    original = Subspace.load(SUBSPACE_PATH)
    result = CliRunner().invoke(app, ["publish", str(SUBSPACE_PATH), "me/frames"])
    reference = re.search(r"--subspace (\S+)", authenticated_hub.repos["me/frames"].files["README.md"].decode())[1]
    replace(original, mean=original.mean * 1.01).save(tmp_path / "next.safetensors")
    publish_model(tmp_path / "next.safetensors", "me/frames", update=True)
    assert Subspace.load(reference).hash == original.hash != Subspace.load("me/frames").hash
    assert re.fullmatch(r"hf://me/frames@[0-9a-f]{40}", reference) and reference in result.stderr


def test_only_the_model_file_of_a_run_directory_is_published(authenticated_hub, tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(TRANSLATOR_PATH.read_bytes())
    (tmp_path / "samples.png").write_bytes(b"real people's eyes")
    publish_model(tmp_path, "me/camera", public=True)
    files = authenticated_hub.repos["me/camera"].files
    assert set(files) == {".gitattributes", "README.md", "model.safetensors"}
    monkeypatch.delenv("HF_TOKEN")
    loaded = Translator.load("me/camera")
    assert loaded.sha256 == Translator.load(TRANSLATOR_PATH).sha256 and loaded.sha256 in files["README.md"].decode()


def test_private_repository_requires_a_token(authenticated_hub, monkeypatch):
    publish_model(SUBSPACE_PATH, "me/frames")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(ModelError, match="me/frames"):
        Subspace.load("me/frames")


def test_existing_repository_is_overwritten_only_with_update(authenticated_hub):
    authenticated_hub.put_file("me/frames", "subspace.safetensors", b"older")
    with pytest.raises(EyeforgeError, match="--update"):
        publish_model(SUBSPACE_PATH, "me/frames")
    assert authenticated_hub.repos["me/frames"].files["subspace.safetensors"] == b"older"
    publish_model(SUBSPACE_PATH, "me/frames", update=True)
    assert authenticated_hub.repos["me/frames"].files["subspace.safetensors"] == SUBSPACE_PATH.read_bytes()


@pytest.mark.parametrize(
    ("source", "repo", "licence", "expected_message"),
    [
        (SUBSPACE_PATH, "frames", "mit", "owner/name"),
        (SUBSPACE_PATH, "another/frames", "mit", "denies access"),
        (SUBSPACE_PATH, "me/frames", "MIT licence", "does not know that licence"),
        (ROOT / "run", "me/frames", "mit", "neither a subspace nor a translator"),
        (ROOT / "absent", "me/frames", "mit", "no file or directory"),
    ],
)
def test_invalid_arguments_raise_and_create_no_repository(authenticated_hub, source, repo, licence, expected_message):
    with pytest.raises(EyeforgeError, match=expected_message):
        publish_model(source, repo, licence=licence)
    assert not authenticated_hub.repos


@pytest.mark.parametrize(
    ("commit_error", "expected_message"),
    [((403, "StorageLimitReached"), "storage is full"), ((402, ""), "limit of its plan")],
)
def test_failed_commit_deletes_only_a_newly_created_repository(authenticated_hub, commit_error, expected_message):
    authenticated_hub.put_file("me/older", "subspace.safetensors", b"older")
    authenticated_hub.commit_error = commit_error
    for repo in ("me/frames", "me/older"):
        with pytest.raises(EyeforgeError, match=expected_message):
            publish_model(SUBSPACE_PATH, repo, update=True)
    assert list(authenticated_hub.repos) == ["me/older"]


def test_no_request_is_sent_without_a_token_or_for_an_unknown_model_type(hub, tmp_path):
    with pytest.raises(EyeforgeError, match="not signed in"):
        publish_model(SUBSPACE_PATH, "me/frames")
    save_file({"x": np.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(ModelError):
        publish_model(tmp_path / "other.safetensors", "me/frames")
    assert not hub.requests


def test_truncated_download_does_not_corrupt_the_cache(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
    hub.put_file("me/frames", "subspace.safetensors", SUBSPACE_PATH.read_bytes())
    hub.truncate_after_bytes = 1000
    with pytest.raises(ModelError, match="did not serve"):
        Subspace.load("me/frames")
    hub.truncate_after_bytes = None
    assert Subspace.load("me/frames").hash == Subspace.load(SUBSPACE_PATH).hash
