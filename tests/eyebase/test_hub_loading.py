"""Loading models from the Hub with the real client: references, errors, hashes and progress."""

import hashlib
import logging
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter

from eyebase.errors import ModelError
from eyebase.files import HOME_VARIABLE, WEIGHTS_DIRECTORY
from eyebase.models.loader import ModelFile, fetch_model
from eyeseg import Segmenter, Translator
from eyeseg.evaluation.features import RESNET
from glasses import Subspace
from tests.support.jobs import read_directory_tree

SUBSPACE = WEIGHTS_DIRECTORY / "subspace-render.safetensors"
WEIGHT_BYTES = b"the published weights"
MODEL = ModelFile("lab/network", "network.bin", hashlib.sha256(WEIGHT_BYTES).hexdigest())


@pytest.fixture(autouse=True)
def empty_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "home"))
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries


@pytest.mark.parametrize("load", [Subspace.load, Translator.load, Segmenter.load])
@pytest.mark.parametrize("path", ["runs/mine", "patients/smith@2", "out/mine.safetensors"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, load, path):
    with pytest.raises(ModelError, match=path) as error:
        load(path)
    assert set(hub.requests) <= {("GET", "/api/models?filter=eyeforge")}
    assert (f"write hf://{path}" in str(error.value)) != path.endswith(".safetensors")


def test_a_mistyped_name_in_an_existing_directory_makes_no_request(hub):
    Path("runs").mkdir()
    with pytest.raises(ModelError, match="no translator 'runs/mine'"):
        Translator.load("runs/mine")
    assert not hub.requests


def test_a_repository_without_the_tag_needs_the_scheme_until_it_is_cached(hub, monkeypatch):
    hub.put_file("shop/frames", "subspace.safetensors", SUBSPACE.read_bytes(), tags=())
    with pytest.raises(ModelError, match="write hf://shop/frames"):
        Subspace.load("shop/frames")
    expected = Subspace.load("hf://shop/frames").hash
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Subspace.load("shop/frames").hash == expected == Subspace.load(SUBSPACE).hash


@pytest.mark.parametrize("scheme", ["", "hf://"])
def test_a_revision_selects_its_commit(hub, scheme):
    revision = hub.put_file("shop/frames", "subspace.safetensors", SUBSPACE.read_bytes())
    hub.put_file("shop/frames", "subspace.safetensors", b"a later, damaged file")
    assert Subspace.load(f"{scheme}shop/frames@{revision}").hash == Subspace.load(SUBSPACE).hash
    with pytest.raises(ModelError, match="no such revision"):
        Subspace.load(f"{scheme}shop/frames@v9")


@pytest.mark.parametrize("uri", ["hf://frames", "hf://shop/frames@", "hf://datasets/shop/frames", "hf://shop/frames/x"])
def test_a_malformed_reference_is_rejected(hub, uri):
    with pytest.raises(ModelError, match="not a model repository"):
        Subspace.load(uri)
    assert not hub.requests


@pytest.mark.parametrize(
    ("hub_error", "cause"),
    [
        ((404, "RepoNotFound"), "no such repository, or it is private"),
        ((404, "EntryNotFound"), "no such file"),
        ((403, "GatedRepo"), "gated"),
        (403, "denies access"),
        (429, "request rate"),
        (503, "HTTP 503"),
    ],
)
def test_each_hub_error_names_its_cause(hub, hub_error, cause):
    hub.repo_errors[MODEL.repo] = hub_error
    with pytest.raises(ModelError, match=cause):
        fetch_model(MODEL)


def test_offline_mode_a_closed_port_and_an_unwritable_cache_name_their_causes(hub, monkeypatch):
    hub.put_file(MODEL.repo, MODEL.filename, WEIGHT_BYTES)
    Path("file").touch()
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        template = f"http://127.0.0.1:{closed_port.getsockname()[1]}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        for name, value, cause in [
            ("HF_HUB_OFFLINE", True, "HF_HUB_OFFLINE is set"),
            ("HUGGINGFACE_CO_URL_TEMPLATE", template, "connection failed"),
            ("HF_HUB_CACHE", "file/hub", "cache cannot be written"),
        ]:
            with monkeypatch.context() as patch, pytest.raises(ModelError, match=cause):
                patch.setattr(constants, name, value)
                fetch_model(MODEL)


def test_a_failed_hash_check_leaves_the_shared_cache_unchanged(hub):
    hub.put_file(MODEL.repo, MODEL.filename, b"another program's version")
    hf_hub_download(MODEL.repo, MODEL.filename)
    before = read_directory_tree(Path(constants.HF_HUB_CACHE))
    with pytest.raises(ModelError, match="wrong SHA-256"):
        fetch_model(MODEL)
    assert read_directory_tree(Path(constants.HF_HUB_CACHE)) == before

    hub.put_file(MODEL.repo, MODEL.filename, WEIGHT_BYTES)
    assert fetch_model(MODEL).read_bytes() == WEIGHT_BYTES
    hub.requests.clear()
    assert fetch_model(MODEL).read_bytes() == WEIGHT_BYTES and not hub.requests
    assert read_directory_tree(Path(constants.HF_HUB_CACHE)) == before


def test_a_third_party_model_is_requested_at_its_pinned_commit(hub):
    hub.put_file(RESNET.repo, RESNET.filename, b"a later version")
    hub.repos[RESNET.repo].revisions["491b427b45c94c7fb0e78b5474cc919aff584bbf"] = {RESNET.filename: WEIGHT_BYTES}
    assert fetch_model(replace(RESNET, sha256=MODEL.sha256)).read_bytes() == WEIGHT_BYTES


def test_the_clients_xet_reporter_can_drive_the_progress_bar(hub, monkeypatch, tmp_path):
    def download_with_xet(*_, tqdm_class, **__):
        options = {"reconstruction_desc": "", "total": 100, "log_level": logging.WARNING, "tqdm_class": tqdm_class}
        with XetDownloadProgressReporter(**options) as reporter:
            for byte_count in (40, 100):
                report = SimpleNamespace(
                    total_bytes=100,
                    total_bytes_completed=byte_count,
                    total_bytes_completion_rate=1.0,
                    total_transfer_bytes_completed=byte_count,
                    total_transfer_bytes_completion_rate=1.0,
                )
                reporter.update_progress(report)
        (tmp_path / "downloaded").write_bytes(WEIGHT_BYTES)
        return tmp_path / "downloaded"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_with_xet)
    progress = []
    fetch_model(MODEL, lambda update: progress.append((update.done, update.total)))
    assert progress == [(40, 100), (100, 100)]
