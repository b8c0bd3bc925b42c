"""The job queues. Each runs one job at a time, oldest first, even if several apps share the jobs directory."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from eyebase.errors import EyeforgeError
from eyeforge.jobs.error_output import StderrReader
from eyeforge.jobs.job_types import get_job_type
from eyeforge.jobs.processes import build_python_command, build_worker_environment
from eyeforge.jobs.storage import Job, JobState, find_jobs

_POLL_INTERVAL_SECONDS = 3.0
_TIMEOUT_MESSAGE = "The job ran past this app's time limit; try with fewer frames."
_KILLED_MESSAGE = "The job was killed, perhaps for lack of memory; resume it."
_CRASHED_MESSAGE = "The job crashed, as its log shows; resume it to try again."


class JobQueue:
    """The quick jobs or the long jobs under `directory`. The queue's only state is the jobs' files."""

    def __init__(self, directory: Path, is_quick: bool, timeout_seconds: float | None) -> None:
        self._directory = directory
        self._is_quick = is_quick
        self._timeout_seconds = timeout_seconds
        self._wake_event = threading.Event()
        self._is_closing = False
        self._worker: subprocess.Popen[bytes] | None = None

    def list_pending_jobs(self) -> list[Job]:
        """Return the queued and the running jobs, oldest first. A job is still running if its app was killed."""
        return [job for job in find_jobs(self._directory, "*/*") if self._is_pending(job)]

    def notify_scheduler(self) -> None:
        self._wake_event.set()

    @contextmanager
    def run_scheduler(self) -> Iterator[None]:
        """Run jobs for the duration of the block. A job that is running at its end resumes at the next start."""
        thread = threading.Thread(target=self._schedule_jobs, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_closing = True
            while thread.is_alive():
                self.notify_scheduler()
                _kill_process_group(self._worker)
                thread.join(0.1)

    def _is_pending(self, job: Job) -> bool:
        with suppress(EyeforgeError):  # a job of a newer Eyeforge is never run
            return job.state in (JobState.QUEUED, JobState.RUNNING) and get_job_type(job).is_quick == self._is_quick
        return False

    def _schedule_jobs(self) -> None:
        lock = FileLock(self._directory / ("quick.lock" if self._is_quick else "long.lock"), blocking=False)
        while not self._is_closing:
            self._wake_event.clear()
            with suppress(OSError):  # another app holds the lock, or a disk error; the next poll retries
                if self.list_pending_jobs():
                    with lock:
                        while not self._is_closing and (jobs := self.list_pending_jobs()):
                            self._run_job(jobs[0])
            self._wake_event.wait(_POLL_INTERVAL_SECONDS)

    def _run_job(self, job: Job) -> None:
        if job.state is JobState.RUNNING:
            job.append_log("The app was restarted; resuming.")
        elif not job.change_state(JobState.QUEUED, JobState.RUNNING):
            return
        with _start_worker(job) as self._worker:
            assert self._worker.stderr is not None
            stderr_reader = StderrReader(self._worker.stderr.fileno())
            try:
                exit_code = self._worker.wait(self._timeout_seconds)
            except subprocess.TimeoutExpired:
                exit_code = None
            _kill_process_group(self._worker)
            error_lines = stderr_reader.read_lines()
        if self._is_closing:
            return
        if job.state in (JobState.RUNNING, JobState.STOPPED):
            for line in error_lines:
                job.append_log(line)
        # These transitions have no effect if the worker has already changed the state.
        if exit_code is None:
            job.change_state(JobState.RUNNING, JobState.FAILED, _TIMEOUT_MESSAGE)
            job.delete_working_files()
        elif exit_code in (-signal.SIGKILL, -signal.SIGTERM):
            job.change_state(JobState.RUNNING, JobState.STOPPED, _KILLED_MESSAGE)
        else:
            job.change_state(JobState.RUNNING, JobState.STOPPED, _CRASHED_MESSAGE)


def _start_worker(job: Job) -> subprocess.Popen[bytes]:
    """Start the worker in a new process group. In a new session, Linux would not weigh its niceness against the app."""
    return subprocess.Popen(
        build_python_command("eyeforge.jobs.worker", str(job.directory)),
        env=build_worker_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        process_group=0,
    )


def _kill_process_group(worker: subprocess.Popen[bytes] | None) -> None:
    """Kill `worker` and its descendants, unless its `with` block has ended and its process id may be reused."""
    if worker is not None and not (worker.stdin and worker.stdin.closed):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(worker.pid, signal.SIGKILL)
