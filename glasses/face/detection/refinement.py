"""From a face's approximate region to its dense landmarks, its eyes and a confidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glasses.arrays import FloatArray, smoothstep
from glasses.face.detection.crops import Region
from glasses.face.detection.iris import EyePrediction, predict_eyes
from glasses.face.detection.mesh import MeshPrediction, predict_mesh
from glasses.face.head_model import load_head_model
from glasses.imaging.photo import Photo
from glasses.landmarks import EYES, OUTER_EYE_CORNERS

_MAX_ITERATIONS = 4
_FINAL_ITERATIONS = 2
_CONVERGED_CHANGE = 0.15
_MIN_MESH_LOGIT = -4.0  # a face in a mask scores about 5, and a bare one about 25
_TYPICAL_DRIFT = 0.08
_MAX_CLEAR_DRIFT = 0.13
_MAX_DRIFT = 0.4
_DRIFT_WEIGHT = 10.0
_FAR_EYE_YAW_SINES = 0.75, 0.5  # at which the far eye counts for nothing, and in full


@dataclass(frozen=True, eq=False)
class DenseLandmarks:
    mesh: MeshPrediction
    eyes: tuple[EyePrediction, EyePrediction]  # the image's left first

    @cached_property
    def region(self) -> Region:
        return self.mesh.region

    @property
    def has_clear_eyes(self) -> bool:
        return all(eye.drift < _MAX_CLEAR_DRIFT for eye in self.eyes)

    @property
    def points_px(self) -> FloatArray:
        """468 x 2: the mesh, with the iris model's more accurate outline of each eye that it found."""
        points = self.mesh.points[:, :2].copy()
        for indices, eye in zip(EYES, self.eyes, strict=True):
            points[indices] += (eye.outline_px - points[indices]) * eye.weight
        return points

    @property
    def score(self) -> float:
        """The mesh's logit, less a penalty if it has no eyes: the mesh also fits upside-down faces, and textures."""
        first_corner, second_corner = self.mesh.points[OUTER_EYE_CORNERS]
        yaw_sine = (first_corner[2] - second_corner[2]) / np.linalg.norm(first_corner - second_corner)
        weights = smoothstep(*_FAR_EYE_YAW_SINES, np.array([-yaw_sine, yaw_sine]))
        drift = np.clip(np.average([eye.drift for eye in self.eyes], weights=weights), _TYPICAL_DRIFT, _MAX_DRIFT)
        return self.mesh.logit - _DRIFT_WEIGHT * float(np.log(drift / _TYPICAL_DRIFT))


def refine_landmarks(photo: Photo, region: Region) -> DenseLandmarks | None:
    """Run the mesh from `region` until its own bounds stop changing. Return None if it finds no face there."""
    for _ in range(_MAX_ITERATIONS):
        mesh = predict_mesh(photo, region)
        previous_region, region = region, mesh.region
        if previous_region.measure_change(region) < _CONVERGED_CHANGE:
            break
    if mesh.logit < _MIN_MESH_LOGIT:
        return None
    # The mesh depends a little on its crop, so it is repeated until the result no longer depends on the detector's box.
    for _ in range(_FINAL_ITERATIONS):
        mesh = predict_mesh(photo, mesh.region, load_head_model().mirrored_indices)
    return DenseLandmarks(mesh, predict_eyes(photo, mesh.points))
