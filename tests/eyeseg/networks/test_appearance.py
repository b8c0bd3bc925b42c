import numpy as np
import pytest
import torch
from torch.nn import functional

from eyeseg import Eye, render_eye
from eyeseg.networks.appearance import AppearanceModel, blur_binomial, extract_detail, reconstruct_base_image

CLASS_TONES = [0.1, 0.6, -0.4, -1.0]


def render_probabilities(**eye_parameters):
    mask = render_eye(Eye(**eye_parameters), (96, 64))[1]
    return functional.one_hot(torch.tensor(mask).long(), 4).permute(2, 0, 1)[None].float()


def build_flat_pair(probabilities, class_tones):
    """Return a pair whose image has one tone for each class."""
    image = (probabilities * torch.tensor(class_tones).view(4, 1, 1)).sum(1, keepdim=True)
    return torch.cat([image, probabilities], dim=1)


def fit_model(pairs):
    model = AppearanceModel()
    model.fit(pairs)
    return model


def find_lash_line(probabilities):
    """Return the 4 rows of skin above the upper eyelid."""
    opening = 1 - probabilities[:, :1]
    return (opening.roll(-4, dims=2) - opening).clamp_min(0)


def dilate_iris_disc(probabilities):
    return functional.max_pool2d(probabilities[:, 2:].sum(1, keepdim=True), 3, 1, 1)


def compute_region_mean(image, region):
    return (image * region).sum((1, 2, 3)) / region.sum((1, 2, 3))


def test_flat_image_is_reconstructed_exactly():
    pair = build_flat_pair(render_probabilities(), CLASS_TONES)
    assert torch.allclose(reconstruct_base_image(pair), pair[:, :1], atol=1e-4)


def test_unlabelled_class_gets_the_tone_of_the_enclosing_class():
    probabilities = render_probabilities()
    background, sclera, iris, pupil = probabilities.unbind(1)
    partial_labels = torch.stack([background + sclera, 0 * sclera, iris + pupil, 0 * pupil], 1)
    model = fit_model(build_flat_pair(partial_labels, [0.3, 9, -0.5, 9]))
    expected = build_flat_pair(probabilities, [0.3, 0.3, -0.5, -0.5])[:, :1]
    assert torch.allclose(model(probabilities, torch.Generator()), expected, atol=1e-3)


def test_lash_line_follows_the_eyelid_of_another_eye():
    wide_eye = render_probabilities(opening=1.0)
    narrow_eye = render_probabilities(opening=0.5, gaze_right_deg=15)
    model = fit_model(torch.cat([-find_lash_line(wide_eye), wide_eye], dim=1))
    base_image = model(narrow_eye, torch.Generator())
    assert compute_region_mean(base_image, find_lash_line(narrow_eye)) < -0.4
    assert compute_region_mean(base_image, find_lash_line(narrow_eye.flip(2)).flip(2)) > -0.15


def test_base_image_is_continuous_outside_the_eye_corners():
    probabilities = render_probabilities(view_mm=70)
    ramp = torch.linspace(-1, 1, 64).view(1, 1, 64, 1).expand(1, 1, 64, 96)
    model = fit_model(torch.cat([ramp, probabilities], dim=1))
    corner_column = int(probabilities[0, 1:].sum((0, 1)).nonzero()[0])
    assert model(probabilities, torch.Generator())[0, 0, :, : corner_column - 6].diff(dim=0).abs().max() < 0.07


def test_samples_have_the_mean_and_deviation_of_the_fitted_images():
    probabilities = render_probabilities()
    iris_tones = np.linspace(-0.8, -0.2, 9).tolist()
    model = fit_model(torch.cat([build_flat_pair(probabilities, [0, 0.5, tone, -1]) for tone in iris_tones]))
    base_images = model(probabilities.expand(200, -1, -1, -1), torch.Generator().manual_seed(0))
    samples = compute_region_mean(base_images, probabilities[:, 2:3])
    assert (float(samples.mean()), float(samples.std())) == pytest.approx((-0.5, np.std(iris_tones)), abs=0.04)


def test_edge_blur_and_offset_transfer_to_another_eye():
    fitted_eye = render_probabilities()
    target_eye = render_probabilities(gaze_right_deg=15, opening=0.7)
    fitted_image, expected = (-blur_binomial(dilate_iris_disc(eye), 2) for eye in (fitted_eye, target_eye))
    model = fit_model(torch.cat([fitted_image, fitted_eye], dim=1))
    sharp_image = build_flat_pair(target_eye, [0, 0, -1, -1])[:, :1]
    assert (model(target_eye, torch.Generator()) - expected).norm() < 0.3 * (sharp_image - expected).norm()


def test_glints_are_sampled_from_measured_positions_without_interpolation():
    probabilities = render_probabilities(view_mm=24)
    pair = build_flat_pair(probabilities, CLASS_TONES)
    pair[0, 0, 36:39, 34:37] = 2
    glint_masks = fit_model(pair)(probabilities.expand(20, -1, -1, -1), torch.Generator().manual_seed(0))[:, 0] > 1
    assert glint_masks.sum((1, 2)).tolist() == [9] * 20
    assert {tuple(mask.nonzero().float().mean(0).tolist()) for mask in glint_masks} == {(37, 35), (37, 60)}


def test_detail_keeps_a_crease_and_excludes_class_tones_and_the_iris():
    probabilities = render_probabilities()
    subpixels = build_flat_pair(probabilities, CLASS_TONES)[:, :1].repeat(1, 4, 1, 1)
    assert extract_detail(subpixels, probabilities).abs().max() < 1e-4
    subpixels[..., 48] -= 1
    detail = extract_detail(subpixels, probabilities)
    assert detail[..., 2, 48].max() < -0.8 and not (detail * probabilities[:, 2:].sum(1, keepdim=True)).any()


def test_detail_excludes_the_edge_of_the_iris():
    probabilities = render_probabilities()
    assert extract_detail(-dilate_iris_disc(probabilities).repeat(1, 4, 1, 1), probabilities).min() > -0.25
