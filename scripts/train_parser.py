"""Train the glasses parser on the renderer's labels: `python -m scripts.train_parser FACES RUN`."""

import functools
import itertools
from pathlib import Path

import numpy as np
import torch
import typer
from numpy.random import Generator
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from eyebase.models.loader import fetch_model
from eyeseg.evaluation.features import RESNET
from glasses.arrays import FloatArray
from glasses.face.networks import ParserNetwork
from glasses.face.parser.preprocessing import PARSER_WEIGHTS_PATH, normalize_pixels
from scripts.replay import ReplayBuffer
from scripts.training import BatchNormNetwork, train_network
from scripts.wearers.camera import simulate_camera
from scripts.wearers.examples import CC0_PATTERN, generate_wearers
from scripts.wearers.faces import SourcePortrait, load_portraits
from scripts.wearers.window import WIDTH

_GROUP_SIZE = 12
_CROP_WIDTH_PX = 208  # three of every four batches are cropped to this


def create_group(portraits: list[SourcePortrait], rng: Generator) -> FloatArray:
    """Return N x 6 x H x W: the normalized image, frame coverage, lens coverage, and 1 if the lenses are dark."""
    examples = []
    for window, is_dark in itertools.islice(generate_wearers(portraits, rng, is_for_removal=False), _GROUP_SIZE):
        image = normalize_pixels(simulate_camera(window.image, rng).transpose(2, 0, 1).astype(np.float32))
        examples.append([*image, window.frame, window.lens, np.full_like(window.lens, is_dark)])
    return np.array(examples, np.float32)


def compute_loss(images: Tensor, labels: Tensor, logits: Tensor) -> Tensor:
    """Return cross-entropy plus a per-image Dice loss on the frame, which weights thin and thick frames equally."""
    frame, lens, is_dark = labels.contiguous().unbind(1)
    log_background, log_frame, log_lens = logits[:, :3].log_softmax(1).unbind(1)
    cross_entropy = -((1 - frame - lens).relu() * log_background + 2 * frame * log_frame + lens * log_lens).mean()
    predicted_frame = log_frame.exp()
    dice_loss = 1 - (2 * (predicted_frame * frame).sum((1, 2)) + 30) / (
        (predicted_frame**2 + frame**2).sum((1, 2)) + 30
    )
    dark_lens_loss = F.binary_cross_entropy_with_logits(logits[:, 3], is_dark, lens * (1 + is_dark))
    return cross_entropy + 0.5 * dice_loss.mean() + dark_lens_loss


def main(
    faces: Path, run: Path, steps: int = 3500, batch_size: int = 8, reuse: float = 3, workers: int = 0,
    pattern: str = CC0_PATTERN, start: Path | None = None,
) -> None:  # fmt: skip
    """Train on the faces without glasses in FACES that match --pattern. RUN receives the weights and a checkpoint.

    Each example is used --reuse times on average. --workers processes create them, which does not change the result.
    The weights are initialized from ResNet-18, or from the parser weights file in --start.
    """
    torch.manual_seed(0)
    group_factory = functools.partial(create_group, load_portraits(faces, pattern))
    buffer = ReplayBuffer(group_factory, _GROUP_SIZE, batch_size, reuse, workers)

    def get_batch(step: int) -> tuple[Tensor, Tensor]:
        batch = buffer.sample_batch(step, WIDTH if step % 4 == 0 else _CROP_WIDTH_PX)
        return batch[:, :3], batch[:, 3:]

    model = BatchNormNetwork(ParserNetwork(), load_file(start or fetch_model(RESNET)), get_batch(0)[0])
    train_network(model, get_batch, compute_loss, run / PARSER_WEIGHTS_PATH.name, steps)


if __name__ == "__main__":
    typer.run(main)
