"""A job's directory and its state machine.

The state is the name of one file. A rename is atomic, fails if another process changed the state first, and needs no
free space, so a kill, a race or a full disk cannot leave a job between two states.
"""

import fcntl
import json
import math
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from eyebase.errors import EyeforgeError, InputError
from eyebase.files import write_file

JOB_FORMAT_VERSION = 1
DISCARDED_PREFIX = ".discarded-"  # marks a temporary directory, which is not listed and is deleted once idle
JOB_ID_PATTERN = re.compile(r"[0-9a-f]{24}")
_MESSAGE_BYTES = 1000  # preallocated in the state file, so that a full disk can still be reported
_LOG_TAIL_BYTES = 16_000
_TIMESTAMP_DIGITS = 14  # an id starts with its Unix time in microseconds, in hexadecimal


class JobNotFoundError(EyeforgeError):
    """The job does not exist or belongs to another user. The two cases are deliberately indistinguishable."""

    def __init__(self) -> None:
        super().__init__("There is no such job of yours; it may have been deleted or have expired.")


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    STOPPED = "stopped"  # after a kill, a crash or any error of a long job; keeps its files and can be resumed
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED_STATES = JobState.QUEUED, JobState.RUNNING, JobState.STOPPED
TERMINAL_STATES = JobState.DONE, JobState.FAILED, JobState.CANCELLED


@dataclass(frozen=True)
class Job:
    directory: Path

    @classmethod
    def create(cls, user_directory: Path, type_name: str, options: dict[str, Any], form_directory: Path) -> Self:
        """Create a queued job and move `form_directory` into it. A failed write leaves `form_directory` unchanged."""
        job_id = f"{time.time_ns() // 1000:0{_TIMESTAMP_DIGITS}x}{secrets.token_hex(5)}"
        temporary_job = cls(user_directory / f"{DISCARDED_PREFIX}{job_id}")
        record = {"version": JOB_FORMAT_VERSION, "kind": type_name, "options": options}
        write_file(temporary_job.directory / "job.json", json.dumps(record).encode())
        write_file(temporary_job.directory / JobState.QUEUED, b" " * _MESSAGE_BYTES)
        if form_directory.exists():
            form_directory.rename(temporary_job.input_directory)
        return cls(temporary_job.directory.rename(user_directory / job_id))

    @property
    def id(self) -> str:
        """Ids sort by creation time."""
        return self.directory.name

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(int(self.id[:_TIMESTAMP_DIGITS], 16) / 1e6, UTC)

    @property
    def input_directory(self) -> Path:
        return self.directory / "inputs"

    @property
    def work_directory(self) -> Path:
        return self.directory / "work"

    @property
    def result_directory(self) -> Path:
        return self.directory / "result"

    @property
    def live_directory(self) -> Path:
        return self.work_directory / "live"

    @property
    def evidence_directory(self) -> Path:
        """The report of a stylegan fit that an earlier release stored as failed."""
        return self.directory / "evidence"

    @property
    def report_directory(self) -> Path:
        """The directory of the report for the current state."""
        match self.state:
            case JobState.DONE:
                return self.result_directory
            case JobState.FAILED:
                return self.evidence_directory
            case _:
                return self.live_directory

    @cached_property
    def record(self) -> dict[str, Any]:
        """The immutable content of job.json: `kind`, which is a key of `JOB_TYPES`, and `options`."""
        try:
            record = json.loads((self.directory / "job.json").read_bytes())
            if record["version"] > JOB_FORMAT_VERSION:
                raise InputError("This job was made by a newer Eyeforge; upgrade to open it.")
            return {"kind": str(record["kind"]), "options": dict(record["options"])}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError("This job's record is damaged; delete the job.") from error

    @property
    def state(self) -> JobState | None:
        """The current state, or None if the job has been deleted."""
        with suppress(OSError):
            file_names = {path.name for path in self.directory.iterdir()}
            return next((state for state in JobState if state in file_names), None)
        return None

    @property
    def message(self) -> str:
        """The message of the last state change."""
        with suppress(OSError):
            return (self.directory / str(self.state)).read_text(errors="ignore").strip()
        return ""

    def change_state(self, expected_state: JobState, new_state: JobState, message: str = "") -> bool:
        """Compare and swap the state. Return False if it is no longer `expected_state`."""
        try:
            with (self.directory / expected_state).open("r+b") as file:
                encoded_message = self._strip_job_paths(message).encode(errors="replace")
                with suppress(OSError):  # on a copy-on-write file system, even an overwrite needs free space
                    os.pwrite(file.fileno(), encoded_message[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES), 0)
            (self.directory / expected_state).rename(self.directory / new_state)
        except FileNotFoundError:
            return False
        self.append_log(message or f"{new_state.capitalize()}.")
        return True

    def append_log(self, line: str) -> None:
        """Append `line` with a timestamp. Write errors are ignored, so that logging never fails a job."""
        line = "".join(character if character.isprintable() else "?" for character in self._strip_job_paths(line))
        with suppress(OSError), (self.directory / "log.txt").open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%H:%M:%S')}  {line}\n")

    def read_log_tail(self) -> str:
        with suppress(OSError), (self.directory / "log.txt").open("rb") as file:
            offset = file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            text = file.read().decode(errors="replace")
            return text.partition("\n")[2] if offset else text
        return ""

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Block until this process has exclusive use of the directory. The kernel releases a killed process's lock."""
        with (self.directory / "job.json").open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def cancel(self) -> None:
        """Cancel an unfinished job, and block until its worker, which polls the state, has exited."""
        while (state := self.state) in UNFINISHED_STATES:
            self.change_state(JobState(state), JobState.CANCELLED)
        with suppress(FileNotFoundError), self.acquire_lock():
            self.delete_working_files()

    def delete_working_files(self) -> None:
        """Delete `input_directory` and `work_directory`."""
        for directory in (self.input_directory, self.work_directory):
            shutil.rmtree(directory, ignore_errors=True)

    def delete(self) -> None:
        self.cancel()
        discard_directory(self.directory)

    def _strip_job_paths(self, text: str) -> str:
        field_directories = self.input_directory.glob("*/")
        return strip_directory_prefixes(
            text, *field_directories, self.input_directory, self.work_directory, self.directory
        )


