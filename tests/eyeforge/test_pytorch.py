"""Jobs in an app that `./run` started without PyTorch."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.harness import ROOT, running_app
from eyebase.errors import ModelError
from eyebase.files import WEIGHTS_DIRECTORY
from eyeforge.engine_loader import StyleGanLoader
from eyeforge.jobs.job_types import JOB_TYPES
from eyeforge.jobs.storage import JobState
from eyeforge.pytorch import INSTALLER_VARIABLE, INSTALLING_MESSAGE
from eyeforge.ui.train.views import render_job_cards
from glasses import stylegan
from tests.support.jobs import stage_uploads, wait_for_job, wait_until
from tests.support.train_page import open_train_form, wait_for_job_card

INSTALLER_SCRIPT = """#!/bin/sh
cd "$(dirname "$0")" && touch started
until [ -e exit-code ]; do sleep 0.05; done
[ "$(cat exit-code)" = 1 ] && echo "No route to the index" >&2 && exit 1
touch installed
"""
SUBMIT_RENDER_JOBS_SCRIPT = f"""
from eyeforge.jobs.user_service import UserJobService
from eyeforge.jobs.manager import JobManager, get_jobs_directory
from tests.support.jobs import submit_small_refit
job_service = UserJobService(JobManager(get_jobs_directory(), public=False))
submit_small_refit(job_service)
job_service.submit_job("subspace", {{"subspace": "{WEIGHTS_DIRECTORY / "subspace-render.safetensors"}"}})
"""


@dataclass
class FakeInstaller:
    directory: Path

    def has_started(self):
        return (self.directory / "started").exists()

    def finish(self, exit_code=0):
        (self.directory / "next").write_text(str(exit_code))
        (self.directory / "next").replace(self.directory / "exit-code")


@pytest.fixture
def installer(tmp_path, monkeypatch):
    """A fake installer. Child processes cannot import PyTorch until it has succeeded."""
    blocker_directory = Path(__file__).parents[1] / "support" / "pytorch_blocker"
    (directory := tmp_path / "installer").mkdir()
    (directory / "run").write_text(INSTALLER_SCRIPT)
    (directory / "run").chmod(0o700)
    monkeypatch.syspath_prepend(blocker_directory)
    monkeypatch.setenv("PYTHONPATH", f"{blocker_directory}{os.pathsep}{ROOT}")
    monkeypatch.setenv("PYTORCH_STAMP", str(directory / "installed"))
    monkeypatch.setenv(INSTALLER_VARIABLE, str(directory / "run"))
    installer = FakeInstaller(directory)
    yield installer
    installer.finish(1)


def test_render_jobs_neither_import_nor_install_pytorch(job_manager, job_service, installer):
    installer.finish(1)
    subprocess.run([sys.executable, "-c", SUBMIT_RENDER_JOBS_SCRIPT], check=True)
    with job_manager.run_queues():
        assert [wait_for_job(job) for job in job_service.list_jobs()] == [JobState.DONE, JobState.DONE]
    assert not installer.has_started()


@pytest.mark.parametrize("type_name", sorted(JOB_TYPES.keys() - {"refit", "subspace"}))
def test_other_job_types_install_pytorch_before_validation_and_estimates(job_service, installer, type_name):
    installer.finish(1)
    with pytest.raises(ModelError, match="could not be installed"):
        job_service.submit_job(type_name, {})
    if JOB_TYPES[type_name].has_estimate:
        with pytest.raises(ModelError, match="could not be installed"):
            JOB_TYPES[type_name].estimate_duration({})


def test_interrupted_job_installs_pytorch_and_resumes_after_a_failed_installation(
    job_manager, job_service, tiny_translator, request
):
    stage_uploads(job_service, "saved-translator", "translator", {"mine.safetensors": tiny_translator.read_bytes()})
    job = job_service.submit_job("saved-translator", {})
    job.change_state(JobState.QUEUED, JobState.RUNNING)
    installer = request.getfixturevalue("installer")
    with job_manager.run_queues():
        wait_until(installer.has_started)
        assert INSTALLING_MESSAGE in render_job_cards(job_service)[0]["parts"]["status"]
        installer.finish(1)
        assert wait_for_job(job) is JobState.STOPPED and "could not be installed" in job.message
        wait_until(lambda: "No route to the index" in job.read_log_tail())
        installer.finish()
        job_service.resume_job(job)
        assert wait_for_job(job) is JobState.DONE, job.read_log_tail()


def test_opening_a_stylegan_subspace_installs_pytorch_in_the_worker(
    job_manager, job_service, installed_engine, installer
):
    stage_uploads(job_service, "subspace", "subspace", {"mine.safetensors": stylegan.get_subspace_path().read_bytes()})
    job = job_service.submit_job("subspace", {})
    installer.finish(1)
    with job_manager.run_queues():
        assert wait_for_job(job) is JobState.STOPPED and "could not be installed" in job.message


def test_stylegan_loader_installs_pytorch_and_reports_it(installed_engine, installer, monkeypatch):
    monkeypatch.setattr(
        "glasses.stylegan.engine.get_shared_engine", lambda _: (installer.directory / "installed").stat()
    )
    loader = StyleGanLoader()
    assert loader.poll_progress() == INSTALLING_MESSAGE
    installer.finish()
    wait_until(lambda: loader.poll_progress() is None)


def test_form_shows_a_notice_during_the_installation(page, job_manager, tiny_translator, installer):
    with running_app() as app:
        form = open_train_form(page, app.url, "saved-translator")
        form.get_by_label("Translator", exact=True).set_input_files(tiny_translator)
        assert not installer.has_started()
        form.get_by_role("button", name="Open the translator").click()
        expect(form.get_by_text(INSTALLING_MESSAGE)).to_be_visible()
        installer.finish()
        wait_for_job_card(page, "done")
        expect(form.get_by_text(INSTALLING_MESSAGE)).to_be_hidden()
