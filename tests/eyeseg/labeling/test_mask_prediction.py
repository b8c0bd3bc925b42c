"""A predicted mask is accurate, or the image is rejected with the cause."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from eyebase.errors import InputError
from eyeseg import Dataset, Eye, Segmenter, preset, render_eye, translate_all
from eyeseg.data.decoding import decode_image
from eyeseg.labels import IRIS, SCLERA, compute_class_iou
from eyeseg.training.domains import load_domains


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter.load(device="cpu")


@pytest.fixture(scope="module")
def default_pair():
    return render_eye(Eye(seed=3))


def darken_iris(image, mask, divisor):
    return np.where((mask == IRIS)[..., None], image // divisor, image)


def test_ordinary_renders_are_accepted_after_one_forward_pass(segmenter):
    forward_calls = []
    with segmenter.network.register_forward_hook(lambda *_: forward_calls.append(1)):
        pairs = [render_eye(Eye.random(21, index)) for index in range(10)]
        ious = np.array([compute_class_iou(mask, segmenter.segment(image)) for image, mask in pairs])
    assert ious.min() > 0.8 and ious.mean(axis=0).min() > 0.9
    assert len(forward_calls) == 10


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_image_is_segmented(segmenter, default_pair, quarter_turns):
    image, mask = (np.rot90(array, quarter_turns) for array in default_pair)
    assert compute_class_iou(mask, segmenter.segment(image)).min() > 0.85


@pytest.mark.parametrize("roll_deg", [-130, 110])
def test_rolled_camera_is_segmented(segmenter, roll_deg):
    image, mask = render_eye(Eye(camera_roll_deg=roll_deg, seed=8))
    assert compute_class_iou(mask, segmenter.segment(image)).min() > 0.85


@pytest.mark.parametrize("window", [np.s_[:, 165:], np.s_[:175]], ids=["left", "bottom"])
def test_iris_at_the_image_edge_is_segmented(segmenter, default_pair, window):
    assert compute_class_iou(default_pair[1][window], segmenter.segment(default_pair[0][window])).min() > 0.8


def test_dark_iris_with_a_visible_pupil_is_segmented(segmenter, default_pair):
    assert compute_class_iou(default_pair[1], segmenter.segment(darken_iris(*default_pair, 3))).min() > 0.8


@pytest.mark.parametrize("divisor", [5, 8])
def test_iris_as_dark_as_its_pupil_is_rejected(segmenter, default_pair, divisor):
    with pytest.raises(InputError, match="pupil cannot be distinguished from the iris"):
        segmenter.segment(darken_iris(*default_pair, divisor))


@pytest.mark.parametrize("seed", range(6))
def test_closed_eye_is_rejected(segmenter, seed):
    with pytest.raises(InputError, match="closed"):
        segmenter.segment(render_eye(Eye(opening=0, seed=seed))[0])


@pytest.mark.parametrize("axis", [0, 1])
def test_two_eyes_without_a_mask_are_rejected(segmenter, default_pair, axis):
    with pytest.raises(InputError, match="more than one eye"):
        segmenter.segment(np.concatenate([default_pair[0], render_eye(Eye(seed=4))[0]], axis))


def test_blank_image_is_rejected(segmenter):
    with pytest.raises(InputError, match="no open eye"):
        segmenter.segment(np.full((90, 120), 128, np.uint8))


def test_portraits_are_rejected(segmenter, shared_data):
    for path in sorted((shared_data / "faces/dev/bare").iterdir())[::25]:
        with pytest.raises(InputError, match="not a close-up of one eye"):
            segmenter.segment(decode_image(path.read_bytes(), path.name))


def test_most_unityeyes_renders_are_accepted_with_better_masks(segmenter, shared_data):
    unvalidated_segmenter = replace(segmenter, validate=False)
    unvalidated_ious = []
    accepted_ious = []
    for _, image, mask in islice(Dataset.open(shared_data / "eyes/unityeyes").read_pairs(pytest.fail), 3, 123, 4):
        unvalidated_ious.append(compute_class_iou(mask, unvalidated_segmenter.segment(image))[SCLERA:])
        with suppress(InputError):
            accepted_ious.append(compute_class_iou(mask, segmenter.segment(image))[SCLERA:])
    assert len(accepted_ious) > len(unvalidated_ious) / 2
    assert np.nanmean(accepted_ious) > np.nanmean(unvalidated_ious) + 0.05


def test_reflection_on_the_pupil_edge_is_labelled_pupil(segmenter, shared_data):
    ((_, image, mask),) = Dataset.open(shared_data / "eyes/as-found/rit-eyes").read_pairs(pytest.fail)
    assert compute_class_iou(mask, segmenter.segment(image)).min() > 0.75


def test_validation_can_be_disabled():
    closed_eye = render_eye(Eye(opening=0))[0]
    assert Segmenter.load(validate=False).segment(closed_eye).any()


def test_translate_all_skips_a_rejected_eye_and_reports_its_name(translator, default_pair, save_array, tmp_path):
    save_array(tmp_path / "input/open.png", default_pair[0])
    save_array(tmp_path / "input/closed.png", render_eye(Eye(opening=0, seed=3))[0])
    messages = []
    summary = translate_all(Dataset.open(tmp_path / "input"), translator, tmp_path / "out", on_message=messages.append)
    assert (summary.translated, summary.skipped) == (1, 1)
    assert messages[0].startswith("closed.png: No reliable mask can be predicted") and "is closed" in messages[0]
    assert [path.name for path in (tmp_path / "out/masks").iterdir()] == ["open.png"]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("second_eye", [Eye(seed=3), Eye(view_mm=100), Eye(opening=0.25)])
def test_mask_with_two_eyes_is_rejected(translator, eye_pair, second_eye, axis):
    image, mask = render_eye(second_eye, (160, 120))
    with pytest.raises(InputError, match="2 separate irises"):
        translator.translate(
            np.concatenate([eye_pair[0], image[..., 1]], axis), np.concatenate([eye_pair[1], mask], axis)
        )


def test_split_iris_and_noise_count_as_one_eye(translator, eye_pair):
    mask = eye_pair[1].copy()
    mask[:, 84:90] = 0
    mask[5:8, 5:8] = IRIS
    assert np.array_equal(translator.translate(eye_pair[0], mask)[1], mask)


def test_training_skips_a_render_with_two_eyes(training_datasets, eye_pair, save_array, tmp_path):
    for subdirectory, pixels in zip(("images", "masks"), eye_pair, strict=True):
        save_array(tmp_path / subdirectory / "one.png", pixels)
        save_array(tmp_path / subdirectory / "two.png", np.hstack([pixels, pixels]))
    messages = []
    domains = load_domains(
        Dataset.open(tmp_path, classes="indices"), *training_datasets[1:], preset("tiny"), messages.append
    )
    assert len(domains.synthetic) == 1 and "two.png has 2 separate irises" in messages[0]
