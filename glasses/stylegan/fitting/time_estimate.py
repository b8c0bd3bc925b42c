"""Estimate a fit's duration on this machine, without downloading the checkpoint."""

import functools
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from eyebase.device import choose_device, has_fast_bfloat16
from glasses.design.controls import CONTROLS
from glasses.face.alignment import FULL_WINDOW, GLASSES_WINDOW
from glasses.stylegan.fit_config import FitConfig, get_default_config
from glasses.stylegan.fitting.validation import SWEEP_VALUES
from glasses.stylegan.installation import CAPABILITIES, E4E_BYTES, needs_download
from glasses.stylegan.memory import handle_out_of_memory
from glasses.stylegan.networks.checkpoint_layout import LATENT_ROW_COUNT, NetworkWidths, get_tensor_shapes
from glasses.stylegan.networks.encoder import E4eEncoder
from glasses.stylegan.networks.generator import SynthesisNetwork
from glasses.stylegan.networks.loading import ENCODER_SIDE_PX
from glasses.subspace.discovery import DEFAULT_AXIS_COUNT, PROBE_FACE_COUNT
from glasses.subspace.subspace import MAX_INITIALIZATION_PASSES

_TIMED_BATCH_SIZE = 3  # discovery encodes in batches, which cost less for each face
_SAMPLES_PER_FACE = 1.5
# CPU time outside the networks
_LANDMARK_SECONDS = 0.15  # per generated sample
_OVERLAY_SECONDS = 0.005  # per template
_PARSING_SECONDS = 0.02  # per GLASSES_WINDOW


class FitTimeEstimate(NamedTuple):
    seconds: float  # without the download
    face_count: int
    download_bytes: int  # 0 if the checkpoint is available locally

    def __str__(self) -> str:
        minutes = math.ceil(self.seconds / 60)
        download = f", after a download of {self.download_bytes / 1e9:.1f} GB" if self.download_bytes else ""
        return f"A fit on {self.face_count} faces takes about {minutes} minute{'s' * (minutes > 1)} here{download}."


class NetworkThroughput(NamedTuple):
    """Seconds to encode one face, and to synthesize one GLASSES_WINDOW."""

    encoder_seconds: float
    synthesis_seconds: float


def estimate_fit(config: FitConfig | None = None, axes: int = DEFAULT_AXIS_COUNT) -> FitTimeEstimate:
    """Return the expected duration of `fit`. The first call times the networks, which takes a few seconds."""
    device = choose_device()
    config = config or get_default_config(device)
    encoder_seconds, synthesis_seconds = measure_throughput(device)
    appearance_count = len(CAPABILITIES.learned_appearances)
    encodings_per_face = 1 + (CAPABILITIES.frames_per_face or 0) + appearance_count
    encoding_count = config.training_face_count * encodings_per_face + config.validation_face_count
    design_count = len(CONTROLS) * len(SWEEP_VALUES) + appearance_count
    synthesis_count = (
        (config.validation_face_count + PROBE_FACE_COUNT) * (MAX_INITIALIZATION_PASSES + 1)
        + PROBE_FACE_COUNT * (2 * axes + design_count)
        + design_count
    )
    sample_count = _SAMPLES_PER_FACE * (config.training_face_count + config.validation_face_count)
    full_synthesis_seconds = synthesis_seconds * math.prod(FULL_WINDOW.size) / math.prod(GLASSES_WINDOW.size)
    seconds = (
        encoding_count * (encoder_seconds + _OVERLAY_SECONDS)
        + synthesis_count * (synthesis_seconds + _PARSING_SECONDS)
        + sample_count * (full_synthesis_seconds + _LANDMARK_SECONDS)
    )
    return FitTimeEstimate(seconds, config.training_face_count, E4E_BYTES * needs_download())


@functools.cache
@torch.no_grad()
@handle_out_of_memory()
def measure_throughput(device: torch.device) -> NetworkThroughput:
    """Time networks of the published size. Speed does not depend on the weights, so equal shapes share one tensor."""

    @functools.cache
    def create_constant_tensor(shape: tuple[int, ...]) -> Tensor:
        values = torch.full(shape, 1 / max(math.prod(shape[1:]), 2), device=device)
        return values.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else values

    widths = NetworkWidths()
    state = {name: create_constant_tensor(shape) for name, shape in get_tensor_shapes(widths).items()}
    encoder = E4eEncoder(state)
    synthesis = SynthesisNetwork(state, torch.bfloat16 if has_fast_bfloat16(device) else torch.float32)
    faces = torch.ones(_TIMED_BATCH_SIZE, 3, ENCODER_SIDE_PX, ENCODER_SIDE_PX, device=device)
    latents = torch.ones(1, LATENT_ROW_COUNT, widths.style, device=device)
    return NetworkThroughput(
        _measure_seconds_per_item(encoder, faces),
        _measure_seconds_per_item(lambda w: synthesis(w, GLASSES_WINDOW), latents),
    )


def _measure_seconds_per_item(network: Callable[[Tensor], Tensor], batch: Tensor) -> float:
    # The first pass is slower; on a GPU, the first pass of each batch size.
    network(batch if batch.is_cuda else batch[:1]).cpu()
    start = time.perf_counter()
    network(batch).cpu()  # `cpu` synchronizes a GPU
    return (time.perf_counter() - start) / len(batch)
