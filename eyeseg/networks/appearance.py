"""The compact generator's second stage: shades a mask with the lighting and intensities of the real images.

A small generator that must learn these collapses to one appearance, and a segmenter trained on its output does not
generalize. They are therefore sampled from an appearance model (Cootes et al. 2001): the mean and principal components
of the real images' coarse tones, in coordinates that follow each image's mask. The model stores no individual image.
Its output is the *base image*, to which the generator adds detail.
"""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from eyeseg.labels import CLASSES, IRIS, PUPIL, SCLERA
from eyeseg.networks.eye_coordinates import DISC_MAP_SIZE, FACE_MAP_SIZE, EyeCoordinates, compute_eye_coordinates
from eyeseg.networks.glints import draw_glints, measure_glints
from eyeseg.networks.warp import get_iris_disc

_COMPONENT_COUNT = 32
_GLINT_COUNT = 128
_BASIS_SIZE = 1 + 3 * (len(CLASSES) - 1)
# An appearance vector holds the log contrast, the coefficients of `_build_mask_basis`, the face map and the disc map.
_VECTOR_LAYOUT = (1, _BASIS_SIZE, FACE_MAP_SIZE**2, DISC_MAP_SIZE**2)
_GLINT_THRESHOLD = 0.5  # in tones above the iris's or pupil's mean; brighter pixels are clipped as glints
# Ridge penalties, in pixels. In a nearly closed eye, the edge basis images are collinear with the others.
_RIDGE_PENALTY = 0.001
_EDGE_RIDGE_PENALTY = 0.5
_MAX_Z_SCORE = 2.0


