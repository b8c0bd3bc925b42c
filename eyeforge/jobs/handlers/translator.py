"""The job that trains or fine-tunes a translator, like `eyeforge train`."""

import json
import math
import time
from collections import defaultdict
from dataclasses import replace
from itertools import batched
from pathlib import Path
from statistics import fmean
from typing import Any

import eyeseg
from eyebase.errors import InputError, TrainingError
from eyebase.files import write_file
from eyebase.images.image_files import decode_to_srgb, write_image
from eyebase.progress import Progress
from eyeforge.jobs.context import JobContext, JobReport, ReportFigure
from eyeforge.jobs.forms import JobRequest
from eyeforge.jobs.handlers.eye_datasets import READING_STAGE, log_dataset_summaries, open_training_datasets
from eyeforge.jobs.handlers.saved_translator import copy_translator

_DEFAULT_MODEL = "infrared"
_CURVE_LABELS = {  # by key of log.jsonl
    "distance": "Distance to your images",
    "adversarial": "Adversarial loss",
    "critics": "Discriminators' loss",
    "cycle": "Cycle loss",
    "gradient": "Gradient loss",
    "style": "Style loss",
}
_LIVE_CAPTION = "Step {:,}. From the top: renders, their translations, the same with masks, and your camera."
_RESULT_CAPTION = "Step {:,}. From the top: renders, their translations, and the same with masks."
_SYNTHETIC_ROW_COUNT = 3  # the first rows of a sample sheet; the user's real images follow
_SAMPLE_COLUMN_COUNT = 6
_MAX_CURVE_POINTS = 120
_LIVE_REPORT_INTERVAL_SECONDS = 2.0


def validate_request(request: JobRequest) -> None:
    open_training_datasets(request)
    if (initial_model := _get_initial_model(request)) is not None:
        eyeseg.Translator.load(initial_model, "cpu")


def run_job(context: JobContext) -> JobReport:
    from eyeseg.training.run import read_run_progress

    request = context.request
    run_directory = context.work_directory / "run"
    context.report_progress(Progress(0, stage=READING_STAGE))
    datasets = open_training_datasets(request)
    log_dataset_summaries(context, *datasets)
    _, previous_seconds = read_run_progress(run_directory) or (0, 0.0)
    started_at = time.monotonic() - previous_seconds
    reported_at = 0.0

    def on_progress(progress: Progress) -> None:
        nonlocal reported_at
        elapsed_seconds = time.monotonic() - started_at
        total_seconds = elapsed_seconds + (progress.seconds_left or 0)
        context.report_progress(Progress(elapsed_seconds, total_seconds, progress.seconds_left, "Training"))
        if time.monotonic() - reported_at > _LIVE_REPORT_INTERVAL_SECONDS:
            reported_at = time.monotonic()
            _save_live_report(run_directory, context.live_directory)

    try:
        model_path = eyeseg.train_within(
            *datasets, run_directory, _get_initial_model(request), request.options["minutes"], on_progress, context.log
        )
    except TrainingError as error:
        _save_live_report(run_directory, context.live_directory)
        step = _reduce_learning_rate(run_directory)
        raise TrainingError(
            f"A loss became non-finite. Resume continues from step {step:,} at half the learning rate."
        ) from error
    _save_live_report(run_directory, context.live_directory)
    run_report = _build_run_report(run_directory, context.output_directory, is_final=True)
    model_report = copy_translator(model_path, context.output_directory)
    return replace(run_report, notes=[*model_report.notes, *run_report.notes], download=model_report.download)


def _get_initial_model(request: JobRequest) -> Path | str | None:
    """Return the translator to fine-tune, or None to train from scratch."""
    source = request.get_model_source("translator")
    if request.options["start"] == "model":
        return source or _DEFAULT_MODEL
    if source:
        raise InputError("You gave a model to start from, and chose to start from nothing; change one of them.")
    return None


def _reduce_learning_rate(run_directory: Path) -> int:
    """Halve the checkpoint's learning rate and return its step. A seeded run would diverge again at the same rate."""
    from eyeseg.model_files import open_tensors, write_tensors
    from eyeseg.training.run import CHECKPOINT_FILE

    path = run_directory / CHECKPOINT_FILE
    with open_tensors(path, "checkpoint") as (tensors, record):
        record["settings"]["learning_rate"] /= 2
    write_tensors(path, "checkpoint", tensors, record)
    return record["step"]


def _save_live_report(run_directory: Path, live_directory: Path) -> None:
    """Save the report with a copy of the best model. The copy is named by step, as loaded models are cached by path."""
    from eyeseg.model_files import MODEL_FILE

    model_name = ""
    if scores := {row["step"]: row["score"] for row in _read_log(run_directory) if "score" in row}:
        model_name = f"translator-step-{min(scores, key=scores.__getitem__)}.safetensors"
        if not (live_directory / model_name).exists():
            write_file(live_directory / model_name, (run_directory / MODEL_FILE).read_bytes())
    report = _build_run_report(run_directory, live_directory, is_final=False)
    replace(report, download=model_name).save(live_directory)
    for path in list(live_directory.glob("translator-step-*")):
        if path.name != model_name:
            path.unlink()


def _read_log(run_directory: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run_directory / "log.jsonl").read_text().splitlines()]


def _build_run_report(run_directory: Path, report_directory: Path, is_final: bool) -> JobReport:
    """Return the curves, with the samples of the best validation if `is_final`, and otherwise of the latest."""
    rows = _read_log(run_directory)
    points = defaultdict(list)
    for row in rows:
        for key in _CURVE_LABELS.keys() & row.keys():
            points[key].append((row["step"], row[key]))
    curves = {label: _downsample_curve(points[key]) for key, label in _CURVE_LABELS.items() if points[key]}
    if not (validations := [row for row in rows if "score" in row]):
        return JobReport(curves=curves)
    validation = min(validations, key=lambda row: row["score"]) if is_final else validations[-1]
    note = (
        f"{'Best model' if is_final else 'Last validation'}: step {validation['step']:,} of {rows[-1]['step']:,}, at a "
        f"distance of {validation['distance']:.3f} from your images (sliced Wasserstein, on patches; lower is closer)."
    )
    figure = _write_sample_sheet(run_directory, validation["step"], report_directory, is_final)
    return JobReport([note], [figure], curves)


def _write_sample_sheet(run_directory: Path, step: int, report_directory: Path, is_final: bool) -> ReportFigure:
    """Crop the run's sheet of `step`. A final report outlives the uploads, so it omits the row of real images."""
    figure = ReportFigure(f"samples-{step}.jpg", (_RESULT_CAPTION if is_final else _LIVE_CAPTION).format(step))
    if not (report_directory / figure.file).exists():
        width, height = json.loads((run_directory / "settings.json").read_bytes())["camera"]["view"]
        sheet = decode_to_srgb(run_directory / "samples" / f"{step:07}.png", "The sample sheet")
        bottom = _SYNTHETIC_ROW_COUNT * height if is_final else None
        write_image(report_directory / figure.file, sheet[:bottom, : _SAMPLE_COLUMN_COUNT * width])
    return figure


def _downsample_curve(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Average consecutive (step, value) points, to leave at most `_MAX_CURVE_POINTS`."""
    groups = batched(points, math.ceil(len(points) / _MAX_CURVE_POINTS))
    return [(group[-1][0], fmean(value for _, value in group)) for group in groups]
