"""The score that selects a run's best weights, and its sample sheet. Neither needs a downloaded model."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eyeseg.camera import SensorProfile, from_tones, to_uint8
from eyeseg.labels import IRIS, Array, compute_class_iou
from eyeseg.training.geomaskgan import GeoMaskGAN
from eyeseg.visualization import draw_mask_outlines, tile_images

_PATCH_SIZE = 5
_PROJECTION_COUNT = 64
_PYRAMID_LEVELS = 3
_SHEET_COLUMNS = 12


@dataclass(frozen=True)
class TranslatorValidation:
    patch_distance: float  # from the real images; see `compute_patch_distance`
    guide_iou: float  # mean IoU of iris and pupil, between the output masks and the guide's predictions
    sample_sheet: Array  # RGB rows: renders, translations, translations with outlines, real images

    @property
    def score(self) -> float:
        """Lower is better."""
        return self.patch_distance + 1 - self.guide_iou


@torch.no_grad()
def validate_translator(
    model: GeoMaskGAN, renders: Tensor, real_images: Tensor, camera: SensorProfile, label_lookup: Array
) -> TranslatorValidation:
    """Score the averaged generator on N x 5 x H x W `renders` against N x 1 x H x W `real_images`.

    `label_lookup` holds each class's label in the real masks.
    """
    rng = torch.Generator().manual_seed(0)
    outputs = torch.cat([model.average(model.average.warp(chunk, rng), rng).noisy_pair for chunk in renders.split(4)])
    masks = outputs[:, 1:].argmax(1).byte().cpu().numpy()
    predictions = torch.cat([model.segment(chunk).argmax(1) for chunk in outputs[:, :1].split(4)]).byte().cpu().numpy()
    ious = np.array(
        [
            compute_class_iou(label_lookup[mask], prediction)[IRIS:]
            for mask, prediction in zip(masks, predictions, strict=True)
        ]
    )
    guide_iou = float(np.nansum(ious) / max(np.isfinite(ious).sum(), 1))

    def to_sheet_row(pairs: Tensor) -> list[Array]:
        exposed_tones = pairs[:_SHEET_COLUMNS, 0].cpu().numpy() + camera.exposures[-2]
        return [to_uint8(from_tones(tones, model.settings.log_tone)) for tones in exposed_tones]

    outlined = [draw_mask_outlines(image, mask) for image, mask in zip(to_sheet_row(outputs), masks, strict=False)]
    sample_sheet = tile_images([to_sheet_row(renders), to_sheet_row(outputs), outlined, to_sheet_row(real_images)])
    return TranslatorValidation(compute_patch_distance(outputs[:, :1], real_images), guide_iou, sample_sheet)


def compute_patch_distance(images: Tensor, reference_images: Tensor) -> float:
    """Return the sliced Wasserstein distance between the Laplacian pyramid patches of two sets (Karras et al. 2018).

    Both sets are N x 1 x H x W floats. Each level is divided by the reference's standard deviation only, so that a
    difference in contrast counts too.
    """
    directions = torch.randn(_PROJECTION_COUNT, 1, _PATCH_SIZE, _PATCH_SIZE, generator=torch.Generator().manual_seed(0))
    distances = []
    for bands in zip(_build_laplacian_pyramid(images), _build_laplacian_pyramid(reference_images), strict=True):
        stride = max(1, bands[0].shape[3] // 12)
        projections, reference_projections = (
            functional.conv2d(band, directions.to(band), stride=stride).transpose(0, 1).flatten(1).sort().values
            for band in bands
        )
        distances.append(
            (projections - reference_projections).abs().mean() / reference_projections.std().clamp_min(1e-6)
        )
    return float(torch.stack(distances).mean())


def _build_laplacian_pyramid(images: Tensor) -> list[Tensor]:
    bands = []
    for _ in range(_PYRAMID_LEVELS - 1):
        downsampled = functional.avg_pool2d(images, 2)
        bands.append(images - functional.interpolate(downsampled, scale_factor=2, mode="bilinear"))
        images = downsampled
    return [*bands, images]