def strip_directory_prefixes(text: str, *directories: Path) -> str:
    """Make the paths in `text` relative to `directories`, so that a message does not reveal the server's paths."""
    for directory in directories:
        text = text.replace(f"{directory}{os.sep}", "")
    return text


def find_jobs(directory: Path, pattern: str = "*") -> list[Job]:
    """Return the jobs under `directory` whose relative paths match the glob `pattern`, oldest first."""
    with suppress(OSError):  # a directory was deleted during the listing
        paths = [path.parent for path in directory.glob(f"{pattern}/job.json")]
        return [Job(path) for path in sorted(paths, key=lambda path: path.name) if JOB_ID_PATTERN.fullmatch(path.name)]
    return []


def get_idle_seconds(directory: Path) -> float:
    """Return the time since `directory` was modified. Every state change modifies a job's directory."""
    return time.time() - directory.stat().st_mtime


def get_expiry_time(directory: Path, ttl_seconds: float) -> datetime | None:
    """Return when `directory` will have been idle for `ttl_seconds`, or None if that is infinite or it is missing."""
    with suppress(OSError):
        if math.isfinite(ttl_seconds):
            return datetime.fromtimestamp(directory.stat().st_mtime + ttl_seconds, UTC)
    return None


def discard_directory(directory: Path) -> None:
    """Hide `directory` with an atomic rename, then delete it. `JobManager` completes an interrupted deletion."""
    with suppress(FileNotFoundError):
        hidden_directory = directory.rename(directory.with_name(DISCARDED_PREFIX + secrets.token_hex(6)))
        shutil.rmtree(hidden_directory, ignore_errors=True)
