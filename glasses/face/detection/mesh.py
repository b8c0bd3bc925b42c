"""MediaPipe's face mesh (Kartynnik et al. 2019): 468 landmarks with relative depth."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glasses.arrays import FloatArray, IntArray
from glasses.face.detection.crops import Region, compute_roll_degrees, normalize_exposure
from glasses.face.detection.litert import run_face_model
from glasses.imaging.photo import Photo, inverse_transform_points
from glasses.jit import compute_in_parallel
from glasses.landmarks import OUTER_EYE_CORNERS

_INPUT_SIDE_PX = 192
_CROP_TO_FACE_RATIO = 1.5


class MeshPrediction(NamedTuple):
    points: FloatArray  # 468 x 3: (x, y) in the photo's pixels, and a depth in pixels that grows toward the camera
    logit: float  # that the crop shows a face

    @property
    def region(self) -> Region:
        return compute_bounding_region(self.points, compute_roll_degrees(self.points[OUTER_EYE_CORNERS]))


def compute_bounding_region(points: FloatArray, roll_degrees: float) -> Region:
    """Return the smallest square at `roll_degrees` that contains N x 2 or N x 3 `points`."""
    cos, sin = np.cos(np.radians(roll_degrees)), np.sin(np.radians(roll_degrees))
    axes = np.array([[cos, sin], [-sin, cos]])
    upright_points = points[:, :2] @ axes.T
    low, high = upright_points.min(0), upright_points.max(0)
    return Region((low + high) / 2 @ axes, float((high - low).max()), roll_degrees)


def predict_mesh(photo: Photo, face_region: Region, mirrored_indices: IntArray | None = None) -> MeshPrediction:
    """With `mirrored_indices`, the result is the mean of the predictions for the crop and for its mirror image."""
    region = replace(face_region, side=face_region.side * _CROP_TO_FACE_RATIO)
    image = normalize_exposure(region.crop_photo(photo, _INPUT_SIDE_PX))
    if mirrored_indices is None:
        points, logit = _run_model(image)
    else:
        (points, logit), (flipped_points, flipped_logit) = compute_in_parallel(
            lambda: _run_model(image), lambda: _run_model(image[:, ::-1])
        )
        points = (points + flipped_points[mirrored_indices] * (-1, 1, 1) + (_INPUT_SIDE_PX, 0, 0)) / 2
        logit = (logit + flipped_logit) / 2
    positions = inverse_transform_points(region.compute_matrix(_INPUT_SIDE_PX), points[:, :2])
    return MeshPrediction(np.c_[positions, points[:, 2] * -region.side / _INPUT_SIDE_PX], logit)


def _run_model(image: FloatArray) -> tuple[FloatArray, float]:
    points, logits = run_face_model("face_landmark", image)
    return points.reshape(-1, 3).astype(float), float(logits[0])
