"""Train the glasses remover on rendered pairs with and without glasses: `python -m scripts.train_remover FACES RUN`."""

import functools
import itertools
from pathlib import Path

import numpy as np
import torch
import typer
from numpy.random import Generator, default_rng
from torch import Tensor
from torch.nn import functional as F

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.face.networks import RemoverNetwork
from glasses.face.parser.parsing import parse_window
from glasses.face.removal.channels import REMOVER_WEIGHTS_PATH, build_inputs, compose_image, compute_alpha_logits
from scripts.replay import ReplayBuffer
from scripts.training import BatchNormNetwork, train_network
from scripts.wearers.camera import simulate_camera
from scripts.wearers.examples import CC0_PATTERN, generate_wearers
from scripts.wearers.faces import SourcePortrait, load_portraits
from scripts.wearers.window import WearerWindow, sample_noise, shift_mask

_GROUP_SIZE = 12
_INPUT_CHANNEL_COUNT = 8
_PARSER_PROBABILITY = 0.7


def create_group(portraits: list[SourcePortrait], rng: Generator) -> FloatArray:
    """Return N x 12 x H x W: the inputs, the normalized image without glasses, and the mask of what to replace."""
    examples = []
    for window, _ in itertools.islice(generate_wearers(portraits, rng, is_for_removal=True), _GROUP_SIZE):
        camera_seed = rng.integers(2**32)
        image, original = (simulate_camera(x, default_rng(camera_seed)) for x in (window.image, window.original))
        inputs, reference = build_inputs(image / np.float32(255), *_segment_glasses(image, window, rng))
        target = original / (255 * reference) - 1
        examples.append([*inputs.transpose(2, 0, 1), *target.transpose(2, 0, 1), window.occlusion])
    return np.array(examples, np.float32)


def _segment_glasses(image: Pixels, window: WearerWindow, rng: Generator) -> tuple[FloatArray, FloatArray]:
    """Return the shipped parser's frame and lens probabilities, or labels with the larger errors of real photos."""
    if rng.random() < _PARSER_PROBABILITY and (segmentation := parse_window(image)).has_glasses:
        return segmentation.frame, segmentation.lens
    x_px, y_px = rng.normal(0, 0.4, 2)
    frame, lens = (blur_image(shift_mask(x, x_px, y_px), rng.uniform(0.5, 1)) for x in (window.frame, window.lens))
    recall = smoothstep(-0.4, 0.4, sample_noise(rng, rng.uniform(10, 40)) + rng.uniform(0.4, 3.5))
    uncertain_lens = smoothstep(0.2, 0.8, blur_image(lens, 2.5) * (1 + 0.3 * sample_noise(rng, 20)))
    return frame * recall * rng.uniform(0.6, 1.3), lens + (uncertain_lens - lens) * (1 - recall)


def compute_loss(inputs: Tensor, targets: Tensor, outputs: Tensor) -> Tensor:
    """Return L1 losses on colour and on its gradient, which removes faint outlines, plus a small loss on alpha."""
    inputs, targets, outputs = (tensor.contiguous().transpose(0, 1) for tensor in (inputs, targets, outputs))
    alpha = compute_alpha_logits(inputs, outputs).sigmoid()
    error = compose_image(inputs, outputs, alpha) - targets[:3]
    occlusion = targets[3:]
    gradient_loss = sum(
        scaled.diff(dim=2).abs().mean() + scaled.diff(dim=3).abs().mean() for scaled in (error, F.avg_pool2d(error, 4))
    )
    colour_loss = (error.abs() * (1 + 12 * occlusion)).mean()
    chroma_loss = (error - error.mean(0)).abs().mean()  # a faint cast is more visible than the same error in luminance
    alpha_loss = (occlusion * (1 - alpha) + 0.02 * alpha).mean()
    return 10 * (colour_loss + 0.6 * gradient_loss + 2 * chroma_loss) + 0.3 * alpha_loss


def main(
    faces: Path, run: Path, steps: int = 13_500, batch_size: int = 8, reuse: float = 4, workers: int = 0,
    pattern: str = CC0_PATTERN, crop_width: int = 176,
) -> None:  # fmt: skip
    """Train on the faces without glasses in FACES that match --pattern. RUN receives the weights and a checkpoint.

    Each example is used --reuse times on average. --workers processes create them, which does not change the result.
    """
    torch.manual_seed(0)
    group_factory = functools.partial(create_group, load_portraits(faces, pattern))
    buffer = ReplayBuffer(group_factory, _GROUP_SIZE, batch_size, reuse, workers)

    def get_batch(step: int) -> tuple[Tensor, Tensor]:
        batch = buffer.sample_batch(step, crop_width)
        return batch[:, :_INPUT_CHANNEL_COUNT], batch[:, _INPUT_CHANNEL_COUNT:]

    network = RemoverNetwork()
    torch.nn.init.normal_(network.head.weight, std=0.01)  # start near the prefilled image
    model = BatchNormNetwork(network, {}, get_batch(0)[0])
    train_network(model, get_batch, compute_loss, run / REMOVER_WEIGHTS_PATH.name, steps)


if __name__ == "__main__":
    typer.run(main)
