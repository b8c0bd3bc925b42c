"""The queue with real worker processes, and recovery after a worker or the app is killed."""

import errno
import json
import os
import re
import subprocess
import sys

import psutil
import pytest

from eyebase.errors import InputError, OutputError
from eyebase.progress import Progress
from eyeforge.jobs.context import JobContext, read_job_progress
from eyeforge.jobs.manager import JobManager
from eyeforge.jobs.runner import JobQueue
from eyeforge.jobs.storage import JobState
from eyeforge.jobs.user_service import UserJobService
from eyeforge.jobs.worker import NICENESS
from eyeforge.ui.train.views import render_job_cards
from tests.support.frame_images import make_heart_templates
from tests.support.jobs import (
    read_directory_tree,
    run_in_process,
    stage_uploads,
    submit_small_refit,
    wait_for_job,
    wait_until,
)

# The part of the app that runs jobs, without Gradio's start-up time
APP_SCRIPT = """
import time
from eyeforge.jobs.manager import JobManager, get_jobs_directory
with JobManager(get_jobs_directory(), public=False).run_queues():
    time.sleep(600)
"""
HANDLER_FRAME = 'File "eyeforge/jobs/handlers/refit.py", line'


@pytest.fixture(scope="module")
def expected_result(tmp_path_factory):
    """The result files of an uninterrupted refit."""
    job_service = UserJobService(JobManager(tmp_path_factory.mktemp("uninterrupted"), public=False))
    return read_directory_tree(run_in_process(submit_small_refit(job_service)).result_directory)


def list_file_names(job):
    return {path.name for path in job.directory.iterdir()}


def assert_job_completes(job, expected_result):
    assert wait_for_job(job) is JobState.DONE, job.read_log_tail()
    assert read_directory_tree(job.result_directory) == expected_result
    assert list_file_names(job) == {"job.json", "log.txt", "done", "result"}


def test_job_resumes_to_the_same_result_after_a_fault_at_each_step(
    job_manager, job_service, fault_injector, expected_result
):
    faults = [
        ("kill", "progress.json", "was killed"),
        ("disk-full", "axis2.jpg", "disk is full"),
        ("crash", "subspace.safetensors", "crashed"),
        ("kill", "result", "was killed"),
        ("kill", "done", "was killed"),
    ]
    job = submit_small_refit(job_service)
    uploads = read_directory_tree(job.input_directory)
    fault_injector.set_fault(*faults[0][:2])
    with job_manager.run_queues():
        for (_, file_name, expected_message), next_fault in zip(faults, [*faults[1:], None], strict=True):
            assert wait_for_job(job) is JobState.STOPPED and expected_message in job.message
            fault_injector.wait_for_worker_exit()
            if file_name == "done":
                assert job.result_directory.exists()
            else:
                assert read_directory_tree(job.input_directory) == uploads and not job.result_directory.exists()
            with pytest.raises(InputError, match="no result"):
                job_service.select_job(job)
            if next_fault:
                fault_injector.set_fault(*next_fault[:2])
            job_service.resume_job(job)
        assert_job_completes(job, expected_result)
    log = job.read_log_tail()
    assert "ZeroDivisionError: a fault" in log and str(job_manager.directory) not in log


@pytest.mark.parametrize(
    ("action", "target_name", "expected_lines"),
    [
        ("crash", "progress.json", ["Traceback (most", HANDLER_FRAME, "ZeroDivisionError"]),
        ("segfault", "progress.json", ["Segmentation fault", HANDLER_FRAME]),
        (
            "import-error",
            "eyeforge.jobs.context",
            ["Traceback (most", "libexample.so: cannot open 'eyeforge.jobs.context"],
        ),
    ],
)
def test_crash_logs_its_traceback_without_absolute_paths(
    job_manager, job_service, fault_injector, action, target_name, expected_lines
):
    job = submit_small_refit(job_service)
    fault_injector.set_fault(action, target_name)
    with job_manager.run_queues():
        assert wait_for_job(job) is JobState.STOPPED
    log = job.read_log_tail()
    assert all(line in log for line in expected_lines) and "crashed" in job.message, log
    assert not re.search(r"""[\s"']/\w""", log), log


