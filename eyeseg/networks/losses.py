"""The losses. Images are N x 1 x H x W, class probabilities are N x 4 x H x W, and each norm is a mean."""

import torch
from torch import Tensor
from torch.nn import functional

from eyeseg.labels import IRIS, SCLERA

# The fraction of a render's contrast that `structure_loss` requires in the output.
_TARGET_CONTRAST = 0.4
# The fraction of that loss that is waived on skin in the discriminators' view, where lashes and shadows should appear.
_SKIN_DISCOUNT = 0.7


def merge_labels(probabilities: Tensor, merge_matrices: Tensor) -> Tensor:
    """Map `probabilities` to partial labels. `merge_matrices` is N x 4 x 4, from `build_label_merge_matrix`."""
    return (merge_matrices @ probabilities.flatten(2)).view(probabilities.shape)


def apply_sobel(image: Tensor) -> Tensor:
    """Return the derivatives along x and y, as N x 2 x (H - 2) x (W - 2)."""
    dx = image[..., 2:] - image[..., :-2]
    dy = image[..., 2:, :] - image[..., :-2, :]
    sobel_x = dx[..., :-2, :] + 2 * dx[..., 1:-1, :] + dx[..., 2:, :]
    sobel_y = dy[..., :-2] + 2 * dy[..., 1:-1] + dy[..., 2:]
    return torch.cat([sobel_x, sobel_y], dim=1)


def gradient_loss(image: Tensor, probabilities: Tensor, class_levels: Tensor) -> Tensor:
    """GeoMaskGAN Eq. 1. The paper gives no grey level for a class, so `class_levels` holds the domain's 4 mean tones.

    A generated mask is soft and has a non-zero gradient everywhere, so the sign term uses its argmax.
    """
    grey_mask = (probabilities * class_levels.view(-1, 1, 1)).sum(1, keepdim=True)
    is_boundary = apply_sobel(class_levels[probabilities.max(1, keepdim=True).indices]).abs() > 1e-6
    return ((apply_sobel(image).abs() - apply_sobel(grey_mask).abs()) * is_boundary).abs().mean()


def adversarial_loss(scores: Tensor, is_real: bool, least_squares: bool) -> Tensor:
    """One term of GeoMaskGAN Eq. 2, negated: -log D if `is_real`, otherwise -log(1 - D), where D = sigmoid(`scores`).

    A generator minimizes it with `is_real` set on its own output, which is the non-saturating form. `least_squares`
    selects CycleGAN's variant.
    """
    if least_squares:
        return (scores - float(is_real)).square().mean()
    return functional.softplus(-scores if is_real else scores).mean()


def cycle_loss(pair: Tensor, reconstruction: Tensor) -> Tensor:
    """GeoMaskGAN Eq. 3: the image's mean absolute error plus the mask's."""
    error = (reconstruction - pair).abs()
    return error[:, :1].mean() + error[:, 1:].mean()


def style_loss(source_probabilities: Tensor, generated_probabilities: Tensor) -> Tensor:
    """GeoMaskGAN section 2.3: the squared distance between the two masks' Gram matrices (Gatys et al. 2015).

    Gatys et al. use VGG features. Ours are the class probabilities and their finite differences, at full and quarter
    size. They need no download, and respond to the speckle and block artefacts that this loss should remove.
    """
    masks = source_probabilities, generated_probabilities
    coarse_masks = [functional.avg_pool2d(mask, 4) for mask in masks]
    differences = [
        _compute_texture_gram(source) - _compute_texture_gram(generated) for source, generated in (masks, coarse_masks)
    ]
    return torch.stack(differences).square().sum((0, 2, 3)).mean()


def _compute_texture_gram(probabilities: Tensor) -> Tensor:
    values = probabilities[..., :-1, :-1]
    features = torch.cat([values, probabilities[..., :-1, 1:] - values, probabilities[..., 1:, :-1] - values], dim=1)
    flat_features = features.flatten(2)
    return flat_features @ flat_features.transpose(1, 2) / flat_features.shape[2]


def segmentation_loss(logits: Tensor, targets: Tensor, merge_matrices: Tensor) -> Tensor:
    """Cross-entropy plus Dice under partial labels: classes that `merge_matrices` merges are not distinguished."""
    predictions = merge_labels(logits.softmax(1), merge_matrices)
    cross_entropy = -(targets * (predictions + 1e-6).log()).sum(1).mean()
    intersection = (predictions * targets).sum((2, 3))
    area_sum = (predictions + targets).sum((2, 3))
    return cross_entropy + (1 - (2 * intersection + 1) / (area_sum + 1)).mean()


def structure_loss(image: Tensor, source_image: Tensor, probabilities: Tensor, view_weights: Tensor) -> Tensor:
    """Not in the paper. Constrains the eyelid line and the face, which close crops without a sclera label do not.

    Outside the iris, `image` must keep `_TARGET_CONTRAST` of the edges of `source_image`. Outside the camera's view,
    skin and sclera must continue the tones that they have at its border. `view_weights` is 1 x 1 x H x W: 1 at the
    view's centre, falling toward its border, and 0 outside it.
    """
    error, probabilities, view_weights = (
        functional.avg_pool2d(tensor, 2)
        for tensor in (image - _TARGET_CONTRAST * source_image, probabilities, view_weights)
    )
    outside_iris, skin = (
        1 - functional.max_pool2d(probabilities[:, class_index:].sum(1, keepdim=True), 3, stride=1)
        for class_index in (IRIS, SCLERA)
    )
    edge_loss = (
        apply_sobel(error).abs() * (outside_iris - _SKIN_DISCOUNT * skin * view_weights[..., 1:-1, 1:-1])
    ).mean() / 2
    border = (view_weights > 0) * (1 - view_weights) * probabilities[:, :IRIS]
    border_tones = (error.detach() * border).sum((2, 3), keepdim=True) / (border.sum((2, 3), keepdim=True) + 1)
    return edge_loss + ((error - border_tones).abs() * probabilities[:, :IRIS] * (1 - view_weights)).sum(1).mean()
