"""`Segmenter`: predicts the mask of an unlabelled eye image."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from eyebase.device import choose_device, freeze_network, use_mixed_precision
from eyebase.files import WEIGHTS_DIRECTORY
from eyeseg.camera import Size, build_affine_transform, get_image_centre, locate_eye, to_tones, warp_affine
from eyeseg.data.decoding import convert_to_grey
from eyeseg.geometry import split_eyes
from eyeseg.labeling.mask_prediction import VIEW_FILL_FRACTION, MaskPredictor
from eyeseg.labels import Array, from_probabilities
from eyeseg.model_files import find_model, open_tensors
from eyeseg.networks.ritnet import RITnet

_MIN_CLOSE_UP_ZOOM = 1.2  # relative to the whole image; a smaller zoom does not justify a second forward pass


def normalize_image(image: Array) -> Array:
    """Convert an H x W uint8 image to 1 x H x W float32 log tones with mean 0 and a standard deviation near 1."""
    tones = to_tones(image, log=True)
    return ((tones - tones.mean()) / (tones.std() + 0.05))[None]


@dataclass(frozen=True)
class Segmenter:
    network: RITnet
    view_size: Size  # the network's input (width, height)
    iris_diameter_px: float  # the typical diameter in the training views
    label_mapping: Array  # for each class, its label in the training masks, which may merge classes
    validate: bool = False  # whether `segment` rejects an implausible mask

    @classmethod
    def load(cls, name: str | Path = "renders", device: str | None = None, *, validate: bool | None = None) -> Self:
        """`name` is a bundled model's name, a model file or a Hub id.

        `validate` defaults to True for a bundled model, which the checks are calibrated for, and otherwise to False.
        """
        path = find_model(name, "segmenter")
        with open_tensors(path, "segmenter") as (tensors, record):
            network = RITnet(record["width"])
            network.load_state_dict(tensors)
            width, height = record["view"]
            iris_diameter_px = record["iris"]
            label_mapping = np.array(record["marks"], np.uint8)
        freeze_network(network, choose_device(device))
        validate = path.parent == WEIGHTS_DIRECTORY if validate is None else validate
        return cls(network, (width, height), iris_diameter_px, label_mapping, validate)

    def segment(self, image: Array) -> Array:
        """Return the H x W uint8 mask of classes 0 to 3 for a grey or RGB image.

        A pass over the whole image locates the eye, and a close-up pass refines it. With `validate`, raise
        `InputError` with the cause if no prediction passes `mask_validation`.
        """
        image = np.ascontiguousarray(convert_to_grey(np.asarray(image)))
        if self.validate:
            return MaskPredictor(self._predict_probabilities, self.view_size, self.iris_diameter_px).predict_mask(image)
        size = image.shape[1], image.shape[0]
        view_centre = get_image_centre(self.view_size)
        overview_scale = min(np.divide(self.view_size, size))
        mask = self.segment_view(image, build_affine_transform(get_image_centre(size), view_centre, overview_scale))
        if eye := locate_eye(mask):
            rows, columns = np.nonzero(mask)
            centre = (columns.min() + columns.max()) / 2, (rows.min() + rows.max()) / 2
            eye_size = np.ptp(columns) + 1, np.ptp(rows) + 1
            scale = min(self.iris_diameter_px / eye[1], *(VIEW_FILL_FRACTION * np.divide(self.view_size, eye_size)))
            if scale > _MIN_CLOSE_UP_ZOOM * overview_scale:
                mask = self.segment_view(image, build_affine_transform(centre, view_centre, scale))
        return mask

    def segment_view(self, image: Array, transform: Array) -> Array:
        """Return the unvalidated H x W uint8 mask of an H x W uint8 grey image, from one forward pass.

        `transform` is 2 x 3, from image pixels to view pixels.
        """
        probabilities = self._predict_probabilities(warp_affine(image, transform, self.view_size))
        inverse = np.linalg.inv(np.vstack([transform, [0, 0, 1]]))[:2]
        size = image.shape[1], image.shape[0]
        mask = self.label_mapping[from_probabilities(warp_affine(probabilities, inverse, size))]
        return next(iter(split_eyes(mask, min_ratio=1)), mask)

    @torch.inference_mode()
    def _predict_probabilities(self, view: Array) -> Array:
        """Return H x W x 4 uint8 class probabilities, 0 to 255, for an H x W uint8 grey view."""
        device = next(self.network.parameters()).device
        with use_mixed_precision(device):
            logits = self.network(torch.from_numpy(normalize_image(view))[None].to(device))[0]
        return np.ascontiguousarray(logits.softmax(0).permute(1, 2, 0).mul(255).round().byte().cpu().numpy())
