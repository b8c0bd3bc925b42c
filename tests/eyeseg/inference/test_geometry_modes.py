"""`geometry="keep"` preserves an eye's outlines, and `geometry="adapt"` preserves the order of pupil sizes."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from eyebase.errors import InputError
from eyeseg import Eye, measure, preset, render_eye
from eyeseg.labels import IRIS, PUPIL
from eyeseg.networks.generators import build_generator
from eyeseg.networks.warp import EyeWarp

PUPIL_SIZES_MM = range(2, 9)


@pytest.fixture(scope="module")
def pupil_series():
    return [render_eye(Eye(pupil_mm=pupil_mm, seed=3)) for pupil_mm in PUPIL_SIZES_MM]


def measure_pupil_in_image(image, centre, iris_diameter):
    """Return the diameter with the steepest radial gradient, using the median of each ring around `centre`."""
    max_radius = round(0.43 * iris_diameter)
    rings = cv2.warpPolar(image.astype(np.float32), (max_radius, 90), centre, max_radius, cv2.INTER_LINEAR)
    return 2 * int(np.gradient(cv2.blur(np.median(rings, axis=0), (1, 3)).ravel()).argmax())


@pytest.mark.parametrize("crop", [False, True])
def test_default_keeps_the_pupil_size_in_mask_and_image(translator, pupil_series, crop):
    for seed, (image, mask) in enumerate(pupil_series):
        result = translator.translate_fully(image, mask, crop=crop, seed=seed)
        expected = measure(mask).pupil.major * result.transform[0, 0]
        assert result.after.pupil.major == pytest.approx(expected, abs=0.5)
        diameter_in_image = measure_pupil_in_image(result.image, result.after.pupil.centre, result.after.iris_diameter)
        assert diameter_in_image == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("eye", [Eye(opening=0.45), Eye(gaze_right_deg=38, camera_right_deg=-20), Eye(pupil_mm=7)])
def test_default_returns_a_copy_of_the_input_mask(translator, eye):
    image, mask = render_eye(eye, (240, 180))
    output_mask = translator.translate(image, mask)[1]
    assert np.array_equal(output_mask, mask) and not np.shares_memory(output_mask, mask)


@pytest.mark.parametrize("crop", [False, True])
def test_adapt_keeps_the_order_of_pupil_sizes_across_seeds(translator, pupil_series, crop):
    results = [
        translator.translate_fully(*pair, crop=crop, seed=seed, geometry="adapt")
        for seed, pair in enumerate(pupil_series)
    ]
    diameters = np.array([result.after.pupil.major for result in results])
    assert np.diff(diameters).min() > 3
    assert diameters[-1] / results[-1].after.iris_diameter == pytest.approx(0.52, abs=0.02)  # the input's is 0.73
    for result in results:
        diameter_in_image = measure_pupil_in_image(result.image, result.after.pupil.centre, result.after.iris_diameter)
        assert diameter_in_image == pytest.approx(result.after.pupil.major, abs=5)


def test_adapt_keeps_the_order_of_pupil_sizes_across_eyes(translator):
    eyes = [replace(Eye.random(5, index), pupil_mm=2 + index / 2, view_mm=42) for index in range(13)]
    results = [translator.translate_fully(*render_eye(eye), geometry="adapt") for eye in eyes]
    input_order = np.argsort([result.before.pupil.major for result in results])
    assert np.array_equal(np.argsort([result.after.pupil.major for result in results]), input_order)


def test_adapt_opens_narrow_eyelids_and_ignores_the_seed(translator):
    pair = render_eye(Eye(opening=0.45), (240, 180))
    first, second = (translator.translate_fully(*pair, seed=seed, geometry="adapt") for seed in (0, 1))
    assert first.after.lid_opening > 1.2 * first.before.lid_opening
    assert np.array_equal(first.mask, second.mask)


def test_adapt_keeps_sizes_distinct_when_the_real_pupils_have_one_size(pupil_series):
    probabilities = torch.nn.functional.one_hot(torch.tensor(np.stack([mask for _, mask in pupil_series])).long())
    probabilities = probabilities.permute(0, 3, 1, 2).float()
    warp = EyeWarp(max_stretch=1.5)
    warp.fit(probabilities[2:3])
    pairs = warp.adapt_geometry(
        torch.cat([probabilities[:, :1], probabilities], dim=1), measure(pupil_series[0][1]).iris_diameter
    )
    assert np.diff([measure(pair[1:].argmax(0).byte().numpy()).pupil.major for pair in pairs]).min() > 3


def build_paper_translator(translator, pupil_growth_px):
    """Return a translator whose ResNet generator outputs the input mask with the pupil dilated by `pupil_growth_px`."""
    settings = preset("paper", width=4, mixed_precision=False)
    generator = build_generator(settings)

    def dilate_pupil(_layers, inputs, _output):
        pair = inputs[0].clone()
        pupil = torch.nn.functional.max_pool2d(pair[:, 1 + PUPIL], 2 * pupil_growth_px + 1, 1, pupil_growth_px)
        pair[:, 1 + IRIS] -= pupil - pair[:, 1 + PUPIL]
        pair[:, 1 + PUPIL] = pupil
        return pair * 20

    generator.layers.register_forward_hook(dilate_pupil)
    return replace(translator, generator=generator, settings=settings)


@pytest.mark.parametrize("crop", [False, True])
def test_keep_rejects_an_eye_that_a_paper_generator_redraws(translator, eye_pair, crop):
    paper_translator = build_paper_translator(translator, pupil_growth_px=3)
    with pytest.raises(InputError, match=r"redraws the pupil.*adapt"):
        paper_translator.translate(*eye_pair, crop=crop)
    adapted = paper_translator.translate_fully(*eye_pair, crop=crop, geometry="adapt")
    assert adapted.after.pupil.major > 1.15 * adapted.before.pupil.major


def test_keep_accepts_an_eye_that_a_paper_generator_preserves(translator, eye_pair):
    assert np.array_equal(build_paper_translator(translator, pupil_growth_px=0).translate(*eye_pair)[1], eye_pair[1])


def test_unknown_geometry_is_rejected(translator, eye_pair):
    with pytest.raises(InputError, match="geometry must be 'keep' or 'adapt', got 'paper'"):
        translator.translate(*eye_pair, geometry="paper")
