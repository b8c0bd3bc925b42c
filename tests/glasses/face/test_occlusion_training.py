"""The occluder segmenter's augmentation and training script."""

import numpy as np
import pytest
import torch

from glasses.face.alignment import compute_alignment, map_to_window
from glasses.face.networks import OccluderNetwork, load_network
from glasses.face.occlusion.channels import (
    BACKGROUND,
    CLASS_COUNT,
    EAR,
    HAIR,
    OCCLUDER_WEIGHTS_PATH,
    SKIN,
)  # fmt: skip
from scripts.occluders import train
from scripts.occluders.examples import ExampleGenerator
from scripts.occluders.labelled_face import SOURCE_SCALE, SOURCE_SIDE_PX, SOURCE_WINDOW, LabelledFace


@pytest.fixture(scope="module")
def labels_directory(fitting, tmp_path_factory):
    matrix = map_to_window(compute_alignment(fitting.face.landmarks_px), SOURCE_WINDOW, SOURCE_SCALE)
    labels = np.full((SOURCE_SIDE_PX, SOURCE_SIDE_PX), BACKGROUND)
    labels[20:250, 100:410] = HAIR
    labels[150:420, 150:360] = SKIN
    labels[235:330, 360:385] = EAR
    probabilities = 255 * np.eye(CLASS_COUNT, dtype=np.uint8)[labels]
    directory = tmp_path_factory.mktemp("labels")
    LabelledFace(fitting.photo.warp(matrix, labels.shape), probabilities, -20).save(directory / "face.npz")
    return directory


def test_augmented_probabilities_sum_to_one_and_include_every_class(labels_directory):
    generator = ExampleGenerator(labels_directory)
    rng = np.random.default_rng(0)
    probabilities = np.array([generator.create_example(rng)[1] for _ in range(30)])
    assert np.abs(probabilities.sum(-1) - 1).max() < 0.02 and probabilities.min() > -1e-4
    assert probabilities.max((0, 1, 2)).min() > 0.99


def test_training_writes_loadable_weights(labels_directory, tmp_path):
    train.main(labels_directory, tmp_path, steps=1, batch_size=2)
    network = load_network(OccluderNetwork, tmp_path / OCCLUDER_WEIGHTS_PATH.name)
    assert network(torch.zeros(1, 3, 128, 256)).isfinite().all()
