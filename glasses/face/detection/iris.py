"""MediaPipe's iris model (Ablavatski et al. 2020): each eye's iris and eyelids."""

from dataclasses import dataclass

import cv2
import numpy as np

from glasses.arrays import FloatArray, smoothstep
from glasses.face.detection.crops import Region, compute_roll_degrees, normalize_exposure
from glasses.face.detection.limbus import IrisCircle, fit_limbus
from glasses.face.detection.litert import run_face_model
from glasses.imaging.photo import Photo, inverse_transform_points
from glasses.jit import compute_in_parallel
from glasses.landmarks import INNER_EYE_CORNERS, OUTER_EYE_CORNERS

_INPUT_SIDE_PX = 64
_CROP_TO_EYE_RATIO = 2.3
_MARGIN_PX = 4
# The (x, y) of each input window in the crop. A prediction that moves with the window is not based on an eye.
_WINDOW_OFFSETS_PX = np.array([[1, 1], [7, 7], [1, 7], [7, 1]])
# The model's eyelid points are the lower lid and then the upper lid, each from the outer corner inward.
_OUTLINE_ORDER = [*range(9), *range(15, 8, -1)]
_CENTRE_CORRECTION_PX = 0.25, -0.5  # the model's iris is this far out and down from labelled pupils, at 1 px per mm
_PUPIL_DECENTRATION = 0.013  # from the limbus's centre toward the nose, in iris diameters: 0.15 mm
_DRIFT_RANGE = 0.45, 0.2
_LOWER_LID = slice(3, 6)
_UPPER_LID = slice(11, 14)


@dataclass(frozen=True)
class EyePrediction:
    pupil_px: FloatArray  # (x, y) in the photo
    iris: IrisCircle
    outline_px: FloatArray  # 16 x 2, in the order of `EYES`
    opening: float  # the distance between the lids, divided by the eye's width
    drift: float  # the fraction of the input window's movement that the pupil follows: 0 on an eye, 1 on nothing

    @property
    def weight(self) -> float:
        """From 1 for a clearly visible eye to 0 for a guess."""
        return float(smoothstep(*_DRIFT_RANGE, np.array(self.drift)))


def predict_eyes(photo: Photo, mesh_points: FloatArray) -> tuple[EyePrediction, EyePrediction]:
    """Return both eyes, the image's left first, from 468 x 3 `mesh_points` in pixels."""
    corners = mesh_points[[OUTER_EYE_CORNERS, INNER_EYE_CORNERS]]
    roll_degrees = compute_roll_degrees(corners[0])
    input_side = _CROP_TO_EYE_RATIO * np.linalg.norm(corners[0] - corners[1], axis=1).mean()
    crop_side = float(input_side * (1 + 2 * _MARGIN_PX / _INPUT_SIDE_PX))
    left_region, right_region = (Region(centre[:2], crop_side, roll_degrees) for centre in corners.mean(0))
    left_eye, right_eye = compute_in_parallel(
        lambda: _predict_eye(photo, left_region, is_flipped=False),
        lambda: _predict_eye(photo, right_region, is_flipped=True),
    )
    return left_eye, right_eye


def _predict_eye(photo: Photo, region: Region, is_flipped: bool) -> EyePrediction:
    """The model knows only the eye on the image's left, so the other eye `is_flipped`."""
    side_px = _INPUT_SIDE_PX + 2 * _MARGIN_PX
    crop = cv2.resize(region.crop_photo(photo, 2 * side_px), (side_px, side_px), interpolation=cv2.INTER_AREA)
    image = normalize_exposure(np.asarray(crop[:, ::-1] if is_flipped else crop, np.uint8))
    predictions = []
    for x, y in _WINDOW_OFFSETS_PX:
        lids, iris = run_face_model("iris_landmark", image[y : y + _INPUT_SIDE_PX, x : x + _INPUT_SIDE_PX])
        predictions.append(np.r_[iris.reshape(-1, 3), lids.reshape(-1, 3)[_OUTLINE_ORDER]][:, :2] + (x, y))
    drift = np.sqrt(np.var(predictions, axis=0)[0].sum() / _WINDOW_OFFSETS_PX.var(0).sum())
    points = np.mean(predictions, axis=0)
    iris, outline = points[:5], points[5:]  # the iris's centre, and then its right, top, left and bottom
    diameter = np.linalg.norm(iris[1:3] - iris[3:], axis=1).max()  # foreshortening shortens only one axis
    points[:5] += _CENTRE_CORRECTION_PX
    lid_distance = (outline[_LOWER_LID, 1] - outline[_UPPER_LID, 1]).mean()
    if is_flipped:
        points = points * (-1, 1) + (side_px, 0)
    points_px = inverse_transform_points(region.compute_matrix(side_px), points)
    # The model's diameter is about 3% from the iris's edge, which is 2 mm of pupillary distance.
    diameter_px = float(diameter * region.side / side_px)
    circle = fit_limbus(photo, points_px[:5].mean(0), diameter_px, points_px[5:], region.roll_degrees)
    roll = np.radians(region.roll_degrees)
    toward_nose = np.array([np.cos(roll), np.sin(roll)]) * (-1 if is_flipped else 1)
    return EyePrediction(
        pupil_px=circle.centre_px + toward_nose * _PUPIL_DECENTRATION * circle.diameter_px,
        iris=circle,
        outline_px=points_px[5:],
        opening=float(lid_distance * _CROP_TO_EYE_RATIO / _INPUT_SIDE_PX),
        drift=float(drift),
    )