class AppearanceModel(nn.Module):
    """A Gaussian over appearance vectors (see `_VECTOR_LAYOUT`), and a table of measured glints."""

    mean: Tensor
    axes: Tensor  # principal components, each scaled to one standard deviation
    glints: Tensor  # never interpolated, because no glint occurs between the positions of two light sources

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(sum(_VECTOR_LAYOUT)))
        self.register_buffer("axes", torch.zeros(_COMPONENT_COUNT, sum(_VECTOR_LAYOUT)))
        self.register_buffer("glints", torch.zeros(_GLINT_COUNT, 4))

    def fit(self, pairs: Tensor) -> None:
        """Fit to `pairs` of open eyes and their mirror images. They must be at the scale that `forward` will get."""
        chunks = [
            (chunk, compute_eye_coordinates(chunk[:, 1:]))
            for oriented_pairs in (pairs, pairs.flip(3))
            for chunk in oriented_pairs.split(32)
        ]
        vectors = torch.cat([_encode_appearance(chunk, coordinates) for chunk, coordinates in chunks])
        glints = torch.cat([measure_glints(chunk[:, :1], coordinates) for chunk, coordinates in chunks])
        self.mean.copy_(vectors.mean(0))
        weights = torch.cat([torch.full((size,), 1.0 if size > _BASIS_SIZE else 6.0) for size in _VECTOR_LAYOUT])
        left_vectors = torch.linalg.svd((vectors - self.mean) * weights, full_matrices=False).U[:, :_COMPONENT_COUNT]
        self.axes[: left_vectors.shape[1]] = left_vectors.T @ (vectors - self.mean) / len(vectors) ** 0.5
        self.glints.copy_(glints[torch.arange(_GLINT_COUNT) * len(glints) // _GLINT_COUNT])

    @override
    def forward(self, probabilities: Tensor, rng: torch.Generator) -> Tensor:
        """Return an N x 1 x H x W base image for each mask, with a random appearance vector and glint."""
        z_scores = torch.randn(len(probabilities), _COMPONENT_COUNT, generator=rng, device=rng.device).to(self.axes)
        vectors = self.mean + z_scores.clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE) @ self.axes
        glint_indices = torch.randint(_GLINT_COUNT, (len(probabilities),), generator=rng, device=rng.device)
        glints = self.glints[glint_indices.to(probabilities.device)]
        return _decode_appearance(vectors, glints, probabilities, compute_eye_coordinates(probabilities))


def reconstruct_base_image(pairs: Tensor) -> Tensor:
    """Return an N x 1 x H x W base image for each pair's mask, with the appearance and glint of that pair's image."""
    coordinates = compute_eye_coordinates(pairs[:, 1:])
    return _decode_appearance(
        _encode_appearance(pairs, coordinates), measure_glints(pairs[:, :1], coordinates), pairs[:, 1:], coordinates
    )


def extract_detail(subpixels: Tensor, probabilities: Tensor) -> Tensor:
    """Return the high frequencies that a base image lacks: lashes, creases and veins.

    `subpixels` and the result are N x 4 x H x W: the image, pixel-unshuffled to the size of `probabilities`. The result
    is zero in and near the iris, where the render's own edge would leak the mask to a segmenter.
    """
    tones = subpixels.mean(1, keepdim=True)
    class_means = _fill_class_means(tones, probabilities)
    shading = functional.interpolate(functional.avg_pool2d(tones - class_means, 8), scale_factor=8, mode="bilinear")
    return (subpixels - (class_means + shading)) * (1 - 8 * blur_binomial(get_iris_disc(probabilities), 2)).clamp_min(0)


def blur_binomial(image: Tensor, iterations: int = 1) -> Tensor:
    """Apply a [1, 2, 1] filter along both axes. Its response is zero at a period of two pixels."""
    image = functional.pad(image, (iterations,) * 4, mode="reflect")
    for _ in range(2 * iterations):
        image = image[..., 1:, :] + image[..., :-1, :]
        image = image[..., 1:] + image[..., :-1]
    return image / 16**iterations


def _encode_appearance(pairs: Tensor, coordinates: EyeCoordinates) -> Tensor:
    """Return each pair's appearance vector. An unlabelled class gets zero coefficients, so it matches the outer one."""
    tones = pairs[:, :1]
    probabilities = pairs[:, 1:]
    contrast = tones.std((1, 2, 3))[:, None] + 0.02
    tones = tones - coordinates.disc_mask * (
        tones - _fill_class_means(tones, probabilities) - _GLINT_THRESHOLD
    ).clamp_min(0)
    is_labelled = functional.pad((probabilities[:, SCLERA:].sum((2, 3)) >= 1).repeat(1, 3), (1, 0), value=True)
    basis = _build_mask_basis(probabilities) * is_labelled[..., None, None]
    flat_basis = basis.flatten(2)
    is_edge = torch.arange(_BASIS_SIZE, device=pairs.device) >= len(CLASSES)
    gram_matrix = flat_basis @ flat_basis.mT + (_RIDGE_PENALTY + _EDGE_RIDGE_PENALTY * is_edge).diag()
    coefficients = torch.linalg.solve(gram_matrix, flat_basis @ tones.flatten(2).mT)[..., 0]
    maps = coordinates.project_to_maps(tones - _combine_channels(coefficients, basis))
    return torch.cat([contrast.log(), torch.cat([coefficients, *maps], dim=1) / contrast], dim=1)


def _decode_appearance(vectors: Tensor, glints: Tensor, probabilities: Tensor, coordinates: EyeCoordinates) -> Tensor:
    log_contrast, coefficients, *maps = vectors.split(_VECTOR_LAYOUT, dim=1)
    tones = coordinates.sample_maps(*maps) + _combine_channels(coefficients, _build_mask_basis(probabilities))
    return draw_glints(tones * log_contrast.exp()[..., None, None], glints, coordinates)


def _build_mask_basis(probabilities: Tensor) -> Tensor:
    """Return the basis images: a constant; the eye opening, iris disc and pupil; their edge blurs; their edge shifts.

    A camera's edges are blurred, and labelled outlines are offset from them by a different amount in each image.
    """
    disc = get_iris_disc(probabilities)
    regions = torch.cat([disc + probabilities[:, SCLERA:IRIS], disc, probabilities[:, PUPIL:]], dim=1)
    blurred = blur_binomial(regions, 4)
    return torch.cat([torch.ones_like(disc), regions, blurred - regions, 2 * blurred * (1 - blurred)], dim=1)


def _fill_class_means(tones: Tensor, probabilities: Tensor) -> Tensor:
    """Return an image in which each class has its mean tone."""
    return _combine_channels(
        (tones * probabilities).sum((2, 3)) / probabilities.sum((2, 3)).clamp_min(1), probabilities
    )


def _combine_channels(coefficients: Tensor, channels: Tensor) -> Tensor:
    return (coefficients[..., None, None] * channels).sum(1, keepdim=True)
