"""An iris that touches its image's border is not extended outside the frame."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import eyeseg
from eyebase.errors import InputError
from eyeseg import Dataset, Eye, measure, preset, render_eye
from eyeseg.data.decoding import convert_to_grey
from eyeseg.labels import IRIS
from eyeseg.model_files import open_tensors, write_tensors
from eyeseg.training.batches import TranslationBatchSampler
from eyeseg.training.domains import load_domains
from eyeseg.training.segmenter_training import SegmenterSettings, _augment_pair

# Commit 20ccd2c wrote this evaluation plan, and stored these fingerprints in runs on the same files and settings.
LEGACY_DIRECTORY = Path(__file__).parent / "legacy_edge_run"
LEGACY_FINGERPRINT = "b4980286e1a147bc7bd52bd861e782e398a6d7a08e626a8f30603e7e2bda5967"
LEGACY_16_BIT_FINGERPRINT = "db6e5051781214853dbbf34bf6952ce2e8346ab6cb1fba1db32d8054e33826be"
LEGACY_SETTINGS = preset("tiny", steps=1, width=3, discriminator_width=2, synthetic_discriminator_width=2, looks=False)
CROPS = {"left": np.s_[:, 82:], "right": np.s_[:, :118], "top": np.s_[62:], "bottom": np.s_[:88]}


@pytest.fixture(scope="module", params=CROPS)
def edge_pair(request):
    image, mask = render_eye(Eye(seed=3), (200, 150))
    crop = CROPS[request.param]
    return np.ascontiguousarray(convert_to_grey(image)[crop]), np.ascontiguousarray(mask[crop])


@pytest.fixture(scope="module")
def sampler(training_datasets):
    settings = preset("tiny")
    return TranslationBatchSampler(load_domains(*training_datasets, settings, pytest.fail), settings)


@pytest.mark.parametrize("options", [{}, {"geometry": "adapt"}], ids=["default", "adapt"])
def test_crop_has_skin_outside_the_input_frame(translator, edge_pair, options):
    image, mask = edge_pair
    result = translator.translate_fully(image, mask, crop=True, **options)
    expected_diameter = measure(mask).iris_diameter * result.transform[0, 0]
    assert result.before.iris_diameter == pytest.approx(expected_diameter, rel=0.03)
    assert result.after.iris_diameter == pytest.approx(expected_diameter, rel=0.05)
    y, x = (np.indices((200, 200)) - result.transform[::-1, 2, None, None]) / result.transform[0, 0]
    is_outside = np.max([-x, x - mask.shape[1], -y, y - mask.shape[0]], axis=0) > 6
    assert is_outside.any() and not result.mask[is_outside].any()
    assert np.quantile(result.image[is_outside], 0.1) > np.median(result.image[result.mask == IRIS])


def test_prepared_renders_keep_the_iris_shape(training_datasets, edge_pair, save_array, tmp_path):
    for subdirectory, pixels in zip(("images", "masks"), edge_pair, strict=True):
        save_array(tmp_path / subdirectory / "edge.png", pixels)
    domains = load_domains(Dataset.open(tmp_path), *training_datasets[1:], preset("tiny", size=96), pytest.fail)
    image, mask = domains.synthetic[0]
    assert measure(mask).iris_diameter == pytest.approx(domains.camera.iris, rel=0.05)
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    assert border.min() > np.median(image[mask == IRIS]) + 10


def test_augmented_real_pairs_keep_the_iris_area(sampler, edge_pair):
    translation = np.array([[1.0, 0, 30], [0, 1, 30]])
    pair = sampler._preprocess(*edge_pair, translation, (260, 210))
    assert pair[1 + IRIS :].sum() == pytest.approx((edge_pair[1] >= IRIS).sum())


def test_segmenter_examples_keep_the_iris_area(edge_pair):
    settings = SegmenterSettings(view=(256, 256), zoom=(0.99, 1.01), shift=0)
    _, probabilities, _ = _augment_pair(np.stack(edge_pair), 1, settings, np.random.default_rng(0))
    assert 0.8 < probabilities[IRIS:].sum() / (edge_pair[1] >= IRIS).sum() < 1.05


@pytest.fixture
def legacy_directory(tmp_path):
    return shutil.copytree(LEGACY_DIRECTORY, tmp_path / "legacy")


def convert_to_16_bit(directory):
    """Rewrite the real images as 16-bit grey of mixed brightness, and the renders as 16-bit RGB."""
    for index, path in enumerate(sorted((directory / "real/images").iterdir())):
        cv2.imwrite(path, cv2.imread(path, cv2.IMREAD_GRAYSCALE).astype(np.uint16) * (4, 16)[index % 2])
    for path in (directory / "renders/images").iterdir():
        cv2.imwrite(path, cv2.imread(path).astype(np.uint16) * 250)


@pytest.mark.parametrize("is_16_bit", [False, True])
def test_legacy_run_with_an_iris_at_the_edge_resumes(legacy_directory, is_16_bit):
    if is_16_bit:
        convert_to_16_bit(legacy_directory)
    renders, real = (Dataset.open(legacy_directory / name) for name in ("renders", "real"))
    run_directory = legacy_directory / "run"
    eyeseg.train(renders, real, None, run_directory, LEGACY_SETTINGS)
    with open_tensors(run_directory / "checkpoint.safetensors", "checkpoint") as (tensors, record):
        legacy_record = record | {"data": LEGACY_16_BIT_FINGERPRINT if is_16_bit else LEGACY_FINGERPRINT}
    write_tensors(run_directory / "checkpoint.safetensors", "checkpoint", tensors, legacy_record)
    with pytest.raises(InputError, match="other data"):
        eyeseg.train(replace(renders, items=renders.items[1:]), real, None, run_directory, resume=True)
    updates = []
    for step_count in (2, 3):
        settings = replace(LEGACY_SETTINGS, steps=step_count)
        eyeseg.train(renders, real, None, run_directory, settings, resume=True, on_progress=updates.append)
    assert [progress.done for progress in updates] == [2, 3]


def test_legacy_evaluation_with_an_iris_at_the_edge_resumes(legacy_directory):
    renders, real, test = (Dataset.open(legacy_directory / name) for name in ("renders", "real", "test"))
    plan = eyeseg.Plan(LEGACY_SETTINGS, segmenter_steps=1, seeds=1)
    results = eyeseg.evaluate(renders, real, None, test, legacy_directory / "evaluation", plan, frechet=False)
    assert len(results.rows) == 6