def test_jobs_resume_after_the_app_is_killed_at_each_step(job_manager, job_service, fault_injector, expected_result):
    running_job = submit_small_refit(job_service)
    queued_job = submit_small_refit(job_service)
    for file_name in ("progress.json", "report.json", "done"):
        fault_injector.set_fault("hang", file_name)
        with subprocess.Popen([sys.executable, "-c", APP_SCRIPT]) as app:
            try:
                fault_injector.wait_for_fault()
            finally:
                app.kill()
        fault_injector.wait_for_worker_exit()
        assert (running_job.state, queued_job.state) == (JobState.RUNNING, JobState.QUEUED)
    with job_manager.run_queues():
        assert_job_completes(running_job, expected_result)
        assert_job_completes(queued_job, expected_result)
    assert running_job.read_log_tail().count("restarted; resuming") == 3


def test_queue_runs_one_job_at_low_priority_until_it_is_cancelled(job_manager, job_service, fault_injector):
    first, second, third = (submit_small_refit(job_service) for _ in range(3))
    fault_injector.set_fault("hang", "progress.json")
    second_app_manager = JobManager(job_manager.directory.parent, public=False)
    with job_manager.run_queues(), second_app_manager.run_queues():
        worker_pid, _ = fault_injector.wait_for_fault()
        assert psutil.Process(worker_pid).nice() == min(os.nice(0) + NICENESS, 19)
        assert [job.state for job in (first, second, third)] == [JobState.RUNNING, JobState.QUEUED, JobState.QUEUED]
        assert job_service.count_jobs_ahead(third) == 2
        second.delete()
        third.cancel()
        first.cancel()
        fault_injector.wait_for_worker_exit()
    assert job_service.list_jobs() == [first, third] and not second.directory.exists()
    for job in (first, third):
        assert list_file_names(job) == {"job.json", "log.txt", "cancelled"}


def test_job_fails_after_the_timeout(job_manager, job_service):
    job = submit_small_refit(job_service)
    with JobQueue(job_manager.directory, is_quick=True, timeout_seconds=0.001).run_scheduler():
        assert wait_for_job(job) is JobState.FAILED and "time limit" in job.message
        wait_until(lambda: not job.input_directory.exists())


def test_failed_job_creation_keeps_the_staged_uploads(job_service, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stage_uploads(job_service, "refit", "frames", make_heart_templates(2))
    monkeypatch.setattr("pathlib.Path.write_bytes", raise_disk_full)
    with pytest.raises(OutputError, match="No space left"):
        job_service.submit_job("refit", {})
    assert not job_service.list_jobs() and len(job_service.get_staging_area("refit", "frames").list_files()) == 2


@pytest.mark.parametrize(
    ("record_update", "expected_message"),
    [({"version": 2}, "newer Eyeforge"), ({"kind": "later"}, "newer Eyeforge"), ({"options": 3}, "damaged")],
)
def test_unreadable_job_is_listed_but_not_run_or_modified(job_manager, job_service, record_update, expected_message):
    record_path = submit_small_refit(job_service).directory / "job.json"
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | record_update))
    expected_files = read_directory_tree(job_manager.directory)
    job_manager.delete_expired()
    assert not job_manager.queues[True].list_pending_jobs()
    assert read_directory_tree(job_manager.directory) == expected_files
    (card,) = render_job_cards(job_service)
    assert expected_message in card["parts"]["status"] and 'value="delete"' in card["parts"]["head"]


def test_seconds_left_is_extrapolated_from_recent_progress(job_service, monkeypatch):
    job = submit_small_refit(job_service)
    context = JobContext(job)
    clock = iter(range(0, 1000, 10))
    monkeypatch.setattr("eyeforge.jobs.context.time.monotonic", lambda: next(clock))
    context.report_progress(Progress(0, stage="Resuming"))
    for percent in range(50, 71):  # the first half was cached, and the rest takes 10 s per percent
        context.report_progress(Progress(percent / 100, stage="Working"))
    assert read_job_progress(job).seconds_left == pytest.approx(300)
