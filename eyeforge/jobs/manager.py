"""The state that all users' jobs share: their directory, their queues, and the deletion of expired files."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from eyebase.errors import EyeforgeError
from eyebase.files import get_home_directory
from eyeforge.jobs.job_types import get_job_type
from eyeforge.jobs.limits import LOCAL_LIMITS, PUBLIC_LIMITS
from eyeforge.jobs.runner import JobQueue
from eyeforge.jobs.storage import (
    DISCARDED_PREFIX,
    TERMINAL_STATES,
    Job,
    JobState,
    discard_directory,
    find_jobs,
    get_idle_seconds,
)

STAGING_PREFIX = "draft-"
_ORPHAN_TTL_SECONDS = 1800  # longer than any upload takes


def get_jobs_directory() -> Path:
    return get_home_directory() / "jobs"


class JobManager:
    def __init__(self, jobs_directory: Path, public: bool) -> None:
        # Separate directories, so that a public app never expires or resumes the owner's jobs.
        self.directory = jobs_directory / ("public" if public else "local")
        self.limits = PUBLIC_LIMITS if public else LOCAL_LIMITS
        self.queues = {
            is_quick: JobQueue(self.directory, is_quick, self.limits.timeout_seconds) for is_quick in (True, False)
        }
        # A local app treats every user but its owner as a public visitor.
        self.public_manager: JobManager = self if public else JobManager(jobs_directory, public=True)
        self.admission_lock = threading.Lock()  # makes a limit check and the addition that follows it atomic

    @contextmanager
    def run_queues(self) -> Iterator[None]:
        """Run queued jobs, the public ones included, for the duration of the block."""
        self.delete_expired()
        with ExitStack() as stack:
            for manager in {self, self.public_manager}:
                for queue in manager.queues.values():
                    stack.enter_context(queue.run_scheduler())
            yield

    def delete_expired(self) -> None:
        """Delete expired jobs and staged uploads, and the remains of interrupted uploads and deletions."""
        if self.public_manager is not self:
            self.public_manager.delete_expired()
        for job in find_jobs(self.directory, "*/*"):
            with suppress(OSError, EyeforgeError):
                self._clean_up_job(job)
        for user_directory in self.directory.glob("*/"):
            with suppress(OSError):
                self._clean_up_user_directory(user_directory)

    def _clean_up_job(self, job: Job) -> None:
        get_job_type(job)  # raises for a job of a newer Eyeforge, which must stay unchanged
        state = job.state
        is_inactive = state in (*TERMINAL_STATES, JobState.STOPPED)
        if is_inactive and get_idle_seconds(job.directory) > self.limits.job_ttl_seconds:
            job.delete()
        elif state in TERMINAL_STATES:
            job.delete_working_files()

    def _clean_up_user_directory(self, directory: Path) -> None:
        ttl_by_prefix = {STAGING_PREFIX: self.limits.staging_ttl_seconds, DISCARDED_PREFIX: _ORPHAN_TTL_SECONDS}
        for prefix, ttl_seconds in ttl_by_prefix.items():
            for path in list(directory.glob(f"{prefix}*")):
                if get_idle_seconds(path) > ttl_seconds:
                    discard_directory(path)
        if get_idle_seconds(directory) > _ORPHAN_TTL_SECONDS and not any(directory.glob("*/")):
            shutil.rmtree(directory)
