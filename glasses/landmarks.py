"""The indices of MediaPipe's 468 face landmarks, and the `Landmarker` protocol for another face detector."""

from typing import NamedTuple, Protocol

import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray

# Each pair lists the image's left side first. An outline's points are in order.
EYES = (
    [33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246],
    [263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466],
)
BROWS = [46, 53, 52, 65, 55, 107, 66, 105, 63, 70], [276, 283, 282, 295, 285, 336, 296, 334, 293, 300]
OUTER_EYE_CORNERS = [33, 263]
INNER_EYE_CORNERS = [133, 362]
FACE_SIDES = [127, 356]  # on the face's outline at eye level, in front of the ears
MOUTH = [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185]
MOUTH_CORNERS = [61, 291]
NASION = 168
MID_NOSE = 197
NOSE_TIP = 4
CHIN = 152
FACE_OUTLINE = [
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
]  # fmt: skip


class Detection(NamedTuple):
    """A square bounding box of a face."""

    centre: FloatArray  # (x, y) in pixels
    side: float  # in pixels
    score: float  # about 0 at the detection threshold, and 1 for a confident detection


class Landmarker(Protocol):
    """A face detector and landmark predictor, whose results seed the dense mesh. `grey` is an H x W uint8 image."""

    smallest_side: float  # of the boxes that `detect` can find, in pixels

    def detect(self, grey: Pixels) -> list[Detection]: ...

    def landmarks(self, grey: Pixels, centre: FloatArray, side: float) -> FloatArray:
        """Return 68 x 2 (x, y) pixel coordinates in the iBUG layout, for the roughly upright face at `centre`."""
        ...


def compute_eye_centres(landmarks: FloatArray) -> FloatArray:
    """Return the 2 x D eye centres of 468 x D `landmarks`, the image's left first."""
    return np.array([landmarks[eye].mean(0) for eye in EYES])
