import numpy as np
import pytest
import torch

import eyeseg
from eyebase.progress import ignore_update
from eyeseg.training import segmenter_training
from eyeseg.training.segmenter_training import SegmenterSettings


def test_segmenter_fits_its_training_set(training_datasets, tmp_path):
    settings = SegmenterSettings(
        view=(48, 32), iris=13, zoom=(0.8, 1.2), width=8, batch=4, steps=100, learning_rate=0.01
    )
    renders = training_datasets[0]
    segmenter = eyeseg.Segmenter.load(eyeseg.train_segmenter(renders, tmp_path / "segmenter.safetensors", settings))
    regions = [(segmenter.segment(image) > 0, mask > 0) for _, image, mask in renders.read_pairs(pytest.fail)]
    assert np.mean([(predicted & true).sum() / (predicted | true).sum() for predicted, true in regions]) > 0.6


def test_segmenter_batches_shift_from_the_first_set_to_the_second(monkeypatch):
    augment_pair = segmenter_training._augment_pair
    is_from_first_set = []

    def record_source(pair, *args):
        is_from_first_set.append(pair[0, 0, 0])
        return augment_pair(pair, *args)

    monkeypatch.setattr(segmenter_training, "_augment_pair", record_source)
    training_sets = [np.full((1, 2, 16, 16), value, np.uint8) for value in (1, 0)]
    settings = SegmenterSettings(view=(16, 16), zoom=(0.9, 1.1), width=4, steps=20)
    segmenter_training.fit_segmenter(training_sets, 1, settings, torch.device("cpu"), ignore_update)
    counts = np.reshape(is_from_first_set, (-1, settings.batch)).sum(1)
    assert np.abs(counts[:14] - np.linspace(8, 0, 15)[:14]).max() < 1 and not counts[14:].any()
