"""Helpers that submit jobs without a browser, wait for them, and inject faults into their workers."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from eyeforge.jobs.storage import JobState
from eyeforge.jobs.worker import execute_job
from tests.support.frame_images import make_heart_templates

_POLL_INTERVAL_SECONDS = 0.03


def wait_until(condition, timeout_seconds=180):
    """Poll `condition` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"The condition is still false after {timeout_seconds} s."
        time.sleep(_POLL_INTERVAL_SECONDS)
    return result


def wait_for_job(job):
    """Return the state of `job` once it is neither queued nor running."""
    wait_until(lambda: job.state not in (JobState.QUEUED, JobState.RUNNING))
    return job.state


def stage_uploads(job_service, job_type_name, field_name, files):
    """Upload `files`, a mapping from file name to bytes, to one field of a job form."""
    staging_area = job_service.get_staging_area(job_type_name, field_name)
    for name, content in files.items():
        with job_service.reserve_upload_path(staging_area) as path:
            path.write_bytes(content)
            job_service.add_upload(staging_area, name, path)


def submit_small_refit(job_service, axes=2):
    stage_uploads(job_service, "refit", "frames", make_heart_templates(2))
    return job_service.submit_job("refit", {"collection": "own", "axes": axes})


def run_in_process(job):
    """Run a queued job without a queue or a worker process, and return it."""
    assert job.change_state(JobState.QUEUED, JobState.RUNNING)
    execute_job(job)
    return job


def read_directory_tree(directory):
    """Return the bytes of every file under `directory`, by relative path."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@dataclass
class FaultInjector:
    """Controls fault_injection/sitecustomize.py through the file `fault_path`."""

    fault_path: Path

    @property
    def _triggered_path(self):
        return self.fault_path.with_name("triggered")

    def set_fault(self, action, target_name):
        """Make the next worker perform `action` just before it creates the file or imports the module `target_name`."""
        self._triggered_path.unlink(missing_ok=True)
        self.fault_path.write_text(f"{action} {target_name}")

    def wait_for_fault(self):
        """Return the process ids of the worker and of its child, once the fault has been triggered."""
        wait_until(self._triggered_path.exists)
        return [int(pid) for pid in self._triggered_path.read_text().split()]

    def wait_for_worker_exit(self):
        wait_for_exit(self.wait_for_fault())


def wait_for_exit(pids):
    wait_until(lambda: not any(map(_is_alive, pids)), 30)


def _is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
