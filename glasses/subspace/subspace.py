"""The glasses subspace (GlassesGAN 3.3 and 3.4): principal axes, latent editing, initialization and serialization."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from eyebase.errors import InputError, ModelError, OutputError
from eyebase.files import WEIGHTS_DIRECTORY, write_file
from eyebase.models.hub import format_uri_hint
from eyebase.models.loader import fetch_named_model
from glasses.arrays import FloatArray
from glasses.design.controls import CONTROLS, KNOTS, interpolate_path
from glasses.design.design import BASIS_COLOURS, DEFAULT_APPEARANCE, MAX_COORDINATE_MM, TINTED, Design
from glasses.design.shape import SHAPE_VECTOR_LENGTH
from glasses.engines import EngineCapabilities, FaceRenderer, get_engine_spec

FORMAT_VERSION = 1
MAX_BYTES = 100_000_000
HUB_FILE = "subspace.safetensors"
MAX_INITIALIZATION_PASSES = 4
_MAX_EXACT_SVD_SIZE = 2000  # if both dimensions exceed this, only the leading axes are computed
_RANDOMIZED_SVD_RANK = 96
_MIN_SECANT_SLOPE = 0.1  # keeps a step's direction correct where the size error is flat or noisy


@dataclass(frozen=True, eq=False)
class Subspace:
    """A linear subspace of an engine's d-dimensional latents.

    Coordinates are standard deviations along each axis, measured from the mean frame.
    """

    engine: str
    mean: FloatArray  # d: w_mu, the offset from a face without glasses to the mean frame
    basis: FloatArray  # axes x d, orthonormal
    spread: FloatArray  # axes: the standard deviation along each
    variance: FloatArray  # axes: the explained variance ratio of each
    labels: tuple[str, ...]
    control_paths: Mapping[str, FloatArray]  # knots x axes, for each supported control
    template_coordinates: Mapping[str, FloatArray]  # each template's coordinates, then its value of each of CONTROLS
    appearance_directions: Mapping[str, FloatArray] = field(default_factory=dict)  # d, for the tint and each colour
    model_sha256: str = ""  # of the networks with which the subspace passed validation

    @cached_property
    def hash(self) -> str:
        """The identifier by which a design refers to these axes."""
        return hashlib.sha256(b"".join(x.tobytes() for x in (self.mean, self.basis, self.spread))).hexdigest()[:16]

    @property
    def unsupported_controls(self) -> list[str]:
        """The names in `CONTROLS` for which the fit found no path."""
        return [name for name in CONTROLS if name not in self.control_paths]

    def compute_coordinates(self, controls: Mapping[str, float], axes: Sequence[float] = ()) -> FloatArray:
        """Return the sum of `axes` and each control's coordinates. The order of edits therefore has no effect."""
        if len(axes) > len(self.spread):
            raise InputError(f"The design sets {len(axes)} eigen-axes; this subspace has only {len(self.spread)}.")
        coordinates = np.zeros(len(self.spread))
        coordinates[: len(axes)] = axes
        for name in CONTROLS:
            if controls.get(name):
                if name not in self.control_paths:
                    raise InputError(f"This subspace's frames vary too little to set '{name}'; omit that control.")
                coordinates += interpolate_path(self.control_paths[name], controls[name])
        return coordinates

    def compute_offset(self, coordinates: FloatArray) -> FloatArray:
        """Convert `coordinates` (... x axes) to a latent offset (... x d)."""
        return (coordinates * self.spread) @ self.basis

    # GlassesGAN Eq. 4, with a term m_i e_i for every axis
    def edit(self, latent: FloatArray | float, b: float, coordinates: FloatArray) -> FloatArray:
        """Add the frame at `coordinates` to the `latent` of a face without glasses. `b` scales the mean frame."""
        return latent + b * self.mean + self.compute_offset(coordinates)

    def compute_appearance_offset(self, design: Design, b: float) -> FloatArray | float:
        """Return the latent offset of the design's colour and tint. As in the paper, `b` scales only the tint."""
        weights = design.compute_colour_weights() | {TINTED: b * (design.lens == TINTED)}
        return sum(weights[name] * direction for name, direction in self.appearance_directions.items())

    def solve_b(self, renderer: FaceRenderer) -> float:
        """Return the b of Eq. 4 at which the mean frame has the right size for the renderer's face."""

        def compute_size_error(b: float) -> float:
            return renderer.compute_size_error(self.edit(renderer.latent, b, 0 * self.spread))

        return initialize_scale(compute_size_error, *renderer.b_range)

    def list_unsupported_options(self, capabilities: EngineCapabilities) -> tuple[str, ...]:
        """Return the options that an engine with `capabilities` cannot render with this subspace."""
        missing_appearances = {
            f"lens={TINTED}" if name == TINTED else "colour"
            for name in capabilities.learned_appearances
            if name not in self.appearance_directions
        }
        return *capabilities.unsupported_options, *sorted(missing_appearances), *self.unsupported_controls

    def validate_engine(self, name: str) -> None:
        if self.engine != name:
            raise ModelError(
                f"That subspace is for the {self.engine} engine, not {name}; choose that engine, or another subspace."
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        validate_subspace_path(Path(path))
        write_file(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        tensors = {name: getattr(self, name) for name in ("mean", "basis", "spread", "variance")}
        tensors |= {f"control/{name}": value for name, value in self.control_paths.items()}
        tensors |= {f"template/{name}": value for name, value in self.template_coordinates.items()}
        tensors |= {f"look/{name}": value for name, value in self.appearance_directions.items()}
        metadata = {"version": FORMAT_VERSION, "engine": self.engine, "labels": self.labels}
        metadata |= {"model": self.model_sha256} if self.model_sha256 else {}
        contiguous_tensors = {name: np.ascontiguousarray(value) for name, value in tensors.items()}
        return save(contiguous_tensors, {"eyeforge.subspace": json.dumps(metadata)})

    @classmethod
    def load_default(cls, engine: str) -> "Subspace":
        """Load the engine's file in `weights/`, or, for stylegan, the subspace that was fitted on this machine."""
        if entry_point := get_engine_spec(engine).subspace_loader:
            return resolve_name(entry_point)()
        return cls.load(WEIGHTS_DIRECTORY / f"subspace-{engine}.safetensors")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Subspace":
        """Load a file or a Hub id. Raise `ModelError` if it is missing or invalid."""
        path = fetch_named_model(path, HUB_FILE) or path
        try:
            if Path(path).stat().st_size > MAX_BYTES:
                raise ModelError(
                    f"{path} is over {MAX_BYTES // 10**6} MB, so it is not a subspace; choose another file."
                )
            with safe_open(path, "numpy") as file:
                metadata = json.loads(file.metadata()["eyeforge.subspace"])
                if metadata["version"] > FORMAT_VERSION:
                    raise ModelError(f"{path} was saved by a newer Eyeforge; upgrade to open it.")
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            subspace = cls._from_tensors(metadata, tensors)
        except OSError as error:
            raise ModelError(f"Cannot open the subspace {path}; check the path.{format_uri_hint(path)}") from error
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is damaged or not a subspace; make one with `eyeforge fit`.") from error
        if subspace.engine == "render" and not subspace._has_valid_shape_vectors():
            raise ModelError(f"{path} does not describe frames; make a subspace with `eyeforge fit`.")
        return subspace

    def _has_valid_shape_vectors(self) -> bool:
        """Return whether the latents have a shape vector's length and stay within `MAX_COORDINATE_MM`."""
        offsets = [self.compute_offset(points) for points in (np.eye(len(self.labels)), *self.control_paths.values())]
        return self.mean.shape == (SHAPE_VECTOR_LENGTH,) and all(
            np.abs(values_mm).max() < MAX_COORDINATE_MM for values_mm in (self.mean, *offsets)
        )

    @classmethod
    def _from_tensors(cls, metadata: dict[str, Any], tensors: dict[str, FloatArray]) -> "Subspace":
        def select_tensors(prefix: str) -> dict[str, FloatArray]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        mean, basis, spread, variance = (tensors[name] for name in ("mean", "basis", "spread", "variance"))
        paths = select_tensors("control/")
        templates = select_tensors("template/")
        directions = select_tensors("look/")
        labels = tuple(map(str, metadata["labels"]))
        axis_count = len(labels)
        appearances = {*BASIS_COLOURS, TINTED} - {DEFAULT_APPEARANCE}
        if not (
            axis_count > 0
            and isinstance(metadata["engine"], str)
            and basis.shape == (axis_count, *mean.shape)
            and spread.shape == variance.shape == (axis_count,)
            and all(x.shape == (axis_count + len(CONTROLS),) for x in templates.values())
            and all(name in CONTROLS and x.shape == (len(KNOTS), axis_count) for name, x in paths.items())
            and all(name in appearances and x.shape == mean.shape for name, x in directions.items())
            and all(x.dtype in (np.float32, np.float64) and np.isfinite(x).all() for x in tensors.values())
        ):
            raise ValueError("a tensor has an invalid name, shape, dtype or value")
        model_sha256 = metadata.get("model", "")
        return cls(
            metadata["engine"], mean, basis, spread, variance, labels, paths, templates, directions, model_sha256
        )


def validate_subspace_path(path: Path) -> None:
    if path.suffix != ".safetensors":  # also stops a mistyped path from overwriting a template
        raise OutputError(f"A subspace's file name must end in .safetensors, got {path}.")


# GlassesGAN Eq. 1-3
def compute_principal_axes(latents: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the basis (axes x d) and each axis's standard deviation, from `latents` of shape faces x variants x d.

    The left singular vectors of W are the eigenvectors of W W^T, so that d x d matrix is never formed.
    """
    centred: FloatArray = (latents - latents.mean(1, keepdims=True)).reshape(-1, latents.shape[2])
    sample_count = len(centred)
    if min(centred.shape) > _MAX_EXACT_SVD_SIZE:
        centred = _compute_low_rank_sketch(centred)
    _, singular_values, basis = np.linalg.svd(centred, full_matrices=False)
    return basis, singular_values / np.sqrt(sample_count)


def _compute_low_rank_sketch(matrix: FloatArray) -> FloatArray:
    """Return `_RANDOMIZED_SVD_RANK` rows with the leading singular values and right singular vectors of `matrix`.

    This is randomized subspace iteration (Halko et al. 2011, Algorithm 4.4).
    """
    rng = np.random.default_rng(0)
    sketch: FloatArray = rng.standard_normal((_RANDOMIZED_SVD_RANK, matrix.shape[1])).astype(matrix.dtype)
    for _ in range(5):
        sketch = np.linalg.qr(matrix @ sketch.T)[0].T @ matrix
    return sketch


# GlassesGAN 3.4, part 2. The paper uses a grid search; the error increases with b, so a few secant steps are enough.
def initialize_scale(compute_error: Callable[[float], float], low: float, high: float) -> float:
    """Return the b in [`low`, `high`] with the smallest absolute error, within `MAX_INITIALIZATION_PASSES` calls."""
    b = (low + high) / 2
    errors = {0.0: -1.0}  # b = 0 gives no frame, so its error is known without a generator pass
    while b not in errors and len(errors) <= MAX_INITIALIZATION_PASSES:
        errors[b] = compute_error(b)
        (previous_b, previous_error), (last_b, last_error) = list(errors.items())[-2:]
        slope = (last_error - previous_error) / (last_b - previous_b)
        if abs(errors[b]) > 1e-3:
            b = min(max(b - errors[b] / max(slope, _MIN_SECANT_SLOPE), low), high)
    del errors[0.0]
    return min(reversed(errors), key=lambda b: abs(errors[b]))
