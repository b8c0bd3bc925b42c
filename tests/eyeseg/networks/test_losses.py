"""Each loss against an analytic value or a reference implementation."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from eyeseg.labels import build_label_merge_matrix, compute_class_iou
from eyeseg.networks import losses
from eyeseg.networks.discriminators import weight_scores_by_class

CLASS_LEVELS = torch.tensor([0.1, 0.6, -0.2, -0.9])


def to_one_hot(mask):
    return torch.nn.functional.one_hot(torch.as_tensor(mask).long(), 4).permute(2, 0, 1)[None].float()


def test_gradient_loss_of_a_constant_image_equals_the_mask_gradient():
    # One edge of height 0.8 gives a Sobel x of 3.2 in 2 of the 4 inner columns, and a Sobel y of 0.
    probabilities = to_one_hot([[1, 1, 1, 2, 2, 2]] * 5)
    assert losses.gradient_loss(torch.zeros(1, 1, 5, 6), probabilities, CLASS_LEVELS) == pytest.approx(3.2 * 2 / 4 / 2)


def test_gradient_loss_matches_scipy():
    rng = np.random.default_rng(0)
    image = rng.normal(size=(12, 12))
    mask = np.kron(rng.integers(4, size=(3, 3)), np.ones((4, 4), int))
    grey_mask = CLASS_LEVELS.double().numpy()[mask]
    terms = []
    for axis in (0, 1):
        image_gradient, mask_gradient = (ndimage.sobel(array, axis)[1:-1, 1:-1] for array in (image, grey_mask))
        terms.append(np.abs((np.abs(image_gradient) - np.abs(mask_gradient)) * np.sign(mask_gradient.round(9))))
    loss = losses.gradient_loss(torch.tensor(image).float()[None, None], to_one_hot(mask), CLASS_LEVELS)
    assert loss == pytest.approx(np.mean(terms), rel=1e-5)


def test_gradient_loss_ignores_edge_polarity_and_texture_off_the_boundary():
    probabilities = to_one_hot([[1] * 6 + [2] * 6] * 5)
    image = -(probabilities * CLASS_LEVELS.view(4, 1, 1)).sum(1, keepdim=True)
    image[..., :3] = torch.rand(5, 3)
    assert losses.gradient_loss(image, probabilities, CLASS_LEVELS) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("is_real", "least_squares", "expected"),
    [
        (True, False, -(math.log(0.5) + math.log(0.75)) / 2),
        (False, False, -(math.log(0.5) + math.log(0.25)) / 2),
        (True, True, (1 + (math.log(3) - 1) ** 2) / 2),
        (False, True, math.log(3) ** 2 / 2),
    ],
)
def test_adversarial_loss_matches_the_analytic_value(is_real, least_squares, expected):
    scores = torch.tensor([0, math.log(3)])  # D is 1/2 and 3/4
    assert losses.adversarial_loss(scores, is_real, least_squares) == pytest.approx(expected)


def test_cycle_loss_sums_the_image_error_and_the_mask_error():
    pair = torch.cat([torch.tensor([[[[0.5, -0.5]]]]), to_one_hot([[0, 3]])], dim=1)
    reconstruction = torch.cat([torch.tensor([[[[0.25, 0.0]]]]), to_one_hot([[0, 2]])], dim=1)
    assert losses.cycle_loss(pair, reconstruction) == pytest.approx((0.25 + 0.5) / 2 + 2 / 8)


def test_style_loss_of_two_constant_masks():
    # At each of two scales, each Gram matrix has a single 1, at different indices.
    assert losses.style_loss(to_one_hot(np.zeros((8, 8))), to_one_hot(np.ones((8, 8)))) == pytest.approx(4)


def test_style_loss_matches_a_loop_implementation():
    def compute_gram(mask):
        pixels = [(y, x) for y in range(mask.shape[1] - 1) for x in range(mask.shape[2] - 1)]
        features = [
            [*mask[:, y, x], *(mask[:, y, x + 1] - mask[:, y, x]), *(mask[:, y + 1, x] - mask[:, y, x])]
            for y, x in pixels
        ]
        return sum(np.outer(feature, feature) for feature in features) / len(features)

    masks = np.random.default_rng(1).random((2, 4, 12, 12))
    coarse_masks = [mask.reshape(4, 3, 4, 3, 4).mean(axis=(2, 4)) for mask in masks]
    expected = sum(((compute_gram(first) - compute_gram(second)) ** 2).sum() for first, second in (masks, coarse_masks))
    assert losses.style_loss(*torch.tensor(masks)[:, None]) == pytest.approx(expected)


def test_semantic_score_is_weighted_by_the_classes_in_the_patch():
    scores = torch.arange(4.0).view(1, 4, 1, 1).expand(1, 4, 1, 3) * 10
    probabilities = to_one_hot([[0, 0, 3, 3, 1, 2]] * 2)
    assert weight_scores_by_class(scores, probabilities).flatten().tolist() == [0, 30, 15]


def test_segmentation_loss_does_not_penalize_unlabelled_sclera():
    mask = np.array([[0, 2, 3]])
    merge_matrices = torch.tensor(build_label_merge_matrix(mask))[None]
    sclera_loss = losses.segmentation_loss(50 * to_one_hot([[1, 2, 3]]), to_one_hot(mask), merge_matrices)
    assert sclera_loss == pytest.approx(0, abs=1e-5)
    # Uniform logits give the three labels the probabilities 1/2, 1/4 and 1/4.
    cross_entropy = math.log(32) / 3
    dice_loss = ((1 - 2 / 3.5) + 2 * (1 - 1.5 / 2.75)) / 4
    uniform_loss = losses.segmentation_loss(torch.zeros(1, 4, 1, 3), to_one_hot(mask), merge_matrices)
    assert uniform_loss == pytest.approx(cross_entropy + dice_loss, rel=1e-4)


def test_structure_loss_penalizes_lost_edges_and_a_seam():
    skin, sclera, iris = (to_one_hot(np.full((8, 8), class_index)) for class_index in range(3))
    ramp = torch.arange(8.0).expand(1, 1, 8, 8)
    full_view = torch.ones(1, 1, 8, 8)
    assert losses.structure_loss(0.4 * ramp + 7, ramp, skin, full_view) == pytest.approx(0, abs=1e-5)
    # At half size the error falls by 0.8 a pixel: a Sobel x of 6.4, averaged with a Sobel y of 0, and halved.
    assert losses.structure_loss(0 * ramp, ramp, sclera, full_view) == pytest.approx(1.6)
    assert losses.structure_loss(0 * ramp, ramp, skin, full_view) == pytest.approx(0.3 * 1.6)
    assert losses.structure_loss(0 * ramp, ramp, iris, full_view) == 0
    # A step of 1 at the view's border gives a Sobel x of 4 in both inner columns, one of them with a view weight of
    # 0.5, and an error of 1 on half the image.
    half_view = 0.5 * (ramp < 4)
    assert losses.structure_loss((ramp >= 4).float(), 0 * ramp, skin, half_view) == pytest.approx((1 + 0.65) / 2 + 0.5)


def test_iou_is_computed_only_for_labelled_classes():
    iou = compute_class_iou(np.array([[0, 0, 2, 2]], np.uint8), np.array([[1, 2, 3, 2]], np.uint8))
    np.testing.assert_allclose(iou, [1 / 2, np.nan, 2 / 3, np.nan])
