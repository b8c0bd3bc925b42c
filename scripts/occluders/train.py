"""Train the occluder segmenter from random weights: `python -m scripts.occluders.train LABELS RUN`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import override

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from glasses.face.networks import OccluderNetwork
from glasses.face.occlusion.channels import OCCLUDER_WEIGHTS_PATH, OUTPUT_STRIDE, normalize_crop
from scripts.occluders.examples import ExampleGenerator
from scripts.training import BatchNormNetwork, collate_examples, train_network


@dataclass
class BatchDataset(Dataset[tuple[Tensor, Tensor]]):
    generator: ExampleGenerator
    batch_size: int

    @override
    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        """Return N x 3 x H x W normalized images and their N x CLASS_COUNT x H/2 x W/2 probabilities."""
        rng = np.random.default_rng(step)
        examples = (self.generator.create_example(rng) for _ in range(self.batch_size))
        images, probabilities = collate_examples([(normalize_crop(image), labels) for image, labels in examples])
        return images, F.avg_pool2d(probabilities, OUTPUT_STRIDE)


def compute_loss(images: Tensor, probabilities: Tensor, logits: Tensor) -> Tensor:
    """Return cross-entropy plus a Dice loss over the batch, which gives small classes as much weight as large ones."""
    probabilities = probabilities.contiguous()
    log_predictions = logits.log_softmax(1)
    predictions = log_predictions.exp()
    overlap = (predictions * probabilities).sum((0, 2, 3))
    dice_loss = 1 - (2 * overlap + 50) / ((predictions**2 + probabilities**2).sum((0, 2, 3)) + 50)
    return -(probabilities * log_predictions).sum(1).mean() + dice_loss.mean()


def main(labels: Path, run: Path, steps: int = 6200, batch_size: int = 8, workers: int = 0) -> None:
    """Train on LABELS, the output of `scripts.occluders.label`. RUN receives the weights and a resumable checkpoint.

    --workers is the number of processes that create batches. It does not change the result.
    """
    torch.manual_seed(0)
    dataset = BatchDataset(ExampleGenerator(labels), batch_size)
    model = BatchNormNetwork(OccluderNetwork(), {}, dataset[0][0])
    batches: Iterator[tuple[Tensor, Tensor]] | None = None

    def get_batch(step: int) -> tuple[Tensor, Tensor]:
        nonlocal batches
        if batches is None:  # the first step depends on the checkpoint
            batches = iter(DataLoader(dataset, None, sampler=range(step, steps + 1), num_workers=workers))
        return next(batches)

    train_network(model, get_batch, compute_loss, run / OCCLUDER_WEIGHTS_PATH.name, steps)


if __name__ == "__main__":
    typer.run(main)
