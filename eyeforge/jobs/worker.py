"""The process that runs one job: python -m eyeforge.jobs.worker JOB_DIRECTORY"""

import errno
import logging
import os
import select
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from eyebase.errors import EyeforgeError, OutputError
from eyeforge.garbage_collection import reduce_garbage_collection
from eyeforge.jobs.context import JobContext, PyTorchInstallationError
from eyeforge.jobs.job_types import get_job_type
from eyeforge.jobs.storage import Job, JobState

logger = logging.getLogger(__name__)

NICENESS = 10
_POLL_INTERVAL_SECONDS = 0.2


def main(job: Job) -> None:
    os.nice(NICENESS)
    reduce_garbage_collection()
    threading.Thread(target=_watch_app_and_job, args=(job,), daemon=True).start()
    with suppress(FileNotFoundError), job.acquire_lock():
        if job.state is JobState.RUNNING:
            execute_job(job)


def execute_job(job: Job) -> None:
    """Run a running job's handler and set the next state. An unexpected exception propagates, as a crash."""
    message = ""
    try:
        if not job.result_directory.exists():  # it exists if a worker was killed just before setting DONE
            _write_result(job)
        state = JobState.DONE
    except (OSError, OutputError) as error:
        if isinstance(error, OSError) and error.errno is None:  # a shared library failed to load; not a file error
            raise
        logger.exception("The job stopped on a file error.")
        state = JobState.STOPPED
        message = _describe_file_error(error)
    except EyeforgeError as error:
        # FAILED deletes the checkpoints, so a long job is always STOPPED instead.
        is_resumable = not get_job_type(job).is_quick or isinstance(error, PyTorchInstallationError)
        state = JobState.STOPPED if is_resumable else JobState.FAILED
        message = str(error)
    if state is not JobState.STOPPED:
        job.delete_working_files()
    job.change_state(JobState.RUNNING, state, message)


def _write_result(job: Job) -> None:
    """Run the handler, flush its output to disk, and rename the output to `job.result_directory`."""
    context = JobContext(job)
    shutil.rmtree(context.output_directory, ignore_errors=True)
    for partial_file in list(job.work_directory.rglob(".*.part")):
        partial_file.unlink()
    get_job_type(job).run_job(context).save(context.output_directory)
    for path in context.output_directory.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    context.output_directory.rename(job.result_directory)


def _describe_file_error(error: Exception) -> str:
    cause = error if isinstance(error, OSError) else error.__cause__
    if not isinstance(cause, OSError):
        return str(error)
    if cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full; free some space, then resume."
    return f"The job cannot use its files ({cause.strerror}); fix that, then resume."


def _watch_app_and_job(job: Job) -> None:
    """Kill this process group when the job is cancelled or deleted, or the app exits.

    The app holds the write end of standard input, so that reaches end of file however the app exits.
    """
    while not select.select([sys.stdin], [], [], _POLL_INTERVAL_SECONDS)[0]:
        if job.state in (JobState.CANCELLED, None):
            break
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(Job(Path(sys.argv[1])))
