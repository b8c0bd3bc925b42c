"""BlazeFace (Bazarevsky et al. 2019): the bounding boxes of the roughly upright faces in one region of a photo."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.face.detection.crops import Region, compute_roll_degrees
from glasses.face.detection.litert import run_face_model
from glasses.imaging.photo import Photo, inverse_transform_points

_MIN_LOGIT = -1.0
_TARGET_MEAN_LEVEL = 0.4
_MIN_GAMMA = 0.3
_MAX_PROFILE_EYE_DISTANCE = 0.27  # as a fraction of the box's side; a frontal face has 0.42


@dataclass(frozen=True)
class FaceBox(Region):
    logit: float
    is_profile: bool = False


@dataclass(frozen=True)
class BlazeFace:
    model_name: str
    input_side_px: int
    anchor_layers: tuple[tuple[int, int], ...]  # (stride in pixels, anchors in each cell)

    @cached_property
    def _anchors_px(self) -> FloatArray:
        """N x 2 (x, y) centres, in the order of the model's outputs."""
        layers = []
        for stride, count in self.anchor_layers:
            cells = np.indices((self.input_side_px // stride,) * 2)[::-1].reshape(2, -1).T
            layers.append(np.repeat((cells + 0.5) * stride, count, axis=0))
        return np.concatenate(layers)

    def detect_boxes(self, photo: Photo, region: Region, max_gamma: float = 1.0) -> list[FaceBox]:
        """Return the faces in `region`, the most confident first. A `max_gamma` under 1 brightens the shadows."""
        crop = region.crop_photo(photo, self.input_side_px, cv2.BORDER_CONSTANT)
        regressions, logits = run_face_model(self.model_name, _create_tone_curve(crop, max_gamma)[crop])
        indices = np.flatnonzero(logits > _MIN_LOGIT)
        indices = indices[np.argsort(-logits[indices])]
        # Each row has the box's centre and size, then six keypoints, of which the first two are the eyes.
        rows = regressions.reshape(-1, 8, 2)[indices]
        matrix = region.compute_matrix(self.input_side_px)
        points = inverse_transform_points(matrix, rows[:, [0, 2, 3]] + self._anchors_px[indices, None])
        sides = rows[:, 1].mean(1) * region.side / self.input_side_px
        boxes = []
        is_remaining = np.ones(len(indices), bool)
        while is_remaining.any():  # non-maximum suppression, which averages the overlapping boxes
            best = is_remaining.argmax()
            is_overlapping = is_remaining & (np.hypot(*(points[:, 0] - points[best, 0]).T) <= abs(sides[best]) / 2)
            mean_points = points[is_overlapping].mean(0)
            roll_degrees = compute_roll_degrees(mean_points[1:])
            side = float(sides[is_overlapping].mean())
            is_profile = np.hypot(*(mean_points[2] - mean_points[1])) < _MAX_PROFILE_EYE_DISTANCE * side
            boxes.append(FaceBox(mean_points[0], side, roll_degrees, float(logits[indices[best]]), bool(is_profile)))
            is_remaining &= ~is_overlapping
        return boxes


def _create_tone_curve(crop: Pixels, max_gamma: float) -> FloatArray:
    """Return a table from the 256 levels to [-1, 1], which stretches and brightens an underexposed `crop`."""
    levels = crop[::4, ::4].max(2)
    levels = levels[levels > 0] if levels.any() else np.ones(1, np.uint8)  # without the padding
    white_level = max(np.percentile(levels, 99), 8.0)
    gamma = np.log(_TARGET_MEAN_LEVEL) / np.log(min(levels.mean() / white_level, 0.99))
    curve = np.minimum(np.arange(256) / white_level, 1) ** np.clip(gamma, _MIN_GAMMA, max_gamma)
    return (2 * curve - 1).astype(np.float32)


SHORT_RANGE = BlazeFace("face_detection_short_range", 128, ((8, 2), (16, 6)))
FULL_RANGE = BlazeFace("face_detection_full_range_sparse", 192, ((4, 1),))
