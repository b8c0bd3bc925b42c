"""The Train routes' access control, validation and limits, which do not depend on the page."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from eyebase.files import WEIGHTS_DIRECTORY
from eyebase.images.image_files import encode_image
from eyeforge.jobs.limits import PUBLIC_LIMITS
from eyeforge.jobs.manager import JobManager
from eyeforge.jobs.storage import JobState, find_jobs
from eyeforge.owner import OwnerCredentials
from eyeforge.ui.http.access import AccessMiddleware
from eyeforge.ui.train.routes import create_train_app
from glasses import Subspace
from glasses.subspace import subspace
from tests.support.frame_images import make_heart_templates
from tests.support.jobs import read_directory_tree, run_in_process

DEFAULT_SUBSPACE_PATH = WEIGHTS_DIRECTORY / "subspace-render.safetensors"
HEART_TEMPLATES = list(make_heart_templates(3).values())


@pytest.fixture
def public_manager(tmp_path):
    return JobManager(tmp_path / "jobs", public=True)


def create_client(manager, is_owner=True):
    """Return a client that has loaded the Train page. A public `manager` has no owner."""
    owner = None if manager.limits.public else OwnerCredentials(manager.directory.parents[1] / "owner-secret")
    app = AccessMiddleware(Starlette(routes=[Mount("/train", create_train_app(manager))]), owner)
    headers = {"Authorization": f"Bearer {owner.token}"} if owner and is_owner else {}
    client = TestClient(app, "http://127.0.0.1/train/", headers=headers)
    client.page_html = client.get("page").text
    return client


def upload_file(client, name, data, field="refit/frames"):
    return client.post(f"uploads/{field}", params={"name": name}, content=data)


def submit_refit(client):
    for data in HEART_TEMPLATES[:2]:
        upload_file(client, "heart.png", data)
    return client.post("start/refit", json={"collection": "own", "axes": 1})


def assert_error(response, expected_status, expected_message):
    assert response.status_code == expected_status and expected_message in response.json()["message"], response.text


def set_file_age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("is_public", [False, True])
def test_jobs_and_uploads_are_hidden_from_other_visitors(job_manager, public_manager, is_public):
    job_manager = public_manager if is_public else job_manager
    client = create_client(job_manager)
    other_client = create_client(job_manager, is_owner=False)
    job_id = submit_refit(client).json()["id"]
    upload_file(client, "secret.png", HEART_TEMPLATES[0])
    run_in_process(*find_jobs(job_manager.directory, "*/*"))
    initial_tree = read_directory_tree(job_manager.directory)
    assert other_client.get("jobs").json() == [] and "secret" not in other_client.get("page").text
    for path in (f"jobs/{job_id}/files/subspace.safetensors", "uploads/refit/frames/traced?name=secret.png"):
        assert client.get(path).headers["cache-control"] == "no-store" and client.get(path).is_success
        assert_error(other_client.get(path), 404, "no such job")
    for action in ("cancel", "delete", "resume", "use", "unuse"):
        assert_error(other_client.post(f"jobs/{job_id}/{action}"), 404, "no such job")
    other_client.delete("uploads/refit/frames")
    assert_error(client.post(f"jobs/{job_id}/delete", headers={"Sec-Fetch-Site": "cross-site"}), 403, "Another site")
    assert_error(client.get(f"jobs/{job_id}/files/report.json"), 404, "no such job")
    assert read_directory_tree(job_manager.directory) == initial_tree
    assert client.post(f"jobs/{job_id}/delete").is_success and not find_jobs(job_manager.directory, "*/*")


def test_invalid_input_is_rejected_before_a_job_starts(job_manager):
    client = create_client(job_manager)
    assert_error(client.post("start/refit", json={}), 400, "no frames")
    assert_error(upload_file(client, "notes.txt", b"hello"), 400, "notes.txt is not a picture")
    assert_error(upload_file(client, "cut.png", HEART_TEMPLATES[0][:900]), 400, "cut.png is cut off")
    assert_error(
        upload_file(client, "blank.png", encode_image(np.zeros((99, 300), np.uint8), ".png")),
        400,
        "blank.png shows nothing",
    )
    upload_file(client, "heart.png", HEART_TEMPLATES[0])
    assert_error(client.post("start/refit", json={"collection": "own"}), 400, "at least 2, not 1")
    for axes in (0, 33, 1.5, "many", "", "nan", [1]):
        assert_error(client.post("start/refit", json={"axes": axes}), 400, "whole number from 1 to 32")
    assert_error(client.post("start/refit", content=b"[1"), 400, "no form")
    assert_error(client.post("start/translator", json={}), 400, "no renders")
    assert client.get("jobs").json() == [] and "1 traced" in client.get("uploads/refit/frames").text
    public_client = create_client(job_manager, is_owner=False)
    public_client.cookies.clear()
    assert_error(public_client.post("start/refit", json={}), 400, "cookie")


def test_file_names_are_sanitized_deduplicated_and_escaped(job_manager):
    client = create_client(job_manager)
    names = "image.jpg", "image.jpg", "../../<b id=x>é.png", "again/image.jpg"
    for name, data in zip(names, [*HEART_TEMPLATES, HEART_TEMPLATES[0]], strict=True):
        assert upload_file(client, name, data).is_success
    stored_paths = sorted(path.split("/", 1)[1] for path in read_directory_tree(job_manager.directory))
    assert stored_paths == [f"draft-refit/frames/{name}.png" for name in ("<b id=x>é", "image 2", "image")]
    assert "<b id" not in client.get("uploads/refit/frames").text
    assert "2 traced" in client.delete("uploads/refit/frames", params={"name": "image 2.png"}).text


@pytest.mark.parametrize("is_public", [False, True])
def test_public_visitor_cannot_start_long_jobs_or_use_host_paths(job_manager, public_manager, is_public):
    client = create_client(public_manager if is_public else job_manager, is_owner=False)
    assert 'type="text"' not in client.page_html
    for job_type, field in {"translator": "renders", "saved-translator": "translator", "stylegan": "faces"}.items():
        assert f'data-kind="{job_type}"' not in client.page_html
        assert_error(upload_file(client, "a.png", HEART_TEMPLATES[0], f"{job_type}/{field}"), 403, "does not offer")
    for route in ("start/translator", "start/evaluation", "start/stylegan", "estimate/stylegan"):
        assert_error(client.post(route, json={}), 403, "does not offer")
    for source in (str(DEFAULT_SUBSPACE_PATH), "me/frames"):
        assert_error(client.post("start/subspace", json={"subspace": source}), 403, "no path or Hub id")
    assert submit_refit(client).is_success


def test_public_limits_are_enforced(public_manager):
    public_manager.limits = replace(PUBLIC_LIMITS, max_file_count=2, max_jobs_per_user=2, max_queue_length=3)
    client = create_client(public_manager)
    other_client = create_client(public_manager)
    assert_error(upload_file(client, "big.png", bytes(PUBLIC_LIMITS.max_file_bytes + 1)), 413, "over 10 MB")
    assert_error(upload_file(client, "big.png", iter([bytes(PUBLIC_LIMITS.max_file_bytes), b"1"])), 413, "over 10 MB")
    assert_error(
        upload_file(client, "wide.png", encode_image(np.zeros((4000, 7000), np.uint8), ".png")), 413, "25 megapixels"
    )
    assert submit_refit(client).is_success and submit_refit(client).is_success
    assert_error(submit_refit(client), 413, "keep 2 jobs")
    assert_error(upload_file(client, "third.png", HEART_TEMPLATES[2]), 413, "past 2 files")
    assert submit_refit(other_client).is_success
    assert_error(submit_refit(other_client), 503, "busy")


def test_only_public_jobs_and_staged_uploads_expire(job_manager, public_manager):
    for manager in (job_manager, public_manager):
        client = create_client(manager)
        submit_refit(client)
        upload_file(client, "abandoned.png", HEART_TEMPLATES[0])
        job = run_in_process(*find_jobs(manager.directory, "*/*"))
        manager.delete_expired()
        assert job.state is JobState.DONE and "abandoned" in client.get("page").text
        for path in job.directory.parent.iterdir():
            set_file_age(path, PUBLIC_LIMITS.job_ttl_seconds + 1)
        manager.delete_expired()
        assert job.directory.exists() == ("abandoned" in client.get("page").text) == (manager is job_manager)
    assert not read_directory_tree(public_manager.directory)


def test_unusable_subspace_file_is_rejected(public_manager, tmp_path, monkeypatch):
    client = create_client(public_manager)
    default_subspace = Subspace.load(DEFAULT_SUBSPACE_PATH)
    path = tmp_path / "s.safetensors"

    def import_subspace(new_subspace=None):
        if new_subspace:
            new_subspace.save(path)
        upload_file(client, "mine.safetensors", path.read_bytes(), "subspace/subspace")
        return client.post("start/subspace", json={})

    assert_error(import_subspace(replace(default_subspace, engine="stylegan")), 400, "only the render engine")
    assert_error(
        import_subspace(replace(default_subspace, mean=default_subspace.mean * 1e6)), 400, "does not describe frames"
    )
    with monkeypatch.context() as patch:
        patch.setattr(subspace, "FORMAT_VERSION", 99)
        default_subspace.save(path)
    assert_error(version_response := import_subspace(), 400, "mine.safetensors was saved by a newer")
    path.write_bytes(DEFAULT_SUBSPACE_PATH.read_bytes()[:500])
    assert_error(truncation_response := import_subspace(), 400, "mine.safetensors is damaged")
    assert str(tmp_path) not in version_response.text + truncation_response.text
    assert import_subspace(default_subspace).is_success
