"""The job that fits a subspace to a user's frame templates, like `eyeforge fit`."""

from dataclasses import replace

from eyebase.errors import InputError
from eyebase.progress import Progress, map_progress
from eyeforge.jobs.context import JobContext, JobReport
from eyeforge.jobs.forms import JobRequest
from eyeforge.jobs.handlers.subspace_report import write_subspace_report
from glasses.subspace.discovery import MIN_TEMPLATE_COUNT, fit_subspace
from glasses.subspace.styles import find_poorly_fitted_templates
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, Template, read_template_mask, read_templates

# Fractions of the job's duration
_EMBEDDING_START = 0.25
_EMBEDDING_END = 0.6
_REPORT_START = 0.85
_MAX_LISTED_TEMPLATES = 8


def validate_request(request: JobRequest) -> None:
    if not request.list_files("frames"):
        raise InputError("There are no frames of yours yet; add a picture or draw one.")
    validate_template_count(request)


def validate_template_count(request: JobRequest) -> None:
    count = len(request.list_files("frames"))
    if request.options["collection"] == "own" and count < MIN_TEMPLATE_COUNT:
        raise InputError(
            f"A fit from your frames alone needs at least {MIN_TEMPLATE_COUNT}, not {count}; "
            "add more, or fit with the built-in frames too."
        )


def run_job(context: JobContext) -> JobReport:
    def on_progress(progress: Progress) -> None:
        stage = "Embedding the frames" if progress.fraction < 1 else "Solving the named controls"
        map_progress(context.report_progress, _EMBEDDING_START, _EMBEDDING_END, stage)(progress)

    request = context.request
    context.report_progress(Progress(0, stage="Reading the frames"))
    templates = load_request_templates(request)
    subspace = fit_subspace(templates, axes=request.options["axes"], on_progress=on_progress)
    context.report_progress(Progress(_REPORT_START, stage="Drawing each axis"))
    report = write_subspace_report(subspace, context.output_directory, request.options["axes"])
    if names := find_poorly_fitted_templates(subspace, templates[: len(request.list_files("frames"))]):
        return replace(report, notes=[*report.notes, _describe_poor_fits(names)])
    return report


def load_request_templates(request: JobRequest) -> list[Template]:
    """Return the uploaded templates, then the built-in ones if requested. A name collision gets " (yours)"."""
    builtin_names = {path.stem for path in BUILTIN_TEMPLATE_DIRECTORY.iterdir()}
    uploaded_templates = [
        read_template_mask(path, f"{path.stem} (yours)" if path.stem in builtin_names else path.stem)
        for path in request.list_files("frames")
    ]
    if request.options["collection"] == "own":
        return uploaded_templates
    return uploaded_templates + read_templates(BUILTIN_TEMPLATE_DIRECTORY)


def _describe_poor_fits(names: list[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_TEMPLATES
    name_list = ", ".join(names[:_MAX_LISTED_TEMPLATES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
    return f"The sliders only approximate: {name_list}. More axes, or more frames like those, bring them closer."
