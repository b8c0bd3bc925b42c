"""Batch sampling and augmentation. A batch depends only on its random generator, which makes a resumed run exact."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from eyeseg.background_fill import warp_and_fill_pair
from eyeseg.camera import (
    Size,
    build_affine_transform,
    compute_exposure,
    get_image_centre,
    round_side,
    to_tones,
    warp_affine,
)
from eyeseg.geometry import Point
from eyeseg.labels import IRIS, Array, build_label_merge_matrix, is_class_at_border, to_probabilities
from eyeseg.settings import Settings
from eyeseg.training.domains import Domains

Window = tuple[slice, slice]

_FULL_WINDOW = slice(None), slice(None)
_VALIDATION_STRIDE = 10
_MAX_VALIDATION_COUNT = 64


class TranslationBatch(NamedTuple):
    synthetic: Tensor  # pairs of the canvas size: the camera's view and some of the face around it
    view_rows: Tensor  # indices of the camera's view in `synthetic`
    view_columns: Tensor
    real: Tensor  # labelled pairs of the view's size
    merge_matrices: Tensor  # N x 4 x 4: the partial labelling of each mask in `real`
    real_images: Tensor  # N x 1 x H x W, labelled or unlabelled


class TranslationBatchSampler:
    def __init__(self, domains: Domains, settings: Settings) -> None:
        self.domains = domains
        self.settings = settings
        indices = np.arange(len(domains.synthetic))
        self.validation_indices = indices[::_VALIDATION_STRIDE][:_MAX_VALIDATION_COUNT]
        self.training_indices = np.setdiff1d(indices, self.validation_indices) if len(indices) > 1 else indices
        self.view_size = domains.camera.view
        width, height = self.view_size
        surround = domains.camera.get_surround(settings.surround)
        self.canvas_size = round_side(width * (1 + surround)), round_side(height * (1 + surround / 2))

    def sample(self, rng: np.random.Generator) -> TranslationBatch:
        batch_size = self.settings.batch
        domains = self.domains
        left, top = (4 * int(rng.integers(margin // 4 + 1)) for margin in np.subtract(self.canvas_size, self.view_size))
        window = slice(top, top + self.view_size[1]), slice(left, left + self.view_size[0])
        renders = [self._augment_render(index, window, rng) for index in rng.choice(self.training_indices, batch_size)]
        real_pairs = [domains.real[index] for index in rng.integers(len(domains.real), size=batch_size)]
        return TranslationBatch(
            synthetic=_to_tensor(renders),
            view_rows=torch.arange(top, window[0].stop),
            view_columns=torch.arange(left, window[1].stop),
            real=_to_tensor([self._augment_real(image, mask, rng) for image, mask in real_pairs]),
            merge_matrices=_to_tensor([build_label_merge_matrix(mask) for _, mask in real_pairs]),
            real_images=_to_tensor(
                [self._augment_real(domains.sample_real_image(rng), None, rng) for _ in range(batch_size)]
            ),
        )

    def build_validation_set(self) -> tuple[Tensor, Tensor]:
        """Return the held-out synthetic pairs and equally many real images, in the view and without augmentation."""
        rng = np.random.default_rng(0)
        camera = self.domains.camera
        transform = build_affine_transform(self._get_render_centre(), camera.centre, 1.0)
        held_out_pairs = self.domains.synthetic[self.validation_indices]
        renders = [self._preprocess(image, mask, transform, self.view_size) for image, mask in held_out_pairs]
        real_images = [
            self._preprocess(self.domains.sample_real_image(rng), None, np.eye(2, 3), self.view_size) for _ in renders
        ]
        return _to_tensor(renders), _to_tensor(real_images)

    def preprocess_pairs(self, pairs: Array) -> Tensor:
        """Convert N x 2 x H x W uint8 pairs of the view's size to N x 5 x H x W network inputs, not augmented."""
        return _to_tensor([self._preprocess(image, mask, np.eye(2, 3), self.view_size) for image, mask in pairs])

    def _get_render_centre(self) -> Point:
        """Return the pupil centre of every render in `domains.synthetic`."""
        height, width = self.domains.synthetic.shape[2:]
        return get_image_centre((width, height))

    def _augment_render(self, index: int, window: Window, rng: np.random.Generator) -> Array:
        """Frame a render like a random real pair, so that a discriminator cannot separate the domains by framing."""
        x, y, iris_diameter = rng.choice(self.domains.framings)
        linear = (
            iris_diameter
            / self.domains.camera.iris
            * sample_linear_transform(rng, max_rotation_deg=5 * self.settings.augment, max_log_scale=0.08)
        )
        if linear[0, 0] < 0:  # mirrored
            x = self.view_size[0] - 1 - x
        target_point = self._add_jitter((window[1].start + x, window[0].start + y), rng)
        image, mask = self.domains.synthetic[index]
        transform = build_affine_transform(self._get_render_centre(), target_point, linear)
        return self._preprocess(image, mask, transform, self.canvas_size, window)

    def _augment_real(self, image: Array, mask: Array | None, rng: np.random.Generator) -> Array:
        strength = self.settings.augment
        linear = sample_linear_transform(
            rng, max_rotation_deg=22 * strength, max_log_scale=0.08, max_log_aspect=0.15 * strength
        )
        centre = get_image_centre(self.view_size)
        transform = build_affine_transform(centre, self._add_jitter(centre, rng), linear)
        return self._preprocess(image, mask, transform, self.view_size)

    def _add_jitter(self, point: Point, rng: np.random.Generator) -> Point:
        x, y = point + rng.uniform(-0.05, 0.05, 2) * self.view_size
        return x, y

    def _preprocess(
        self, image: Array, mask: Array | None, transform: Array, size: Size, window: Window = _FULL_WINDOW
    ) -> Array:
        """Warp to (1 or 5) x H x W floats: the tones minus the exposure of `window`, then any class probabilities."""
        log_tone = self.settings.log_tone
        probabilities: Array | None
        if mask is not None and is_class_at_border(mask, IRIS):
            image, probabilities = warp_and_fill_pair(image, to_probabilities(mask), transform, size)
            tones = to_tones(image, log_tone)
        else:
            # Converted first, because a float image gets the sharper cubic interpolation.
            tones = warp_affine(to_tones(image, log_tone), transform, size, cv2.BORDER_REFLECT)
            probabilities = None if mask is None else warp_affine(to_probabilities(mask), transform, size)
        tones -= compute_exposure(tones[window], log_tone)
        return (
            tones[None]
            if probabilities is None
            else np.concatenate([tones[None], probabilities.transpose(2, 0, 1) / 255])
        )


def _to_tensor(arrays: list[Array]) -> Tensor:
    return torch.from_numpy(np.stack(arrays, dtype=np.float32))


def sample_linear_transform(
    rng: np.random.Generator, max_rotation_deg: float, max_log_scale: float, max_log_aspect: float = 0.0
) -> Array:
    """Return a random 2 x 2 matrix that rotates, scales, compresses one axis, and mirrors with probability 0.5."""
    angle = np.radians(rng.uniform(-max_rotation_deg, max_rotation_deg))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    scales = np.exp(
        rng.uniform(-max_log_scale, max_log_scale)
        + np.minimum(0, rng.uniform(-max_log_aspect, max_log_aspect) * np.array([1, -1]))
    )
    return rotation * scales * [rng.choice([-1, 1]), 1]
