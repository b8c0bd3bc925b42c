"""The Train tab's HTML: the job forms, their upload lists, and a card for each job."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eyebase.errors import EyeforgeError
from eyeforge.jobs.context import JobReport, read_job_progress
from eyeforge.jobs.job_types import get_job_type
from eyeforge.jobs.staging import UploadStagingArea
from eyeforge.jobs.storage import TERMINAL_STATES, Job, JobState, get_expiry_time
from eyeforge.jobs.user_service import UserJobService
from eyeforge.pytorch import INSTALLING_MESSAGE
from eyeforge.ui.markup import render_template

_MAX_LISTED_FILES = 3
_CARD_PARTS = "head", "status", "figures", "curves"


def render_page(job_service: UserJobService, has_owner: bool = False) -> str:
    """Return the tab's HTML. `has_owner` is true in a local app, where a visitor is told how to become its owner."""
    staging_areas = {
        (type_name, field.name): job_service.get_staging_area(type_name, field.name)
        for type_name, job_type in job_service.job_types.items()
        for field in job_type.uploads
    }
    ttl_seconds = job_service.limits.job_ttl_seconds
    return render_template(
        "train.html",
        has_owner=has_owner,
        job_types=job_service.job_types,
        staging_areas=staging_areas,
        upload_lists={key: render_upload_list(key[0], area) for key, area in staging_areas.items()},
        limits=job_service.limits,
        job_ttl_minutes=round(ttl_seconds / 60) if math.isfinite(ttl_seconds) else None,
        installing_message=INSTALLING_MESSAGE,
    )


def render_upload_list(type_name: str, staging_area: UploadStagingArea) -> str:
    return render_template(
        "train.uploads.html",
        type_name=type_name,
        upload=staging_area.upload_field,
        names=[path.relative_to(staging_area.directory).as_posix() for path in staging_area.list_files()],
        max_listed=_MAX_LISTED_FILES,
        expiry_time=staging_area.expiry_time,
    )


def render_job_cards(job_service: UserJobService) -> list[dict[str, Any]]:
    """Return the user's jobs as JSON, newest first. Each of `parts` is HTML that the page replaces when it changes."""
    return [_render_card(job_service, job, state) for job in reversed(job_service.list_jobs()) if (state := job.state)]


def _render_card(job_service: UserJobService, job: Job, state: JobState) -> dict[str, Any]:
    values: dict[str, Any] = {"job": job, "state": state, "report": JobReport(), "message": job.message}
    try:
        job_type = get_job_type(job)
        report = JobReport.load(job.report_directory)
        values |= {
            "job_type": job_type,
            "report": report,
            "curves": {label: _plot_curve(points) for label, points in report.curves.items() if len(points) > 1},
            "progress": read_job_progress(job),
            "jobs_ahead": job_service.count_jobs_ahead(job) if state is JobState.QUEUED else 0,
            "is_selected": job_service.get_selected_job(job_type.tab) == job,
        }
        if state in (*TERMINAL_STATES, JobState.STOPPED):
            values["expiry_time"] = get_expiry_time(job.directory, job_service.limits.job_ttl_seconds)
    except EyeforgeError as error:
        values |= {"job_type": None, "state": "unreadable", "message": str(error)}
    parts = {part: render_template("train.job.html", part=part, **values) for part in _CARD_PARTS}
    return {"id": job.id, "state": values["state"], "parts": parts, "log": job.read_log_tail()}


def _plot_curve(points: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Scale (step, value) `points` to an SVG polyline in a 100 x 100 view box, and return it with their ranges."""
    xy = np.array(points, float)
    minimum = xy.min(0)
    extent = np.ptp(xy, axis=0)
    polyline = np.divide(xy - minimum, extent, out=np.full_like(xy, 0.5), where=extent > 0) * (100, -100) + (0, 100)
    return {
        "polyline": " ".join(f"{x:.1f},{y:.1f}" for x, y in polyline),
        "min_value": minimum[1],
        "max_value": minimum[1] + extent[1],
        "last_value": xy[-1, 1],
        "step_range": (int(xy[0, 0]), int(xy[-1, 0])),
    }
