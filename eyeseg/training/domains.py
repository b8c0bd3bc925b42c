"""Loads the real and synthetic data sets at one scale, and measures the real camera.

Pairs are stored as N x 2 x H x W uint8: the grey image, then the mask. A run's fingerprint hashes these pixels, so a
change to their preparation needs a migration (see `migration.py`).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import cv2
import numpy as np

from eyebase.errors import InputError
from eyebase.progress import MessageCallback, ignore_update
from eyeseg.background_fill import warp_pair
from eyeseg.camera import (
    SensorProfile,
    Size,
    build_affine_transform,
    build_cover_transform,
    compute_exposure,
    compute_view_size,
    get_image_centre,
    locate_eye,
    resize_antialiased,
    round_side,
    to_tones,
    warp_affine,
    warp_mask,
)
from eyeseg.data.dataset import Dataset
from eyeseg.geometry import count_irises
from eyeseg.labels import CLASSES, Array, from_probabilities
from eyeseg.settings import Settings
from eyeseg.training.memory_maps import stack_on_disk

_MAX_SUBSAMPLE_COUNT = 256


@dataclass(frozen=True)
class Domains:
    camera: SensorProfile
    synthetic: Array  # pairs at the view's scale, centred on the pupil, on a canvas larger than the view
    real: Array  # pairs of the view's size
    unlabelled: Array  # N x H x W images of the view's size
    framings: Array  # N x 3: pupil x, pupil y and iris diameter of each real pair with an open eye, in pixels
    render_names: list[str]  # the file name of each pair in `synthetic`

    def sample_real_image(self, rng: np.random.Generator) -> Array:
        """Return a random H x W image from `real` or `unlabelled`."""
        index = rng.integers(len(self.real) + len(self.unlabelled))
        return self.real[index, 0] if index < len(self.real) else self.unlabelled[index - len(self.real)]


def load_domains(
    synthetic: Dataset, real: Dataset, unlabelled: Dataset | None, settings: Settings, on_skip: MessageCallback
) -> Domains:
    """Images in `real` without a mask count as unlabelled. `on_skip` gets the name and cause of an unusable file."""
    real, without_masks = real.split_by_mask_presence()
    if not real.items:
        raise InputError("No real image has a mask; add some, each named after its image.")
    full_size_images = list(islice(real.read_images(ignore_update), 16))
    if not full_size_images:
        raise InputError(f"No image in {real.source.name} can be read; check the files.")
    height, width = sorted(image.shape for image in full_size_images)[len(full_size_images) // 2]
    view_size = compute_view_size((width, height), settings.size)

    real_pairs = stack_on_disk(
        (scale_to_view(image, view_size, mask) for _, image, mask in real.read_pairs(on_skip)), "real pairs"
    )
    unlabelled_datasets = [dataset for dataset in (without_masks, unlabelled) if dataset and dataset.items]
    scaled_images = (
        scale_to_view(image, view_size)[0] for dataset in unlabelled_datasets for image in dataset.read_images(on_skip)
    )
    unlabelled_images = stack_on_disk(scaled_images, "images") if unlabelled_datasets else real_pairs[:0, 0]

    framings = np.array([(*eye[0], eye[1]) for eye in map(locate_eye, real_pairs[:, 1]) if eye])
    if not len(framings):
        raise InputError(f"No mask in {real.source.name} marks an iris or a pupil; check the class mapping.")
    x, y, iris_diameter = np.median(framings, axis=0).tolist()
    log_tone = settings.log_tone
    exposures = [
        compute_exposure(to_tones(image, log_tone), log_tone) for image in chain(real_pairs[:, 0], unlabelled_images)
    ]
    quantiles = tuple(np.quantile(exposures, np.linspace(0.05, 0.95, 10)).tolist())
    camera = SensorProfile(
        (width, height), view_size, iris_diameter, (x, y), quantiles, _estimate_noise(full_size_images, view_size)
    )

    canvas_scale = 1.5 + 2 * settings.surround  # covers the surround and the augmentation's jitter
    canvas_size = round_side(canvas_scale * view_size[0]), round_side(canvas_scale * view_size[1])
    render_names, renders = load_centred_pairs(synthetic, iris_diameter, canvas_size, on_skip, fill=True)
    return Domains(camera, renders, real_pairs, unlabelled_images, framings, render_names)


def subsample_pairs(pairs: Array) -> Array:
    """Return at most `_MAX_SUBSAMPLE_COUNT` evenly spaced pairs, for estimating statistics."""
    return pairs[:: -(-len(pairs) // _MAX_SUBSAMPLE_COUNT)]


def compute_class_levels(pairs: Array, log: bool) -> Array:
    """Return the 4 classes' mean tones as float32. A class that no mask labels gets the enclosing class's tone."""
    sums, counts = np.zeros((2, len(CLASSES)))
    for image, mask in subsample_pairs(pairs):
        tones = to_tones(image, log)
        sums += np.bincount(mask.ravel(), (tones - compute_exposure(tones, log)).ravel(), len(CLASSES))
        counts += np.bincount(mask.ravel(), minlength=len(CLASSES))
    label_lookup = np.maximum.accumulate(np.where(counts > 0, np.arange(len(CLASSES)), 0))
    return (sums / np.maximum(counts, 1))[label_lookup].astype(np.float32)


def scale_to_view(image: Array, view_size: Size, mask: Array | None = None) -> Array:
    """Scale and centre-crop `image`, and `mask` if given, to `view_size`. Returns (1 or 2) x H x W uint8."""
    return warp_and_stack(image, mask, build_cover_transform(image.shape, view_size), view_size)


def load_centred_pairs(
    dataset: Dataset, iris_diameter_px: float, size: Size, on_skip: MessageCallback, fill: bool = False
) -> tuple[list[str], Array]:
    """Return the usable pairs' file names, and the pairs centred on the pupil and scaled to `iris_diameter_px`.

    `fill` extrapolates skin over a render's backdrop and outside its frame.
    """
    names = []

    def generate_pairs() -> Iterator[Array]:
        for item, image, mask in dataset.read_pairs(on_skip):
            eye = locate_eye(mask)
            if eye is None:
                on_skip(f"{item.image.name} shows a closed eye: its mask has no iris.")
            elif (iris_count := count_irises(mask)) > 1:
                on_skip(f"{item.image.name} has {iris_count} separate irises in its mask; crop it to one eye.")
            else:
                transform = build_affine_transform(eye[0], get_image_centre(size), iris_diameter_px / eye[1])
                image, probabilities = warp_pair(image, mask, transform, size, fill)
                names.append(item.image.name)
                yield np.stack([image, from_probabilities(probabilities)])

    return names, stack_on_disk(generate_pairs(), "renders" if fill else "pairs")


def warp_and_stack(image: Array, mask: Array | None, transform: Array, size: Size) -> Array:
    """Warp `image`, and `mask` if given, by the 2 x 3 `transform`. Returns (1 or 2) x H x W uint8."""
    channels = [warp_affine(image, transform, size)]
    return np.stack(channels if mask is None else [*channels, warp_mask(mask, transform, size)])


def _estimate_noise(images: list[Array], view_size: Size) -> float:
    """Return the standard deviation, in grey levels, of what resizing to `view_size` and back removes.

    The estimate is the median absolute deviation times 1.48, which is robust to edges.
    """
    deviations = []
    for image in images:
        grey_levels = image.astype(np.float32)
        low_pass = cv2.resize(resize_antialiased(grey_levels, view_size), image.shape[::-1])
        deviations.append(np.median(np.abs(grey_levels - low_pass)))
    return 1.48 * float(np.median(deviations))
