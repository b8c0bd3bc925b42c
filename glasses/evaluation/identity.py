"""ArcFace embeddings (Deng et al. 2019), for the paper's identity distance."""

from pathlib import Path

import cv2
import numpy as np

from eyebase.models.loader import ModelFile
from glasses.arrays import FloatArray, normalize_vectors
from glasses.imaging.photo import Photo
from glasses.landmarks import MOUTH_CORNERS, NOSE_TIP, compute_eye_centres

ARCFACE = ModelFile(
    "public-data/insightface",
    "models/buffalo_l/w600k_r50.onnx",
    "4c06341c33c2ca1f86781dab0e829f88ad5b64be9fba56e56bc9ebdefc619e43",
)
_INPUT_SIDE_PX = 112
# InsightFace's positions of the eyes, nose tip and mouth corners, as x + iy from the centre of the first pixel
_REFERENCE_POINTS_PX = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


class ArcFace:
    def __init__(self, path: Path) -> None:
        self._network = cv2.dnn.readNetFromONNX(str(path))

    def __call__(self, photo: Photo, landmarks_px: FloatArray) -> FloatArray:
        """Return the unit-length embedding (512 floats) of the face with the 468 x 2 `landmarks_px`."""
        face = photo.warp(compute_arcface_alignment(landmarks_px), (_INPUT_SIDE_PX, _INPUT_SIDE_PX))
        self._network.setInput(face.transpose(2, 0, 1)[None] / np.float32(127.5) - 1)
        return normalize_vectors(np.array(self._network.forward()[0]))


def compute_arcface_alignment(landmarks_px: FloatArray) -> FloatArray:
    """Return the 2 x 3 least-squares similarity transform from photo pixels to ArcFace's 112 px input."""
    source_points = np.r_[compute_eye_centres(landmarks_px), landmarks_px[[NOSE_TIP, *MOUTH_CORNERS]]] @ (1, 1j)
    rotation_scale, translation = np.linalg.lstsq(
        np.c_[source_points, np.ones(5)], _REFERENCE_POINTS_PX + (0.5 + 0.5j)
    )[0]
    return np.array(
        [
            [rotation_scale.real, -rotation_scale.imag, translation.real],
            [rotation_scale.imag, rotation_scale.real, translation.imag],
        ]
    )
