"""Fit a camera and a symmetric 3D shape to one face's mesh, in the mean head's units."""

import functools
from dataclasses import replace

import cv2
import numpy as np
from scipy.optimize import leastsq

from glasses.arrays import MIRROR_X, FloatArray
from glasses.face.camera import PinholeCamera, create_rotation
from glasses.face.head_model import load_head_model
from glasses.landmarks import compute_eye_centres

# Without a focal length, the mesh does not reveal the distance. This lies between a selfie's and a portrait's.
DEFAULT_DISTANCE_MM = 900.0
_MIN_DISTANCE_MM = 150.0
# From fitted to true angles, on re-posed portraits. The mesh reads large angles low, most of all from below. Facial
# asymmetry appears as a few degrees of yaw, which would move the frame off the centre of a frontal face.
_YAW_CALIBRATION_DEGREES = (0, 3, 6, 10, 16, 35, 43, 49, 90), (0, 1.6, 4, 8.6, 16, 36, 45.5, 54, 90)
_PITCH_CALIBRATION_DEGREES = (-75, 0, 85), (-90, 0, 90)
_PARAMETER_OFFSET = 10  # `leastsq` takes finite differences in proportion to each parameter, so none may be near 0


def fit_pose(
    mesh_points: FloatArray, landmarks_px: FloatArray, focal_length_px: float | None
) -> tuple[PinholeCamera, FloatArray]:
    """Return the camera and the 468 x 3 shape in head coordinates.

    The shape comes from `mesh_points` (468 x 3, in pixels). Their depth is exaggerated, which would reduce each angle
    by a tenth, so the depth is corrected and the camera is then fitted to the 468 x 2 `landmarks_px` alone.
    """
    model = load_head_model()
    depth_scale = np.array([1, 1, float(model.depth_gain)])
    points = (mesh_points - compute_eye_centres(mesh_points).mean(0)) * (1, -1, 1)
    rotation, px_per_mm = _align_points(model.landmarks / depth_scale, points)
    distance_mm = max(focal_length_px / px_per_mm, _MIN_DISTANCE_MM) if focal_length_px else DEFAULT_DISTANCE_MM
    # The mean face has the perspective of a photo from the default distance, so only the difference is undone.
    points[:, :2] *= 1 - points[:, 2:] * model.depth_gain / px_per_mm * (1 / distance_mm - 1 / DEFAULT_DISTANCE_MM)
    rotation, px_per_mm = _align_points(model.landmarks / depth_scale, points)
    shape = points @ rotation / px_per_mm * depth_scale
    shape = (shape + shape[model.mirrored_indices] * MIRROR_X) / 2
    shape -= compute_eye_centres(shape).mean(0)

    origin = compute_eye_centres(landmarks_px).mean(0)
    indices = model.control_indices
    weights = _compute_landmark_weights()[indices, None]

    def create_camera(offset_parameters: FloatArray) -> PinholeCamera:
        parameters = offset_parameters - _PARAMETER_OFFSET
        scale = px_per_mm * (1 + parameters[5])
        inverse_distance = min(scale / focal_length_px, 1 / _MIN_DISTANCE_MM) if focal_length_px else 1 / distance_mm
        shift = parameters[3:5] * px_per_mm
        return PinholeCamera(cv2.Rodrigues(parameters[:3])[0] @ rotation, origin + shift, scale, inverse_distance)

    def compute_residuals(offset_parameters: FloatArray) -> FloatArray:
        projected = create_camera(offset_parameters).project(shape[indices])
        return ((projected[:, :2] - landmarks_px[indices]) * weights).ravel()

    solution = leastsq(compute_residuals, np.full(6, float(_PARAMETER_OFFSET)), ftol=1e-4, full_output=True)
    return _calibrate_angles(create_camera(solution[0])), shape


def _calibrate_angles(camera: PinholeCamera) -> PinholeCamera:
    yaw_degrees = np.sign(camera.yaw_degrees) * np.interp(abs(camera.yaw_degrees), *_YAW_CALIBRATION_DEGREES)
    pitch_degrees = np.interp(camera.pitch_degrees, *_PITCH_CALIBRATION_DEGREES)
    return replace(camera, rotation=create_rotation(*np.radians([yaw_degrees, pitch_degrees, -camera.roll_degrees])))


@functools.cache
def _compute_landmark_weights() -> FloatArray:
    """The jaw moves with expression, and is often hidden or outside the photo."""
    return np.interp(load_head_model().landmarks[:, 1], [-70, -35], [0.3, 1])


def _align_points(reference: FloatArray, points: FloatArray) -> tuple[FloatArray, float]:
    """Return the rotation and the scale that best map 468 x 3 `reference` to `points` (Umeyama 1991)."""
    weights = _compute_landmark_weights()
    source, target = ((values - np.average(values, 0, weights**2)) * weights[:, None] for values in (reference, points))
    u, singular_values, v = np.linalg.svd(target.T @ source)
    return u @ v, float(singular_values.sum() / (source**2).sum())
