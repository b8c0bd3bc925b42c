"""The stylegan engine's speed, compared with the published method in the same run.

An untrained generator draws no glasses, which would leave nothing to blend. The benchmark therefore runs the generator
in full, and substitutes a photo with glasses for its output.
"""

import itertools
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import glasses
from benchmarks.baseline import measure_baseline, print_result, print_timing
from glasses.design.controls import CONTROLS, KNOTS
from glasses.face.alignment import FULL_WINDOW, GLASSES_WINDOW, Window, compute_alignment, crop_aligned_face
from glasses.imaging.photo import Photo
from glasses.stylegan import load
from glasses.stylegan.engine import StyleGanEngine
from glasses.stylegan.installation import CHECKPOINT_VARIABLE, get_configured_checkpoint
from glasses.stylegan.networks.loading import E4eNetworks
from glasses.stylegan.training_faces import measure_largest_face
from glasses.subspace.subspace import MAX_INITIALIZATION_PASSES, Subspace, initialize_scale

_AXIS_COUNT = 16


class FixedOutputNetworks:
    def __init__(self, networks: E4eNetworks, glasses_photo_path: Path) -> None:
        self.device = networks.device
        self.mean_latent = networks.mean_latent
        self.encode = networks.encode
        self.map = networks.map
        self._networks = networks
        photo = Photo(glasses_photo_path)
        aligned = crop_aligned_face(photo, compute_alignment(measure_largest_face(photo).landmarks_px))
        self._image = torch.from_numpy(aligned).to(self.device).permute(2, 0, 1)[None].contiguous() / 127.5 - 1

    def synthesize(self, w: Tensor, window: tuple[int, int, int, int] | None = None) -> Tensor:
        self._networks.synthesize(w, window)
        return self._image[(..., *Window(*window or FULL_WINDOW).slices)]


def _create_random_subspace(latent_size: int) -> Subspace:
    """Return a subspace with the dimensions of a fitted one."""
    rng = np.random.default_rng(0)
    ones = np.ones(_AXIS_COUNT, np.float32)
    mean, *basis = rng.standard_normal((1 + _AXIS_COUNT, latent_size), np.float32) / latent_size**0.5
    control_paths = {name: np.outer(KNOTS, rng.normal(size=_AXIS_COUNT)) for name in CONTROLS}
    return Subspace("stylegan", mean, np.array(basis), ones, ones / _AXIS_COUNT, ("",) * _AXIS_COUNT, control_paths, {})


def benchmark_engine(
    networks: E4eNetworks, glasses_photo_path: Path, photo_path: Path, label: str, baseline: tuple[float, float]
) -> None:
    engine = StyleGanEngine(FixedOutputNetworks(networks, glasses_photo_path), "")
    subspace = _create_random_subspace(networks.mean_latent.numel())
    rng = np.random.default_rng(0)
    fitting = glasses.TryOn(engine, subspace).prepare(photo_path)
    renderer = engine.create_renderer(fitting.photo, fitting.face)

    def render_edit() -> object:
        result = fitting.render(glasses.Design(dict(zip(CONTROLS, rng.uniform(-1, 1, 6), strict=True))))
        return result.image, result.labels

    def initialize_worst_case() -> float:
        errors = itertools.cycle((-0.1, 0.1))  # never within the tolerance, so that every pass runs

        def compute_size_error(b: float) -> float:
            renderer.compute_size_error(subspace.edit(renderer.latent, b, 0 * subspace.spread))
            return next(errors)

        return initialize_scale(compute_size_error, *renderer.b_range)

    for name, operation, repeat_count, baseline_seconds in (
        ("one edit, 1024 px, a new shape each time", render_edit, 30, baseline[0]),
        (f"initialization at its slowest, {MAX_INITIALIZATION_PASSES} passes", initialize_worst_case, 5, baseline[1]),
        (
            "the generator alone, round the eyes",
            lambda: engine.output_parser.generate_image(renderer.latent, GLASSES_WINDOW),
            15,
            0,
        ),
        (
            "the generator alone, the whole face",
            lambda: engine.output_parser.generate_image(renderer.latent, FULL_WINDOW),
            3,
            0,
        ),
    ):
        print_timing(f"{label}: {name}", operation, repeat_count, baseline_seconds)


def main(scratch_directory: Path, faces: list[Path]) -> None:
    """Requires a full-size checkpoint in EYEFORGE_E4E."""
    if not (checkpoint := get_configured_checkpoint()):
        return print(f"Skipped: {CHECKPOINT_VARIABLE} names no checkpoint.")
    baseline = measure_baseline()
    photo_path = faces[0]
    glasses_photo_path = scratch_directory / "with-glasses.png"
    glasses.TryOn().prepare(photo_path).render().save(glasses_photo_path)
    print_result("Published: one edit", f"{baseline.edit_seconds:.2f} s")
    print_result("Published: initialization", f"{baseline.initialization_seconds:.1f} s")
    start = time.perf_counter()
    networks = load(checkpoint, half=True)
    print_result(f"Loading the checkpoint on {networks.device}", f"{time.perf_counter() - start:.1f} s")
    print_timing("Encoding a face, once for each photo", lambda: networks.encode(torch.zeros(1, 3, 256, 256)).cpu())
    benchmark_engine(networks, glasses_photo_path, photo_path, str(networks.precision).removeprefix("torch."), baseline)
    if networks.precision != torch.float32:
        benchmark_engine(load(checkpoint), glasses_photo_path, photo_path, "float32", baseline)
