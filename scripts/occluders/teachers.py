"""The models that label the training faces. They need `ai-edge-litert` and `transformers`."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from scripts.occluders.labelled_face import SOURCE_SIDE_PX, SOURCE_SIZE

SAM_SIDE_PX = 1024
_SAM_REPOSITORY = "facebook/sam2.1-hiera-tiny"


class MediaPipeModel:
    def __init__(self, path: Path) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(str(path))
        self._interpreter.allocate_tensors()

    def run_inference(self, inputs: FloatArray) -> FloatArray:
        """Map H x W x C `inputs` to the model's H x W x K float32 outputs."""
        interpreter = self._interpreter
        batch = np.ascontiguousarray(inputs[None], np.float32)
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], batch)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0]


def segment_hair(model: MediaPipeModel, image: Pixels) -> FloatArray:
    """Return the hair's probability in the 512 x 512 x 3 `image`, averaged with that of its mirror image."""
    inputs = np.dstack([image / 255, np.zeros(SOURCE_SIZE)])  # the fourth channel is the previous video frame's mask
    outputs = model.run_inference(inputs) + model.run_inference(inputs[:, ::-1])[:, ::-1]
    return 1 / (1 + np.exp((outputs[..., 0] - outputs[..., 1]) / 2))


def segment_person(model: MediaPipeModel, image: Pixels) -> FloatArray:
    """Return the person's probability in the 512 x 512 x 3 `image`."""
    inputs = cv2.resize(image, (256, 256), interpolation=cv2.INTER_AREA) / 255
    return np.asarray(cv2.resize(model.run_inference(inputs), SOURCE_SIZE), np.float32)


class SamModel:
    def __init__(self) -> None:
        from transformers import Sam2Model

        self._sam: Any = Sam2Model.from_pretrained(_SAM_REPOSITORY, use_kernels=False).eval().requires_grad_(False)

    def embed_image(self, image: Pixels) -> list[torch.Tensor]:
        """Return SAM's features of the 1024 x 1024 x 3 `image`."""
        normalized = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        return list(self._sam.get_image_embeddings(torch.from_numpy(normalized).float().permute(2, 0, 1)[None]))

    def segment_prompt(
        self, embeddings: list[torch.Tensor], points: FloatArray, box: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return SAM's 3 x 512 x 512 masks and predicted IoUs for K x 2 `points` and the 2 x 2 corners in `box`."""
        scale = SAM_SIDE_PX / SOURCE_SIDE_PX
        outputs = self._sam(
            image_embeddings=embeddings,
            input_points=torch.tensor(points * scale).float()[None, None],
            input_labels=torch.ones(1, 1, len(points), dtype=torch.long),
            input_boxes=None if box is None else torch.tensor(box * scale).float().view(1, 1, 4),
        )
        logits = torch.nn.functional.interpolate(outputs.pred_masks[0], SOURCE_SIZE, mode="bilinear")[0]
        return (3 * logits).sigmoid().numpy(), outputs.iou_scores.flatten().numpy()
