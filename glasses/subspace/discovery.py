"""Fits a subspace to templates: appearance discovery (GlassesGAN 3.2), then the axes and the named controls."""

import itertools
import math
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from eyebase.errors import InputError, TrainingError
from eyebase.progress import Progress, ProgressCallback, ignore_update
from glasses.arrays import FloatArray
from glasses.engines import Engine, EngineCapabilities, RenderParameters, TrainingFace, get_engine_spec, load_engine
from glasses.subspace.control_solver import (
    MeasureFunction,
    compute_control_values,
    label_axis,
    linearize_measurement,
    solve_controls,
    solve_linear_controls,
)
from glasses.subspace.subspace import Subspace, compute_principal_axes
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, Template, generate_variants, read_templates

TemplateSource = str | os.PathLike[str] | Sequence[Template] | None
_IndexedVariant = tuple[int, Template]  # (the template's index, one of its variants)
_Batch = tuple[int, int, list[_IndexedVariant]]  # (batch number from 1, batches per face, variants)

DEFAULT_AXIS_COUNT = 16
MIN_TEMPLATE_COUNT = 2
PROBE_FACE_COUNT = 4
_BATCH_SIZE = 7
_MIN_RELATIVE_SPREAD = 0.004  # relative to the first axis; an axis below this holds only tracing noise


class DiscoveryResult(NamedTuple):
    """The latents of K faces, each with N+ template variants, in d dimensions."""

    face_latents: FloatArray  # K x d, without glasses
    glasses_latents: FloatArray  # K x N+ x d, in the default appearance
    template_indices: list[list[int]]  # K x N+: the template of each variant
    appearance_directions: dict[str, FloatArray]  # each appearance's mean offset from the default one


def fit_subspace(
    templates: TemplateSource = None,
    engine: str | Engine = "render",
    faces: str | os.PathLike[str] | None = None,
    axes: int = DEFAULT_AXIS_COUNT,
    on_progress: ProgressCallback = ignore_update,
) -> Subspace:
    """Fit a subspace with at most `axes` axes; a small set of templates may give fewer.

    `templates` is a directory of front views, a list of templates, or None for the built-in ones. An unusable image
    in the directory is skipped with a `UserWarning` that names it. `faces` is a directory of faces without glasses,
    for "stylegan". That engine's fit includes validation; `glasses.stylegan.fit` also installs the result.
    """
    if isinstance(engine, str) and (entry_point := get_engine_spec(engine).custom_fit):
        return resolve_name(entry_point)(templates, faces, axes, on_progress).subspace
    templates = load_fit_templates(templates, axes)
    engine = load_engine(engine) if isinstance(engine, str) else engine
    training_faces = engine.load_training_faces(None if faces is None else Path(faces))
    discovery = discover_latents(engine, training_faces, templates, on_progress)
    return build_subspace(engine, training_faces, templates, discovery, axes)


def load_fit_templates(templates: TemplateSource, axes: int) -> Sequence[Template]:
    """Return the templates of a fit. Raise `InputError` if there are too few, or if `axes` is less than 1."""
    if axes < 1:
        raise InputError(f"axes must be at least 1, got {axes}.")
    if templates is None or isinstance(templates, str | os.PathLike):
        directory = BUILTIN_TEMPLATE_DIRECTORY if templates is None else Path(templates)
        templates = read_templates(directory, lambda error: warnings.warn(f"Skipped: {error}", stacklevel=2))
    if len(templates) < MIN_TEMPLATE_COUNT:
        raise InputError(f"A fit needs at least {MIN_TEMPLATE_COUNT} usable frame images, got {len(templates)}.")
    return templates


def discover_latents(
    engine: Engine,
    faces: Sequence[TrainingFace | None],
    templates: Sequence[Template],
    on_progress: ProgressCallback = ignore_update,
) -> DiscoveryResult:
    """Embed each face without glasses, with template variants, and with each learned appearance (GlassesGAN 3.2)."""
    appearances = engine.capabilities.learned_appearances
    batches_by_face = _generate_batches(engine.capabilities, templates)
    face_latents = []
    glasses_latents = []
    template_indices = []
    directions: FloatArray | float = 0.0
    for face_index, face in enumerate(faces):
        batch_latents = []
        indices = []
        for batch_number, batch_count, batch in next(batches_by_face):
            indices += [index for index, _ in batch]
            batch_latents += [engine.embed_batch(face, [RenderParameters(variant) for _, variant in batch])]
            on_progress(Progress(face_index * batch_count + batch_number, len(faces) * batch_count))
        # The appearances reuse the last variant, so that subtracting its latent cancels the shape.
        recoloured = [RenderParameters(batch[-1][1], appearance) for appearance in appearances]
        extra_latents = engine.embed_batch(face, [RenderParameters(None), *recoloured])
        directions += (extra_latents[1:] - batch_latents[-1][-1]) / len(faces)
        face_latents.append(extra_latents[0])
        glasses_latents.append(np.concatenate(batch_latents))
        template_indices.append(indices)
    appearance_directions = dict(zip(appearances, np.asarray(directions), strict=True))
    return DiscoveryResult(np.array(face_latents), np.array(glasses_latents), template_indices, appearance_directions)


def _generate_batches(capabilities: EngineCapabilities, templates: Sequence[Template]) -> Iterator[Iterator[_Batch]]:
    """Yield, for each face in turn, the batches of variants to embed on it."""
    if capabilities.frames_per_face is None:
        while True:
            yield (
                (index + 1, len(templates), [(index, variant) for variant in generate_variants(template)])
                for index, template in enumerate(templates)
            )
    variants = _cycle_variants(templates)
    batch_count = math.ceil(capabilities.frames_per_face / _BATCH_SIZE)
    while True:
        yield ((index + 1, batch_count, list(itertools.islice(variants, _BATCH_SIZE))) for index in range(batch_count))


