"""One user's access to uploads, jobs and results. Ownership and limits are enforced here for every request."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eyebase.errors import EyeforgeError, InputError, LimitError, OutputError
from eyebase.files import write_file
from eyeforge.jobs.context import JobReport
from eyeforge.jobs.forms import JobRequest, OptionField, UploadField
from eyeforge.jobs.job_types import JOB_TYPES, JobType, get_job_type
from eyeforge.jobs.manager import STAGING_PREFIX, JobManager
from eyeforge.jobs.staging import UploadStagingArea
from eyeforge.jobs.storage import (
    DISCARDED_PREFIX,
    JOB_ID_PATTERN,
    Job,
    JobNotFoundError,
    JobState,
    find_jobs,
    strip_directory_prefixes,
)
from eyeforge.sessions import BusyError

_SELECTION_FILE = "used in {tab}"  # holds the id of the job whose model that tab uses
_BUSY_MESSAGE = "The app is busy with other visitors' jobs; try again in a few minutes."


class ForbiddenError(EyeforgeError):
    """The user is not allowed to make this request."""


class UserJobService:
    def __init__(self, manager: JobManager, secret: str = "") -> None:
        """`secret` identifies a public visitor. Their directory is named by its hash, so that no path reveals it.

        All jobs of a local `manager` belong to the app's owner, whichever user directory they are in.
        """
        self._manager = manager
        self.limits = manager.limits
        directory_name = hashlib.sha256(secret.encode()).hexdigest()[:32] if self.limits.public else "owner"
        self.directory = manager.directory / directory_name
        self._directory_glob = directory_name if self.limits.public else "*"

    @property
    def job_types(self) -> dict[str, JobType]:
        """The job types that this user may submit."""
        return {name: job_type for name, job_type in JOB_TYPES.items() if job_type.public or not self.limits.public}

    def get_allowed_job_type(self, type_name: str) -> JobType:
        if type_name not in self.job_types:
            raise ForbiddenError("This app does not offer that job; run Eyeforge on your own machine for it.")
        return self.job_types[type_name]

    def get_staging_area(self, type_name: str, field_name: str) -> UploadStagingArea:
        for field in self.get_allowed_job_type(type_name).uploads:
            if field.name == field_name:
                return UploadStagingArea(self.directory / f"{STAGING_PREFIX}{type_name}", field, self.limits)
        raise InputError("That job takes no such upload; reload the page.")

    @contextmanager
    def reserve_upload_path(self, staging_area: UploadStagingArea) -> Iterator[Path]:
        """Yield a temporary path to write one upload to. It is deleted at the end of the block."""
        with self._guard_writes():
            if not staging_area.form_directory.exists():
                if len(list(self._manager.directory.glob(f"*/{STAGING_PREFIX}*"))) >= self.limits.max_staged_forms:
                    raise BusyError(_BUSY_MESSAGE)
                staging_area.form_directory.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=DISCARDED_PREFIX, dir=self.directory) as temporary_directory:
                yield Path(temporary_directory, "upload")

    def add_upload(self, staging_area: UploadStagingArea, name: str, upload_path: Path) -> None:
        staging_area.preprocess_file(name, upload_path)
        with self._manager.admission_lock:
            staging_area.add_file(name, upload_path)

    def submit_job(self, type_name: str, form_data: Mapping[str, Any]) -> Job:
        """Validate `form_data` and the form's staged uploads, and queue a job that takes over the uploads."""
        job_type = self.get_allowed_job_type(type_name)
        form_directory = self.directory / f"{STAGING_PREFIX}{type_name}"
        options = job_type.parse_options(form_data)
        options |= {field.name: self._parse_source(field, form_data.get(field.name)) for field in job_type.uploads}
        try:
            job_type.validate_request(JobRequest(form_directory, options, self.limits.public))
        except EyeforgeError as error:
            error.args = (strip_directory_prefixes(str(error), *form_directory.glob("*/"), form_directory),)
            raise
        with self._manager.admission_lock, self._guard_writes():
            if len(self.list_jobs()) >= self.limits.max_jobs_per_user:
                raise LimitError(f"You may keep {self.limits.max_jobs_per_user} jobs here; delete one first.")
            if len(find_jobs(self._manager.directory, "*/*")) >= self.limits.max_total_jobs:
                raise BusyError(_BUSY_MESSAGE)
            with self._reserve_queue_slot(job_type):
                return Job.create(self.directory, type_name, options, form_directory)

    def list_jobs(self) -> list[Job]:
        """Return the user's jobs, oldest first."""
        return find_jobs(self._manager.directory, f"{self._directory_glob}/*")

    def get_job(self, job_id: str) -> Job:
        if not (JOB_ID_PATTERN.fullmatch(job_id) and (directories := self._find_paths(f"{job_id}/"))):
            raise JobNotFoundError
        return Job(directories[0])

    def count_jobs_ahead(self, job: Job) -> int:
        queue = self._manager.queues[get_job_type(job).is_quick]
        return sum(pending_job.id < job.id for pending_job in queue.list_pending_jobs())

    def resume_job(self, job: Job) -> None:
        with self._manager.admission_lock, self._reserve_queue_slot(get_job_type(job)):
            if not job.change_state(JobState.STOPPED, JobState.QUEUED):
                raise InputError("Only a stopped job can be resumed.")

    def get_report_file(self, job: Job, name: str) -> Path:
        """Return the path of the file `name`. Raise `JobNotFoundError` unless the job's report lists it."""
        directory = job.report_directory
        report = JobReport.load(directory)
        if not name or name not in (report.download, *(figure.file for figure in report.figures)):
            raise JobNotFoundError
        return directory / name

    def get_model_path(self, job: Job, tab: str) -> Path:
        """Return the model for `tab` of a finished job, or the best model so far of a stopped job."""
        name = JobReport.load(job.report_directory).download if job.state in (JobState.DONE, JobState.STOPPED) else ""
        if not name or get_job_type(job).tab != tab or not get_job_type(job).produces_model:
            raise InputError("That job has no result to use there; wait until it is done.")
        return self.get_report_file(job, name)

    def select_job(self, job: Job) -> None:
        """Make the job's model the one that its tab uses for this user."""
        tab = get_job_type(job).tab
        self.get_model_path(job, tab)  # raises if the job has no model
        with self._guard_writes():
            write_file(self.directory / _SELECTION_FILE.format(tab=tab), job.id.encode())

    def deselect_job(self, job: Job) -> None:
        tab = get_job_type(job).tab
        if self.get_selected_job(tab) == job:  # another browser window may have selected a different job
            for path in self._find_paths(_SELECTION_FILE.format(tab=tab)):
                path.unlink(missing_ok=True)

    def get_selected_job(self, tab: str) -> Job | None:
        """Return the job whose model `tab` uses, or None for the shipped model."""
        with suppress(OSError, EyeforgeError):
            if paths := self._find_paths(_SELECTION_FILE.format(tab=tab)):
                job = self.get_job(max(paths, key=lambda path: path.stat().st_mtime_ns).read_text())
                self.get_model_path(job, tab)  # raises once a stopped job is resumed or cancelled
                return job
        return None

    def _find_paths(self, name: str) -> list[Path]:
        return list(self._manager.directory.glob(f"{self._directory_glob}/{name}"))

    def _parse_source(self, field: UploadField, value: object) -> str:
        """Return the path or Hub id that was typed into an upload field, or an empty string."""
        source = str(OptionField(field.name, field.label).parse(value)).strip("\"'")
        if source and (self.limits.public or not field.path_placeholder):
            raise ForbiddenError(f"This app takes no path or Hub id for the {field.name}; upload the file instead.")
        with suppress(OSError, RuntimeError):
            if source and (path := Path(source).expanduser()).exists():
                return str(path.absolute())  # the job may resume in an app with another working directory
        return source

    @contextmanager
    def _reserve_queue_slot(self, job_type: JobType) -> Iterator[None]:
        """Raise `BusyError` if the queue is full. Notify its scheduler after the block has queued a job."""
        queue = self._manager.queues[job_type.is_quick]
        if len(queue.list_pending_jobs()) >= self.limits.max_queue_length:
            raise BusyError(_BUSY_MESSAGE)
        yield
        queue.notify_scheduler()

    @contextmanager
    def _guard_writes(self) -> Iterator[None]:
        """Create the user's directory, and convert a write error in the block to an `OutputError` without a path."""
        try:
            self._manager.directory.mkdir(0o700, parents=True, exist_ok=True)
            self.directory.mkdir(0o700, exist_ok=True)
            yield
        except (OSError, OutputError) as error:
            cause = getattr(error.__cause__ or error, "strerror", None) or "it is not writable"
            raise OutputError(f"The app cannot write to its disk ({cause}); fix that and try again.") from error
