"""`Face`: one head's pose, shape and size in millimetres, fitted to its landmarks."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glasses.arrays import FloatArray
from glasses.design.quantities import PdInput, PupillaryDistance, parse_pupillary_distance
from glasses.face.camera import PinholeCamera, create_rotation
from glasses.face.detection.iris import EyePrediction
from glasses.face.detection.refinement import DenseLandmarks
from glasses.face.head_model import load_head_model
from glasses.face.pose import fit_pose
from glasses.face.scale import (
    AVERAGE_PD,
    GIVEN_PD_ERROR_MM,
    MEAN_PD_MM,
    PdEstimate,
    correct_convergence,
    estimate_pd_from_iris,
)
from glasses.imaging.photo import transform_points
from glasses.landmarks import FACE_SIDES, compute_eye_centres

MEAN_PD = PupillaryDistance.from_total(MEAN_PD_MM)
# The mesh's relative errors along the head's axes. A frontal photo constrains x and y, and a turned one also z.
_LANDMARK_STD = np.array([1, 1, 1.5])
_PUPIL_Z_MM = 1.0  # of the entrance pupil, relative to the centre of the eyelids' outline
_IRIS_ERROR_BY_OPENING = (0.1, 0.26), (0.08, 0.0)  # narrow lids hide most of the iris's edge
_MAX_IRIS_YAW_DEGREES = 30
_MAX_PD_DISAGREEMENT = 3.0  # in standard deviations
# Of the less certain eye. The fit's own error omits the edge's width, over which the cornea turns opaque.
_LIMBUS_ERROR_FACTOR = 1.6


@dataclass(frozen=True)
class Face:
    landmarks_px: FloatArray  # 468 x 2, in the photo
    pupils_px: FloatArray  # 2 x 2, the image's left first
    camera: PinholeCamera
    landmarks_mm: FloatArray  # 468 x 3, in head coordinates. They project to `landmarks_px`
    pd: PdEstimate  # sets the scale
    bridge_offset_mm: float = 0.0  # of the head's origin from the pupils' midpoint, toward x > 0
    estimated_pd: PdEstimate | None = None  # the photo's own estimate, if a given distance has replaced it

    @property
    def pd_mm(self) -> float:
        return self.pd.value_mm

    @property
    def has_known_pd(self) -> bool:
        """Whether the scale is exact enough to order a frame."""
        return self.pd.source in ("given", "card")

    @property
    def contradicting_pd(self) -> PdEstimate | None:
        """The photo's own estimate, if it is so far from the given distance that the latter is probably wrong."""
        estimate = self.estimated_pd
        if estimate is None or estimate.source == "average":
            return None
        return estimate if abs(estimate.value_mm - self.pd_mm) > _MAX_PD_DISAGREEMENT * estimate.error_mm else None

    @property
    def monocular_pd(self) -> PupillaryDistance:
        """The distances from each pupil to the centre of the frame."""
        half_mm = self.pd_mm / 2
        return PupillaryDistance(round(half_mm + self.bridge_offset_mm, 6), round(half_mm - self.bridge_offset_mm, 6))

    @property
    def width_mm(self) -> float:
        """At eye level, in front of the ears."""
        return float(np.ptp(self.landmarks_mm[FACE_SIDES, 0]))

    @property
    def width_error_mm(self) -> float:
        return self.width_mm * self.pd.error_mm / self.pd_mm

    @property
    def ear_positions(self) -> FloatArray:
        """2 x 3 mm: where the top of each ear joins the fitted head, at x < 0 and at x > 0."""
        return self.head_vertices[load_head_model().ear_indices]

    @cached_property
    def head_vertices(self) -> FloatArray:
        """V x 3 mm: the mesh of the whole head, whose triangles are the head model's."""
        return load_head_model().deform_vertices(self.landmarks_mm)

    def crop_view(self, corner: FloatArray, scale: float = 1.0) -> "Face":
        """Return this face in the crop whose top left pixel is `corner`, resized by `scale`."""
        return self.transform_view(np.c_[np.eye(2), -corner] * scale)

    def transform_view(self, matrix: FloatArray) -> "Face":
        """Return this face in the image that the 2 x 3 similarity `matrix` maps its photo to."""
        camera = replace(
            self.camera,
            rotation=create_rotation(0, 0, np.arctan2(matrix[0, 1], matrix[0, 0])) @ self.camera.rotation,
            origin=transform_points(matrix, self.camera.origin),
            px_per_mm=self.camera.px_per_mm * float(np.hypot(*matrix[0, :2])),
        )
        landmarks_px, pupils_px = (transform_points(matrix, points) for points in (self.landmarks_px, self.pupils_px))
        return replace(self, landmarks_px=landmarks_px, pupils_px=pupils_px, camera=camera)

    def rescale(self, pd: PdEstimate) -> "Face":
        """Return the face at the size at which its pupillary distance is `pd`. It projects to the same pixels."""
        scale = float(pd.value_mm / self.pd_mm)
        camera = self.camera
        return replace(
            self,
            camera=replace(
                camera, px_per_mm=camera.px_per_mm / scale, inverse_distance=camera.inverse_distance / scale
            ),
            landmarks_mm=self.landmarks_mm * scale,
            pd=pd,
            bridge_offset_mm=self.bridge_offset_mm * scale,
        )

    def with_pd(self, pd_mm: PdInput | None) -> "Face":
        """Scale the face to the total of `pd_mm`, and move the bridge (x = 0) to its distance from each pupil."""
        if pd_mm is None:
            return self
        pd = parse_pupillary_distance(pd_mm)
        face = self.rescale(PdEstimate(pd.total_mm, GIVEN_PD_ERROR_MM, "given"))
        bridge_offset_mm = (pd.right_mm - pd.left_mm) / 2
        face = face.change_axes(np.array([bridge_offset_mm - face.bridge_offset_mm, 0, 0]), np.eye(3))
        return replace(face, bridge_offset_mm=bridge_offset_mm, estimated_pd=self.estimated_pd or self.pd)

    def change_axes(self, origin_mm: FloatArray, axes: FloatArray) -> "Face":
        """Return this face in coordinates that start at `origin_mm`, a few mm away, along the columns of `axes`."""
        camera = replace(self.camera, rotation=self.camera.rotation @ axes, origin=self.camera.project(origin_mm)[:2])
        return replace(self, camera=camera, landmarks_mm=(self.landmarks_mm - origin_mm) @ axes)


