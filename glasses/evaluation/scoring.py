"""Render one design on each photo in a directory, and measure the change (GlassesGAN 4.4 and 4.5)."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from eyebase.errors import FaceError, InputError, ModelError
from eyebase.frechet import compute_frechet_distance
from eyebase.models.loader import ModelFile, fetch_model
from eyebase.progress import Progress, ProgressCallback, ignore_update
from glasses.arrays import FloatArray
from glasses.design.design import Design
from glasses.evaluation.identity import ARCFACE, ArcFace
from glasses.evaluation.inception import INCEPTION, Inception
from glasses.evaluation.table import EvaluationTable, MeanAndStd
from glasses.face.alignment import compute_alignment, crop_aligned_face
from glasses.face.parser import parse_glasses
from glasses.imaging.photo import Photo
from glasses.stylegan.engine import StyleGanEngine
from glasses.stylegan.training_faces import list_face_files
from glasses.tryon import TryOn


class _PhotoScore(NamedTuple):
    squared_error: float
    failed: bool
    identity_distance: float | None
    features: list[FloatArray]  # Inception features before and after the edit


def load_tryon(engine: str, subspace: str | None = None, blend: bool = True, initialize: bool = True) -> TryOn:
    """Return a `TryOn` for `engine`. Disabling `blend` or `initialize` gives the ablations of the paper's Table 3."""
    models = TryOn(engine, subspace, initialize=initialize)
    if blend:
        return models
    if not isinstance(models.engine, StyleGanEngine):
        raise InputError(
            f"The {engine} engine draws only the glasses, so it has no blending to switch off; leave it on."
        )
    unblended = StyleGanEngine(models.engine.networks, models.engine.model_sha256, blend=False)
    return TryOn(unblended, models.subspace, initialize=initialize)


def evaluate(
    models: TryOn,
    faces_directory: str | os.PathLike[str],
    design: Design | None = None,
    on_progress: ProgressCallback = ignore_update,
) -> EvaluationTable:
    """Return the metrics of `design`. The table's notes list unusable photos and metrics whose model is unavailable."""
    paths = list_face_files(Path(faces_directory))
    design = design or Design()
    models.compute_latent(design)  # reject an invalid design once, not for every photo
    notes: list[str] = []
    arcface = _try_load_network("Identity distance", ARCFACE, ArcFace, notes)
    inception = _try_load_network("FID", INCEPTION, Inception, notes)
    scores = []
    for photo_number, path in enumerate(paths, 1):
        try:
            scores.append(_score_photo(models, Photo(path), design, arcface, inception))
        except InputError as error:
            notes.append(f"Skipped: {error}")
        on_progress(Progress(photo_number, len(paths)))
    if not scores:
        raise InputError(f"None of the {len(paths)} photos can be scored: {notes[-1].removeprefix('Skipped: ')}")
    errors, failures, distances, features = zip(*scores, strict=True)
    if inception and len(scores) < 2:
        notes.append("FID was not measured: it needs two photos or more.")
    fid = compute_frechet_distance(*np.swapaxes(features, 0, 1)) if inception and len(scores) > 1 else None
    identity = _compute_mean_and_std(distances) if arcface else None
    failure_rate = float(np.mean(failures))
    return EvaluationTable(
        _describe_settings(models, design),
        len(scores),
        _compute_mean_and_std(errors),
        identity,
        fid,
        failure_rate,
        tuple(notes),
    )


def _try_load_network[Network](
    metric_name: str, model_file: ModelFile, load: Callable[[Path], Network], notes: list[str]
) -> Network | None:
    try:
        return load(fetch_model(model_file))
    except ModelError as error:
        notes.append(f"{metric_name} was not measured: {error}")
        return None


def _score_photo(
    models: TryOn, photo: Photo, design: Design, arcface: ArcFace | None, inception: Inception | None
) -> _PhotoScore:
    """Compare the aligned 1024 px faces before and after the edit, as in the paper, with values in [0, 1]."""
    fitting = models.prepare(photo, keep_glasses=True)
    face = fitting.face
    if fitting.own_glasses != "none":
        raise FaceError(f"The face in {photo.name} already wears glasses; use faces without any.")
    try:
        edited = Photo(fitting.render(design).image)
    except FaceError:  # the generator drew no glasses
        edited = photo
    before, after = (crop_aligned_face(version, compute_alignment(face.landmarks_px)) for version in (photo, edited))
    distance = (
        float(np.linalg.norm(arcface(photo, face.landmarks_px) - arcface(edited, face.landmarks_px)))
        if arcface
        else None
    )
    squared_error = cv2.norm(before, after, cv2.NORM_L2SQR) / (before.size * 255**2)
    features = [inception(before), inception(after)] if inception else []
    return _PhotoScore(squared_error, not parse_glasses(edited, face).has_glasses, distance, features)


def _compute_mean_and_std(values: Sequence[float]) -> MeanAndStd:
    return float(np.mean(values)), float(np.std(values))


def _describe_settings(models: TryOn, design: Design) -> dict[str, object]:
    return {
        "engine": models.engine.name,
        "subspace": models.subspace.hash,
        "blend": not isinstance(models.engine, StyleGanEngine) or models.engine.blend,
        "initialize": models.initialize,
        "design": design.to_json(),
    }
