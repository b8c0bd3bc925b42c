"""The job that fits and installs the stylegan engine's subspace, like `eyeforge fit --engine stylegan`.

As a script, `python -m eyeforge.jobs.handlers.stylegan_fit FACE_COUNT AXIS_COUNT` prints a fit's estimated duration.
"""

import functools
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eyebase.errors import EyeforgeError, ModelError
from eyebase.images.image_files import write_image
from eyebase.progress import Progress, map_progress
from eyeforge.garbage_collection import reduce_garbage_collection
from eyeforge.jobs.context import JobContext, JobReport, ReportFigure
from eyeforge.jobs.forms import JobRequest
from eyeforge.jobs.handlers.refit import load_request_templates, validate_template_count
from eyeforge.jobs.handlers.subspace_report import write_subspace_report
from eyeforge.jobs.processes import build_python_command, build_worker_environment
from glasses import stylegan
from glasses.stylegan.fitting.history import RESTORE_NOTE, install_fit
from glasses.subspace.subspace import HUB_FILE, Subspace

_CONTACT_SHEET = ReportFigure(
    "self-check.jpg", "Validation: held-out faces, then each control and appearance that is offered."
)
_FIT_END = 0.95  # a fraction of the job's duration


def validate_request(request: JobRequest) -> None:
    from glasses.stylegan.training_faces import list_face_files

    validate_template_count(request)
    list_face_files(request.get_dataset_source("faces"))


def estimate_duration(options: Mapping[str, Any]) -> str:
    return _run_estimate_process(str(options["count"]), str(options["axes"]))


@functools.lru_cache(maxsize=32)
def _run_estimate_process(face_count: str, axis_count: str) -> str:
    """Time the networks in the worker's environment, which has fewer threads than the app."""
    command = build_python_command(__name__, face_count, axis_count)
    process = subprocess.run(command, env=build_worker_environment(), capture_output=True, text=True)
    output = process.stdout.strip()
    if process.returncode:
        raise ModelError(output or "The fit could not be timed; this machine may lack the memory for it.")
    return output


def run_job(context: JobContext) -> JobReport:
    live_directory = context.live_directory
    legacy_directory = context.work_directory / "fitted"  # where an earlier release stored a finished fit
    if JobReport.load(legacy_directory).notes:
        legacy_directory.rename(live_directory)
    if not JobReport.load(live_directory).notes:  # a job that stopped after its fit has notes
        _fit_and_save(context)
    context.report_progress(Progress(_FIT_END, stage="Drawing each axis"))
    subspace = Subspace.load(live_directory / HUB_FILE)
    report = write_subspace_report(subspace, context.output_directory, context.request.options["axes"])
    (context.output_directory / _CONTACT_SHEET.file).write_bytes((live_directory / _CONTACT_SHEET.file).read_bytes())
    notes = ["It passed validation, and is now this machine's stylegan engine."]
    notes += JobReport.load(live_directory).notes
    if install_fit(subspace):
        notes.append(RESTORE_NOTE)
    return replace(report, notes=[*notes, *report.notes], figures=[_CONTACT_SHEET, *report.figures])


def _fit_and_save(context: JobContext) -> None:
    """Save the subspace, its contact sheet and its notes as the live report. A failed fit saves only the sheet."""
    from glasses.stylegan.fitting.pipeline import FitValidationError, fit_and_validate

    request = context.request
    live_directory = context.live_directory
    context.report_progress(Progress(0, stage="Reading the frames"))
    JobReport().save(live_directory)  # clears the report of an earlier failed fit
    try:
        result = fit_and_validate(
            load_request_templates(request),
            request.get_dataset_source("faces"),
            request.options["axes"],
            map_progress(context.report_progress, 0, _FIT_END),
            _create_fit_config(request.options["count"]),
            context.work_directory / "latents",
        )
    except FitValidationError as error:
        write_image(live_directory / _CONTACT_SHEET.file, error.contact_sheet)
        JobReport(figures=[_CONTACT_SHEET]).save(live_directory)
        raise
    result.subspace.save(live_directory / HUB_FILE)
    write_image(live_directory / _CONTACT_SHEET.file, result.contact_sheet)
    JobReport(result.notes, [_CONTACT_SHEET], download=HUB_FILE).save(live_directory)


def _create_fit_config(face_count: int | str) -> "stylegan.FitConfig | None":
    """Return None, which selects the device's default, if `face_count` is empty."""
    return stylegan.FitConfig.from_face_count(int(face_count)) if face_count else None


if __name__ == "__main__":
    reduce_garbage_collection()
    try:
        print(stylegan.estimate_fit(_create_fit_config(sys.argv[1]), int(sys.argv[2])))
    except EyeforgeError as error:
        print(error)
        sys.exit(1)