def _cycle_variants(templates: Sequence[Template]) -> Iterator[_IndexedVariant]:
    """Yield one variant of every template per epoch. Both orders are shuffled, so that neither correlates with faces.

    The paper embeds every variant on every face, which would take days on a CPU.
    """
    rng = np.random.default_rng(0)
    variants_by_template = [list(generate_variants(template)) for template in templates]
    orders = [rng.permutation(len(variants)) for variants in variants_by_template]
    for epoch in itertools.count():
        for index in rng.permutation(len(variants_by_template)).tolist():
            variants = variants_by_template[index]
            yield index, variants[orders[index][epoch % len(variants)]]


def build_subspace(
    engine: Engine,
    faces: Sequence[TrainingFace | None],
    templates: Sequence[Template],
    discovery: DiscoveryResult,
    axes: int,
    on_progress: ProgressCallback = ignore_update,
) -> Subspace:
    """Compute at most `axes` principal axes (GlassesGAN 3.3), label them, and solve the named controls.

    Unlike the paper's, the axes are fitted to the default appearance only; tint and colours are separate directions.
    """
    subspace, mean_latent = _fit_axes(engine, discovery, axes)
    is_metric = engine.capabilities.has_metric_latents
    if is_metric:
        measure_unsigned = _create_measure(engine, subspace, mean_latent)
    else:
        measure_unsigned = _create_linear_measure(engine, subspace, faces, on_progress)
    unit_steps = np.eye(len(subspace.spread))
    labels, signs = zip(*(label_axis(measure_unsigned, direction) for direction in unit_steps), strict=True)
    basis = subspace.basis * np.array(signs, subspace.basis.dtype)[:, None]

    def measure(coordinates: FloatArray) -> dict[str, float]:
        return measure_unsigned(coordinates * signs)

    if is_metric:
        offsets = _embed_template_offsets(engine, faces, templates, mean_latent)
    else:
        offsets = _average_variant_offsets(templates, discovery)
    points = {name: offset @ basis.T / subspace.spread for name, offset in offsets.items()}
    return replace(
        subspace,
        basis=basis,
        labels=labels,
        control_paths=(solve_controls if is_metric else solve_linear_controls)(measure, subspace.spread),
        template_coordinates={
            name: np.r_[point, compute_control_values(measure, point)] for name, point in points.items()
        },
    )


def _fit_axes(engine: Engine, discovery: DiscoveryResult, max_axis_count: int) -> tuple[Subspace, FloatArray]:
    """Return a subspace without labels, controls or templates, and the mean latent of the faces with glasses."""
    basis, spread = compute_principal_axes(discovery.glasses_latents)
    if not spread[0] > 0:
        raise TrainingError("The encoder gives every frame the same latent; check that its weights are trained.")
    axis_count = min(max_axis_count, int((spread > _MIN_RELATIVE_SPREAD * spread[0]).sum()))
    mean_latent = discovery.glasses_latents.mean((0, 1))
    total_variance = np.mean([latents.var(0).sum() for latents in discovery.glasses_latents])
    subspace = Subspace(
        engine=engine.name,
        mean=mean_latent - discovery.face_latents.mean(0),
        basis=basis[:axis_count],
        spread=spread[:axis_count],
        variance=spread[:axis_count] ** 2 / total_variance,
        labels=(),
        control_paths={},
        template_coordinates={},
        appearance_directions=discovery.appearance_directions,
    )
    return subspace, mean_latent


def _create_measure(engine: Engine, subspace: Subspace, origin: FloatArray) -> MeasureFunction:
    """Return a function that measures the frame at given coordinates from the latent `origin`."""
    return lambda coordinates: engine.measure_frame(origin + subspace.compute_offset(coordinates))


def _create_linear_measure(
    engine: Engine, subspace: Subspace, faces: Sequence[TrainingFace | None], on_progress: ProgressCallback
) -> MeasureFunction:
    """Linearize the measurement around the mean frame on the first `PROBE_FACE_COUNT` faces."""
    renderers = [engine.create_renderer(*face) for face in faces[:PROBE_FACE_COUNT] if face]
    zero = 0 * subspace.spread
    origins = [subspace.edit(renderer.latent, subspace.solve_b(renderer), zero) for renderer in renderers]
    measures = [_create_measure(engine, subspace, origin) for origin in origins]
    return linearize_measurement(measures, len(subspace.spread), on_progress)


def _embed_template_offsets(
    engine: Engine, faces: Sequence[TrainingFace | None], templates: Sequence[Template], mean_latent: FloatArray
) -> dict[str, FloatArray]:
    """Return the latent offset of each unaugmented template from `mean_latent`."""
    parameters = [RenderParameters(template) for template in templates]
    latents = np.mean([engine.embed_batch(face, parameters) for face in faces], 0)
    return {template.name: latent - mean_latent for template, latent in zip(templates, latents, strict=True)}


def _average_variant_offsets(templates: Sequence[Template], discovery: DiscoveryResult) -> dict[str, FloatArray]:
    """Estimate each template's latent offset as the mean over its embedded variants, with no further encoder pass."""
    sums: dict[int, FloatArray | float] = defaultdict(float)
    for latents, indices in zip(discovery.glasses_latents, discovery.template_indices, strict=True):
        for index, offset in zip(indices, latents - latents.mean(0), strict=True):
            sums[index] += offset
    counts = np.bincount(np.ravel(discovery.template_indices))
    return {templates[index].name: np.asarray(sums[index] / counts[index]) for index in sorted(sums)}
