"""Trains a RITnet segmenter on fully or partially labelled pairs."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from eyebase.device import choose_device, use_mixed_precision
from eyebase.errors import InputError, OutputError, TrainingError
from eyebase.progress import MessageCallback, Progress, ProgressCallback, ignore_update
from eyeseg.background_fill import warp_pair
from eyeseg.camera import Size, build_affine_transform, get_image_centre, sample_normal_noise, to_uint8
from eyeseg.data.dataset import Dataset
from eyeseg.labeling.segmenter import normalize_image
from eyeseg.labels import Array, build_label_lookup, build_label_merge_matrix
from eyeseg.model_files import write_tensors
from eyeseg.networks.losses import segmentation_loss
from eyeseg.networks.ritnet import RITnet
from eyeseg.training.batches import sample_linear_transform
from eyeseg.training.domains import load_centred_pairs

_CANVAS_SCALE = 3  # pairs are stored at this multiple of the view's width and height
_TRANSITION_FRACTION = 0.7  # of the steps, over which batches shift from the first training set to the second


@dataclass(frozen=True)
class SegmenterSettings:
    """The defaults trained the bundled segmenter, which must find an eye anywhere in an image."""

    view: Size = (160, 128)  # the network's input size
    iris: float = 44.0  # iris diameter in pixels of the view, before `zoom`
    zoom: tuple[float, float] = (0.22, 1.7)  # range of the scale augmentation
    shift: float = 0.2  # maximum translation, as a fraction of the view
    turn_deg: float = 25.0  # maximum rotation
    width: int = 16  # channels of each layer
    batch: int = 8
    steps: int = 3000
    learning_rate: float = 4e-3
    seed: int = 0

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise InputError(f"steps must be at least 1, got {self.steps}.")


def train_segmenter(
    data: Dataset,
    path: str | Path,
    settings: SegmenterSettings | None = None,
    *,
    device: str | None = None,
    on_progress: ProgressCallback = ignore_update,
    on_message: MessageCallback = ignore_update,
) -> Path:
    """Train RITnet on `data` and save it at `path`, which must not exist. `on_message` reports unusable files."""
    path = Path(path)
    settings = settings or SegmenterSettings()
    torch_device = choose_device(device)
    if path.exists():
        raise OutputError(f"{path} already exists; choose a new file.")
    canvas_size = _CANVAS_SCALE * settings.view[0], _CANVAS_SCALE * settings.view[1]
    _, pairs = load_centred_pairs(data, settings.iris * settings.zoom[1], canvas_size, on_message)
    network = fit_segmenter([pairs], settings.zoom[1], settings, torch_device, on_progress)
    record = {"width": settings.width, "view": settings.view, "iris": settings.iris, "steps": settings.steps}
    write_tensors(path, "segmenter", network.state_dict(), record | {"marks": build_label_lookup(pairs[:, 1]).tolist()})
    return path


def fit_segmenter(
    training_sets: Sequence[Array],
    stored_scale: float,
    settings: SegmenterSettings,
    device: torch.device,
    on_progress: ProgressCallback,
) -> RITnet:
    """Train on one or two sets of N x 2 x H x W uint8 pairs, which are at `stored_scale` times the view's scale.

    With two sets, the first one's fraction of a batch falls linearly from 1 to 0. Training ends on the second alone, so
    the network follows the second set's labelling convention.
    """
    rng = np.random.default_rng(settings.seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        network = RITnet(settings.width).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    start_time = time.monotonic()
    for step in range(1, settings.steps + 1):
        fraction_done = (step - 1) / settings.steps
        optimiser.param_groups[0]["lr"] = settings.learning_rate * min(step / 50, 1 - fraction_done)
        first_set_count = int(max(0, 1 - fraction_done / _TRANSITION_FRACTION) * settings.batch + rng.random())
        sources = [training_sets[0 if index < first_set_count else -1] for index in range(settings.batch)]
        sampled_pairs = [pairs[rng.integers(len(pairs))] for pairs in sources]
        examples = [_augment_pair(pair, stored_scale, settings, rng) for pair in sampled_pairs]
        images, targets, merge_matrices = (
            torch.from_numpy(np.stack(arrays)).to(device) for arrays in zip(*examples, strict=True)
        )
        with use_mixed_precision(device):
            logits = network(images)
        loss = segmentation_loss(logits, targets, merge_matrices)
        if not loss.isfinite():
            raise TrainingError(f"The loss stopped being finite at step {step}; use a lower learning rate.")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        on_progress(Progress(step, settings.steps, (time.monotonic() - start_time) * (settings.steps / step - 1)))
    return network


def _augment_pair(
    pair: Array, stored_scale: float, settings: SegmenterSettings, rng: np.random.Generator
) -> tuple[Array, ...]:
    """Return float32 arrays: the 1 x H x W input, the 4 x H x W target and the 4 x 4 label merge matrix."""
    image, mask = pair
    min_log_zoom, max_log_zoom = np.log(settings.zoom)
    scale = np.exp(rng.triangular(min_log_zoom, 0, max_log_zoom)) / stored_scale
    x, y = get_image_centre(settings.view) + rng.uniform(-settings.shift, settings.shift, 2) * settings.view
    linear = scale * sample_linear_transform(rng, settings.turn_deg, max_log_scale=0, max_log_aspect=0.2)
    transform = build_affine_transform(get_image_centre((mask.shape[1], mask.shape[0])), (x, y), linear)
    image, probabilities = warp_pair(image, mask, transform, settings.view)
    return (
        normalize_image(_augment_intensity(image, rng)),
        probabilities.transpose(2, 0, 1) / np.float32(255),
        build_label_merge_matrix(mask),
    )


def _augment_intensity(image: Array, rng: np.random.Generator) -> Array:
    """Randomize gamma, exposure, shading, blur and noise."""
    log_gain = cv2.resize(rng.normal(0, 0.2, (3, 3)).astype(np.float32), image.shape[::-1]) + rng.uniform(-0.5, 0.3)
    gamma = float(np.exp(rng.uniform(-0.35, 0.3)))
    grey_levels: Array = 255 * (image / np.float32(255)) ** gamma * np.exp(log_gain)
    grey_levels = cv2.GaussianBlur(grey_levels, (0, 0), rng.uniform(0.1, 0.9))
    return to_uint8(grey_levels + rng.uniform(0, 0.04) * grey_levels.mean() * sample_normal_noise(image.shape, rng))