def fit_face(landmarks: DenseLandmarks, focal_length_px: float | None = None) -> Face:
    """Return the face at the size that its irises give, or at the average size if they cannot be measured."""
    landmarks_px = landmarks.points_px
    camera, shape = fit_pose(landmarks.mesh.points, landmarks_px, focal_length_px)
    camera = _align_eyes(camera, shape, landmarks_px)
    landmarks_mm = camera.intersect_rays(landmarks_px, shape, _LANDMARK_STD)
    pupils_px = np.array([eye.pupil_px for eye in landmarks.eyes])
    weights = np.array([eye.weight for eye in landmarks.eyes])

    expected_pupils = compute_eye_centres(shape) + np.array([0, 0, _PUPIL_Z_MM])
    pupils = camera.intersect_rays(pupils_px, expected_pupils, np.array([1, 1, 0.01]))
    near_pd, shape_pd = (float(np.linalg.norm(points[1] - points[0])) for points in (pupils, expected_pupils))
    # In a turned view the pupils' distance is divided by the cosine of the yaw, so the shape's is the better estimate.
    pupil_weight = weights.min() * camera.rotation[2, 2] ** 6
    pd = shape_pd + (correct_convergence(near_pd, camera.inverse_distance) - shape_pd) * pupil_weight
    estimate = AVERAGE_PD
    if weights.max() > 0.5 and abs(camera.yaw_degrees) < _MAX_IRIS_YAW_DEGREES:
        diameter_px, relative_error = _combine_irises(landmarks.eyes, camera, expected_pupils)
        estimate = estimate_pd_from_iris(pd * camera.px_per_mm, relative_error, diameter_px)
    return Face(landmarks_px, pupils_px, camera, landmarks_mm, AVERAGE_PD._replace(value_mm=pd)).rescale(estimate)


def _combine_irises(
    eyes: tuple[EyePrediction, EyePrediction], camera: PinholeCamera, pupils_mm: FloatArray
) -> tuple[float, float]:
    """Return the irises' diameter in pixels at the depth of the head's origin, and its relative error."""
    perspective = 1 - camera.project(pupils_mm)[:, 2] * camera.inverse_distance
    diameters_px = [eye.iris.diameter_px for eye in eyes] * perspective
    precisions = np.array([eye.weight / eye.iris.relative_error**2 for eye in eyes])
    # An iris is foreshortened if it looks where the head points, and not at all if it looks into the lens.
    foreshortening = (1 - np.cos(np.radians(camera.yaw_degrees))) / 2
    errors = (
        _LIMBUS_ERROR_FACTOR * max(eye.iris.relative_error for eye in eyes),
        np.log(diameters_px[0] / diameters_px[1]) / 2 * min(eye.weight for eye in eyes),  # real irises are equal
        np.interp(max(eye.opening for eye in eyes), *_IRIS_ERROR_BY_OPENING),
        foreshortening,
    )
    return float(np.average(diameters_px, weights=precisions) / (1 - foreshortening)), math.hypot(*errors)


def _align_eyes(camera: PinholeCamera, shape: FloatArray, landmarks_px: FloatArray) -> PinholeCamera:
    """Roll and shift the camera to match the detected eyes' angle and midpoint, where misplacement is most visible."""
    detected_eyes = compute_eye_centres(landmarks_px)
    model_eyes = camera.project(compute_eye_centres(shape))[:, :2]
    detected_angle, model_angle = (np.arctan2(*(eyes[1] - eyes[0])[::-1]) for eyes in (detected_eyes, model_eyes))
    camera = replace(camera, rotation=create_rotation(0, 0, model_angle - detected_angle) @ camera.rotation)
    shift_px = detected_eyes.mean(0) - camera.project(compute_eye_centres(shape))[:, :2].mean(0)
    return replace(camera, origin=camera.origin + shift_px)
