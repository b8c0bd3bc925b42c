"""Invariants of the bundled translator and segmenter, and of the geometry warp."""

import cv2
import numpy as np
import pytest
import torch

from eyebase.errors import InputError, LimitError
from eyeseg import Dataset, Eye, Segmenter, measure, render_eye
from eyeseg.labels import compute_class_iou
from eyeseg.networks.warp import EyeWarp


@pytest.mark.parametrize("size", [(640, 400), (400, 640), (641, 401), (97, 65)])
def test_size_and_framing_are_preserved(translator, size):
    input_pair = render_eye(Eye(gaze_right_deg=-12), size)
    image, mask = translator.translate(*input_pair)
    assert image.shape == mask.shape == size[::-1] and image.dtype == mask.dtype == np.uint8
    assert set(np.unique(mask)) == {0, 1, 2, 3}
    assert measure(mask).pupil.centre == pytest.approx(measure(input_pair[1]).pupil.centre, abs=1)


@pytest.mark.parametrize("index", range(5))
def test_output_mask_is_aligned_with_the_output_image(translator, index):
    image, mask = translator.translate(*render_eye(Eye.random(7, index)))
    sclera, iris, pupil = (np.median(image[mask == label]) for label in (1, 2, 3))
    assert pupil + 3 < iris < sclera - 3 and image.mean() < 110


def test_output_has_no_chequerboard_artefact(translator):
    # At this size the generator's pixels are the output's, so no resizing hides the artefact.
    image = translator.translate(*render_eye(Eye(), (288, 288)))[0].astype(float)
    assert np.ptp(image.reshape(144, 2, 144, 2).mean(axis=(0, 2))) < 0.1


def test_crop_returns_the_camera_framing_and_its_transform(translator, eye_pair):
    result = translator.translate_fully(*eye_pair, crop=True)
    assert result.image.shape == result.mask.shape == (200, 200)
    assert result.after.pupil.centre == pytest.approx((100, 100), abs=2)
    assert result.transform @ [*measure(eye_pair[1]).pupil.centre, 1] == pytest.approx(result.after.pupil.centre, abs=1)
    assert result.before.iris_diameter == pytest.approx(127, abs=5)


def test_seed_determines_the_image_and_inputs_are_not_modified(translator, eye_pair):
    copies = [array.copy() for array in eye_pair]
    first, repeated, reseeded = (translator.translate(*copies, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(first, repeated) and np.array_equal(copies, eye_pair)
    assert not np.array_equal(first[0], reseeded[0]) and np.array_equal(first[1], reseeded[1])


def test_other_array_types_give_the_same_result(translator, eye_pair):
    image, mask = eye_pair
    expected = translator.translate(image, mask)
    for variant in (np.dstack([image] * 3), image.astype(np.uint16) * 257, image / 255, np.asfortranarray(image)):
        assert np.array_equal(translator.translate(variant, mask.astype(np.int64)), expected)


def test_invalid_arrays_are_rejected(translator, eye_pair):
    image, mask = eye_pair
    swapped = np.array([0, 3, 2, 1], np.uint8)[mask]
    invalid_masks = {"shape": mask[1:], "only 0": mask * 85, "closed": mask * 0, "class mapping": swapped}
    for expected_message, invalid_mask in invalid_masks.items():
        with pytest.raises(InputError, match=expected_message):
            translator.translate(image, invalid_mask)
    with pytest.raises(LimitError, match="crop closer"):
        translator.translate(np.pad(image, 900), np.pad(mask, 900))


def to_one_hot(mask):
    return torch.nn.functional.one_hot(torch.tensor(mask).long(), 4).permute(2, 0, 1)[None].float()


def render_mask(**eye_parameters):
    return render_eye(Eye(**eye_parameters), (288, 192))[1]


@pytest.fixture(scope="module")
def warp():
    warp = EyeWarp(max_stretch=1.5)
    warp.fit(torch.cat([to_one_hot(render_mask(pupil_mm=size, opening=0.9)) for size in (3, 4)] * 2))
    return warp


@pytest.mark.parametrize("pupil_mm", [2.5, 5])
def test_warp_samples_an_out_of_range_pupil_size_around_the_real_range(warp, pupil_mm):
    mask = render_mask(pupil_mm=pupil_mm)
    probabilities = to_one_hot(mask)
    warped = warp(
        torch.cat([probabilities[:, :1], probabilities], dim=1).expand(30, -1, -1, -1), torch.Generator().manual_seed(0)
    )
    before = measure(mask).pupil
    after = [measure(pair[1:].argmax(0).byte().numpy()).pupil for pair in warped]
    sizes_mm = [pupil_mm * pupil.major / before.major for pupil in after]
    assert (min(sizes_mm), max(sizes_mm)) == pytest.approx((2.75, 4.25), rel=0.05)
    assert all(pupil.centre == pytest.approx(before.centre, abs=0.5) for pupil in after)


def test_warp_matches_the_real_pupil_eccentricity_and_preserves_area(warp):
    mask = render_mask(pupil_mm=3.5)
    pupil = measure(mask).pupil
    axes = pupil.major * 1.25, pupil.major / 1.25
    mask = cv2.ellipse(mask.clip(0, 2), (pupil.centre, axes, 30), 3, -1)
    probabilities = to_one_hot(mask)
    warped = (
        warp(torch.cat([probabilities[:, :1], probabilities], dim=1), torch.Generator())[0, 1:].argmax(0).byte().numpy()
    )
    after = measure(warped).pupil
    assert after.minor / after.major > 0.95 and after.centre == pytest.approx(pupil.centre, abs=0.5)
    assert (warped == 3).sum() == pytest.approx((mask == 3).sum(), rel=0.05)


@pytest.mark.parametrize(
    ("eye", "pupil_ratio", "opening_ratio"),
    [
        ({"pupil_mm": 3.5}, 1, 1),
        ({"opening": 0.4}, None, 1.5),
    ],
)
def test_warp_moves_image_and_mask_together_into_the_real_range(warp, eye, pupil_ratio, opening_ratio):
    mask = render_mask(**eye)
    probabilities = to_one_hot(mask)
    warped = warp(torch.cat([probabilities[:, 1:2], probabilities], dim=1), torch.Generator())
    before = measure(mask)
    after = measure(warped[0, 1:].argmax(0).byte().numpy())
    assert torch.equal(warped[:, 0], warped[:, 2])
    assert after.pupil.centre == pytest.approx(before.pupil.centre, abs=0.5)
    assert after.lid_opening / before.lid_opening == pytest.approx(opening_ratio, rel=0.05)
    assert pupil_ratio is None or after.pupil.major / before.pupil.major == pytest.approx(pupil_ratio, rel=0.05)


@pytest.mark.parametrize(("size", "view_mm"), [((400, 300), 42), ((800, 600), 120), ((300, 400), 50)])
def test_segmenter_labels_an_unseen_render(size, view_mm):
    image, mask = render_eye(Eye(gaze_right_deg=15, view_mm=view_mm, seed=11), size)
    assert compute_class_iou(mask, Segmenter.load().segment(image)).min() > 0.85


def test_third_party_formats_translate(translator, shared_data):
    pairs = list(Dataset.open(shared_data / "eyes/as-found").read_pairs(pytest.fail))
    assert len(pairs) == 21
    for _, image, mask in pairs:
        output_image, output_mask = translator.translate(image, mask)
        assert output_image.shape == image.shape and np.array_equal(np.unique(output_mask), np.unique(mask))
