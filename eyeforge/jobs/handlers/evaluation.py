"""The job that measures whether translated pairs train a better segmenter, like `eyeforge evaluate eyes`."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import eyeseg
from eyebase.errors import TrainingError
from eyebase.files import write_atomically
from eyebase.progress import Progress
from eyeforge.jobs.context import JobContext, JobReport, ReportFigure
from eyeforge.jobs.forms import JobRequest
from eyeforge.jobs.handlers.eye_datasets import (
    READING_STAGE,
    log_dataset_summaries,
    open_labelled_dataset,
    open_training_datasets,
)
from eyeseg.data.dataset import Dataset
from eyeseg.evaluation.plan import Plan

_RESULT_ARCHIVE = "evaluation.zip"
_PARTIAL_ARCHIVE = "evaluation-so-far.zip"
_PARTIAL_PATTERNS = "pieces/*-seed-*.json", "pieces/*-frechet.json", "translators/*/model.safetensors"


def validate_request(request: JobRequest) -> None:
    _open_datasets(request)


def run_job(context: JobContext) -> JobReport:
    options = context.request.options
    evaluation_directory = context.work_directory / "evaluation"
    stage = READING_STAGE
    context.report_progress(Progress(0, stage=stage))
    renders, real, test = _open_datasets(context.request)
    log_dataset_summaries(context, renders, real, test)

    def on_stage(new_stage: str) -> None:
        nonlocal stage
        stage = new_stage
        _save_partial_results(evaluation_directory, context.live_directory)

    settings = eyeseg.preset(steps=options["steps"])
    plan = Plan(settings, options["segmenter_steps"], options["seeds"], ablations=options["rows"] == "ablations")
    try:
        results = eyeseg.evaluate(
            renders,
            real,
            None,
            test,
            evaluation_directory,
            plan,
            frechet=options["frechet"] == "yes",
            on_progress=lambda progress: context.report_progress(replace(progress, stage=stage)),
            on_stage=on_stage,
            on_message=context.log,
        )
    except TrainingError as error:
        _save_partial_results(evaluation_directory, context.live_directory)
        raise TrainingError(
            f"A loss became non-finite ({stage}), and will again on the same data. "
            "`eyeforge evaluate eyes --set learning_rate=RATE` trains the translators at a lower rate."
        ) from error
    return _write_report(results.format_table(), evaluation_directory, context.output_directory)


def _open_datasets(request: JobRequest) -> tuple[Dataset, Dataset, Dataset]:
    renders, real = open_training_datasets(request)
    return renders, real, open_labelled_dataset(request, "test", "test image", request.options["real_classes"])


def _save_partial_results(evaluation_directory: Path, live_directory: Path) -> None:
    """Archive the finished scores and each translator's best model, as the download of a stopped job."""
    if paths := [path for pattern in _PARTIAL_PATTERNS for path in sorted(evaluation_directory.glob(pattern))]:
        with (
            write_atomically(live_directory / _PARTIAL_ARCHIVE) as temporary_path,
            zipfile.ZipFile(temporary_path, "w") as archive,
        ):
            for path in paths:
                archive.write(path, path.relative_to(evaluation_directory))
        JobReport(download=_PARTIAL_ARCHIVE).save(live_directory)


def _write_report(markdown: str, evaluation_directory: Path, output_directory: Path) -> JobReport:
    """Write the chart and the result archive, and split `markdown` into the report's notes and tables."""
    from eyeseg.evaluation.report import CHART_FILE, RESULTS_FILE, TABLE_FILE

    output_directory.mkdir()
    shutil.copy(evaluation_directory / CHART_FILE, output_directory)
    with zipfile.ZipFile(output_directory / _RESULT_ARCHIVE, "w") as archive:
        for name in (TABLE_FILE, CHART_FILE, RESULTS_FILE):
            archive.write(evaluation_directory / name, name)
    blocks = [block.splitlines() for block in markdown.split("\n\n")]
    notes = [line.removeprefix("- ") for block in blocks for line in block if not line.startswith("|")]
    tables = [_parse_markdown_table(block) for block in blocks if block[0].startswith("|")]
    chart = ReportFigure(CHART_FILE, "Mean IoU on your test images.")
    return JobReport(notes, [chart], download=_RESULT_ARCHIVE, tables=tables)


def _parse_markdown_table(lines: list[str]) -> list[list[str]]:
    header, _, *rows = lines
    return [line.strip("| ").split(" | ") for line in (header, *rows)]
