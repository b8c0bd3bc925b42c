"""Fit the stylegan engine's subspace: download, appearance discovery, validation and installation."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from eyebase.errors import OutputError, TrainingError
from eyebase.files import get_home_directory
from eyebase.images.image_files import Pixels, write_image
from eyebase.progress import Progress, ProgressCallback, ignore_update, map_progress
from glasses.design.controls import CONTROLS
from glasses.engines import TrainingFace
from glasses.stylegan.engine import StyleGanEngine, get_shared_engine
from glasses.stylegan.fit_config import FitConfig, get_default_config
from glasses.stylegan.fitting.history import RESTORE_NOTE, install_fit
from glasses.stylegan.fitting.validation import MIN_DETECTION_RATE, FitValidationReport, validate_subspace
from glasses.stylegan.installation import CAPABILITIES, get_contact_sheet_path, get_subspace_path
from glasses.stylegan.latent_cache import LatentCache
from glasses.stylegan.training_faces import TrainingFaceSampler, list_face_files
from glasses.subspace.discovery import (
    DEFAULT_AXIS_COUNT,
    TemplateSource,
    build_subspace,
    discover_latents,
    load_fit_templates,
)
from glasses.subspace.subspace import Subspace, validate_subspace_path

_OptionalPath = str | os.PathLike[str] | None
# The approximate start and end of each stage, as fractions of a fit's duration
_STAGE_SPANS = {
    "Downloading the networks": (0.0, 0.05),
    "Finding faces": (0.05, 0.14),
    "Embedding the frames": (0.14, 0.86),
    "Measuring the axes": (0.86, 0.91),
    "Validating the fit": (0.91, 1.0),
}


@dataclass(frozen=True)
class SubspaceFitResult:
    subspace: Subspace
    contact_sheet: Pixels  # the validation faces, then each supported control and appearance
    notes: tuple[str, ...]  # for the user: face counts, validation results and rejected inputs


class FitValidationError(TrainingError):
    def __init__(self, message: str, contact_sheet: Pixels) -> None:
        super().__init__(message)
        self.contact_sheet = contact_sheet


def fit(
    templates: TemplateSource = None,
    faces: _OptionalPath = None,
    axes: int = DEFAULT_AXIS_COUNT,
    on_progress: ProgressCallback = ignore_update,
    output_path: str | os.PathLike[str] | None = None,
    config: FitConfig | None = None,
    cache_directory: _OptionalPath = None,
) -> SubspaceFitResult:
    """Fit and validate a subspace, then install it or write it to `output_path`, with its contact sheet beside it.

    Installing backs up the previous fit. If validation fails, write only the contact sheet and raise
    `FitValidationError`. An interrupted fit resumes from the latents in `cache_directory`.
    """
    path = get_subspace_path() if output_path is None else Path(output_path)
    _check_writable(path)
    try:
        result = fit_and_validate(templates, faces, axes, on_progress, config, cache_directory)
    except FitValidationError as error:
        sheet_path = get_contact_sheet_path(path, has_failed=True)
        write_image(sheet_path, error.contact_sheet)
        raise FitValidationError(f"{str(error).removesuffix('.')} (see {sheet_path}).", error.contact_sheet) from None
    if path.resolve() != get_subspace_path().resolve():
        result.subspace.save(path)
    elif install_fit(result.subspace):
        result = replace(result, notes=(*result.notes, RESTORE_NOTE))
    write_image(get_contact_sheet_path(path), result.contact_sheet)
    return result


def _check_writable(path: Path) -> None:
    """Raise `OutputError` now, instead of after a fit that takes minutes."""
    validate_subspace_path(path)
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not directory.is_dir() or not os.access(directory, os.W_OK):
        raise OutputError(f"Cannot write {path}; choose another path.")


def fit_and_validate(
    templates: TemplateSource = None,
    faces: _OptionalPath = None,
    axes: int = DEFAULT_AXIS_COUNT,
    on_progress: ProgressCallback = ignore_update,
    config: FitConfig | None = None,
    cache_directory: _OptionalPath = None,
    base_engine: StyleGanEngine | None = None,
) -> SubspaceFitResult:
    """As `fit`, but write no result. The generator supplies the faces that the directory `faces` lacks."""
    on_download, on_sampling, on_discovery, on_measurement, on_validation = (
        map_progress(on_progress, start, end, stage) for stage, (start, end) in _STAGE_SPANS.items()
    )
    templates = load_fit_templates(templates, axes)
    faces_directory = None if faces is None else Path(faces)
    list_face_files(faces_directory)  # reject an invalid directory before the download
    base_engine = base_engine or get_shared_engine(on_download)
    cache = LatentCache(
        get_home_directory() / "latents" if cache_directory is None else Path(cache_directory), base_engine.model_sha256
    )
    engine = StyleGanEngine(base_engine.networks, base_engine.model_sha256, cache=cache)
    config = config or get_default_config(engine.networks.device)
    sampler = TrainingFaceSampler(engine.networks, engine.output_parser, faces_directory)
    with cache.use_for_fit():
        all_faces = _sample_faces(sampler, config.training_face_count + config.validation_face_count, on_sampling)
        training_faces = all_faces[: config.training_face_count]
        validation_faces = all_faces[config.training_face_count :]
        discovery = discover_latents(engine, training_faces, templates, on_discovery)
        subspace = build_subspace(engine, training_faces, templates, discovery, axes, on_measurement)
        report = validate_subspace(engine, subspace, validation_faces, on_validation)
    if not report.passed:
        raise FitValidationError(
            f"The fit was not kept: glasses were detected on {report.detection_count} of {report.face_count} "
            f"validation faces, and it needs {MIN_DETECTION_RATE:.0%}; check that the checkpoint is the trained one, "
            "or use bolder frames or more faces.",
            report.contact_sheet,
        )
    return SubspaceFitResult(
        replace(report.subspace, model_sha256=engine.model_sha256),
        report.contact_sheet,
        _format_notes(report, sampler, config),
    )


def _sample_faces(sampler: TrainingFaceSampler, count: int, on_progress: ProgressCallback) -> list[TrainingFace]:
    """The last face is always generated, because the contact sheet must not show the user's faces."""
    faces = []
    for index in range(count):
        on_progress(Progress(index, count))
        faces.append(sampler.sample_face() if index < count - 1 else sampler.sample_generated_face())
    return faces


def _format_notes(report: FitValidationReport, sampler: TrainingFaceSampler, config: FitConfig) -> tuple[str, ...]:
    user_face_count = min(sampler.user_face_count, config.training_face_count)
    generated_face_count = config.training_face_count - user_face_count
    notes = [
        f"Fitted on {user_face_count} of your faces and {generated_face_count} generated faces.",
        f"The parser detected glasses on {report.detection_count} of {report.face_count} validation faces.",
    ]
    if sampler.rejection_reasons:
        notes.append(f"{len(sampler.rejection_reasons)} of your images were skipped. {sampler.rejection_reasons[0]}")
    failed_options = [
        name
        for name in report.subspace.list_unsupported_options(CAPABILITIES)
        if name not in CAPABILITIES.unsupported_options
    ]
    if failed_options:
        names = ", ".join(CONTROLS[name].label if name in CONTROLS else name for name in failed_options)
        notes.append(f"Disabled, because they failed validation: {names}.")
    return tuple(notes)
