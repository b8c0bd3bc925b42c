"""The interface between a job handler and the page: the handler's context, its progress and its report."""

import json
import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from eyebase.errors import ModelError
from eyebase.files import write_file
from eyebase.progress import Progress
from eyeforge import pytorch
from eyeforge.jobs.forms import JobRequest
from eyeforge.jobs.storage import Job

_REPORT_FILE = "report.json"
_PROGRESS_FILE = "progress.json"
_PROGRESS_INTERVAL_SECONDS = 0.3
_RATE_WINDOW_SECONDS = 60


class PyTorchInstallationError(ModelError):
    """PyTorch could not be installed. The job's input is not the cause, so the job can be resumed."""


@dataclass(frozen=True)
class ReportFigure:
    """An image in a report. The field names are keys of report.json."""

    file: str
    caption: str
    share: float | None = None  # a fraction in [0, 1], which the page draws as a bar


@dataclass(frozen=True)
class JobReport:
    """The content of a job's card. `download` and each figure's `file` name files in the report's directory."""

    notes: Sequence[str] = ()
    figures: Sequence[ReportFigure] = ()
    curves: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)  # (step, value) points by label
    download: str = ""
    tables: Sequence[Sequence[Sequence[str]]] = ()  # each table is rows of cells, the header row first

    def save(self, directory: Path) -> None:
        write_file(directory / _REPORT_FILE, json.dumps(asdict(self)).encode())

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Return the report in `directory`, or an empty report if it is missing or unreadable."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads((directory / _REPORT_FILE).read_bytes())
            return cls(**record | {"figures": [ReportFigure(**figure) for figure in record["figures"]]})
        return cls()


def read_job_progress(job: Job) -> Progress:
    """Return the progress that the job's handler last reported."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((job.work_directory / _PROGRESS_FILE).read_bytes())
        return Progress(record["share"], seconds_left=record["seconds_left"], stage=record["doing"])
    return Progress(0, stage="Starting")


class JobContext:
    """The argument of a handler's `run_job`.

    `work_directory` survives a kill and holds what the job resumes from. `output_directory` becomes the result when
    the handler returns. The report in `live_directory` is displayed while the job is unfinished, and its download is
    offered if the job stops.
    """

    def __init__(self, job: Job) -> None:
        self.request = JobRequest(job.input_directory, job.record["options"])
        self.work_directory = job.work_directory
        self.output_directory = job.work_directory / "output"
        self.live_directory = job.live_directory
        self.log = job.append_log
        self._stage = ""
        self._reported_at = -math.inf
        self._progress_samples: deque[tuple[float, float]] = deque()  # (monotonic time, completed fraction)

    def report_progress(self, progress: Progress) -> None:
        """Save `progress` for the page, with throttling, and log each new stage. Estimates a missing `seconds_left`."""
        now = time.monotonic()
        if progress.stage != self._stage:
            self.log(f"{progress.stage}.")
        elif now - self._reported_at < _PROGRESS_INTERVAL_SECONDS:
            return
        seconds_left = progress.seconds_left
        if seconds_left is None:
            seconds_left = self._estimate_seconds_left(now, progress.fraction)
        self._stage = progress.stage
        self._reported_at = now
        record = {"doing": progress.stage, "share": progress.fraction, "seconds_left": seconds_left}
        write_file(self.work_directory / _PROGRESS_FILE, json.dumps(record).encode())

    def require_pytorch(self) -> None:
        """Install PyTorch if it is pending, and report the installation as the job's stage."""
        if pytorch.is_pytorch_pending():
            self.report_progress(Progress(0, stage=pytorch.INSTALLING_MESSAGE.removesuffix(".")))
            try:
                pytorch.require_pytorch()
            except ModelError as error:
                raise PyTorchInstallationError(str(error)) from error

    def _estimate_seconds_left(self, now: float, fraction: float) -> float | None:
        """Extrapolate from a sliding window, because a resumed job passes through its cached work much faster."""
        samples = self._progress_samples
        samples.append((now, fraction))
        while len(samples) > 2 and now - samples[1][0] > _RATE_WINDOW_SECONDS:
            samples.popleft()
        start_time, start_fraction = samples[0]
        return (now - start_time) * (1 - fraction) / (fraction - start_fraction) if fraction > start_fraction else None
