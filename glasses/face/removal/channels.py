"""Build the remover's input channels and decode its output channels, for both inference and training."""

from typing import Any

import cv2
import numpy as np

from eyebase.files import WEIGHTS_DIRECTORY
from glasses.arrays import FloatArray, blur_image, smoothstep

REMOVER_WEIGHTS_PATH = WEIGHTS_DIRECTORY / "glasses-remover.safetensors"
# Input channels. Colours are stored as colour / reference - 1, which cancels exposure, white balance and skin tone.
_IMAGE = slice(0, 3)
_PREFILLED = slice(3, 6)  # the image with the frame filled in by normalized convolution
_HOLE = slice(6, 7)  # the dilated frame mask; channel 7 is the lens probability
# Output channels.
_ALPHA = slice(0, 1)  # the opacity of what must be replaced, as a logit relative to _HOLE
_RESIDUAL = slice(1, 4)  # added to _PREFILLED where it is replaced
_GAIN = slice(4, 7)  # removes shadows and tint elsewhere
_OFFSET = slice(7, 10)  # removes faint glare
_PREFILLED_WEIGHT = slice(10, 11)  # relative to 1; lowest under sharp glare, which the prefill keeps
OUTPUT_CHANNEL_COUNT = 11
_PREFILL_SIGMAS_PX = 1.5, 4.0, 10.0


def build_inputs(image: FloatArray, frame: FloatArray, lens: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the H x W x 8 float32 inputs, and the reference RGB by which their colours were divided.

    `image` is H x W x 3 RGB in [0, 1]. `frame` and `lens` are the parser's H x W probabilities.
    """
    reference = (np.tensordot(lens, image, 2) / (lens.sum() + 1) + 0.15).astype(np.float32)
    normalized = image / reference - 1
    hole = smoothstep(0.1, 0.4, cv2.dilate(frame, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))))
    weighted = np.dstack([normalized, np.ones_like(hole)]) * (1 - hole[..., None])
    # Each wider blur contributes only where the narrower ones have almost no weight.
    blurred = sum(blur_image(weighted, sigma) * np.float32(0.02**i) for i, sigma in enumerate(_PREFILL_SIGMAS_PX))
    fill = blurred[..., :3] / (blurred[..., 3:] + 1e-9)  # type: ignore[index]
    prefilled = normalized + (fill - normalized) * hole[..., None]
    return np.dstack([normalized, prefilled, hole, lens]).astype(np.float32), reference


def compute_alpha_logits(inputs: Any, outputs: Any) -> Any:
    """Return the logits of the replacement's opacity. The arguments are arrays or tensors with channels first."""
    return outputs[_ALPHA] + 6 * inputs[_HOLE] - 3


def compose_image(inputs: Any, outputs: Any, alpha: Any) -> Any:
    """Return the normalized image without glasses. The first axis of the arguments and the result is channels."""
    relit = (inputs[_IMAGE] + 1) * (1 + 0.15 * outputs[_GAIN]) - 1 + 0.05 * outputs[_OFFSET]
    replacement = inputs[_PREFILLED] * (1 + 0.25 * outputs[_PREFILLED_WEIGHT]) + 0.25 * outputs[_RESIDUAL]
    return relit + (replacement - relit) * alpha
