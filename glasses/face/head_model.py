"""The mean head, with ears and a nose, and its deformation to one person's landmarks. Lengths are in mm."""

import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from safetensors.numpy import load_file

from eyebase.files import WEIGHTS_DIRECTORY
from glasses.arrays import FloatArray, IntArray

HEAD_MODEL_PATH = WEIGHTS_DIRECTORY / "head-model.safetensors"
_SMOOTHING_MM = 2.0


@dataclass(frozen=True)
class HeadModel:
    """The fields are the keys of the file. The arrays are shared, so copy one before changing it."""

    landmarks: FloatArray  # 468 x 3, in head coordinates
    mirrored_indices: IntArray  # of each landmark's counterpart in a horizontally flipped image
    control_indices: IntArray  # of the landmarks that deform the mesh
    vertices: FloatArray  # V x 3
    triangles: IntArray
    ear_indices: IntArray  # of the vertices where the top of each ear joins the head, at x < 0 and at x > 0
    depth_gain: FloatArray  # a scalar: the true depth of a face divided by the depth that the face mesh predicts

    @cached_property
    def _deformation_weights(self) -> FloatArray:
        return compute_spline_weights(self.landmarks[self.control_indices], self.vertices)

    def deform_vertices(self, landmarks: FloatArray) -> FloatArray:
        """Return the vertices of the head that has the 468 x 3 `landmarks`."""
        displacements = (landmarks - self.landmarks)[self.control_indices]
        return self.vertices + self._deformation_weights @ displacements.astype(np.float32)


@functools.cache
def load_head_model() -> HeadModel:
    return HeadModel(**load_file(HEAD_MODEL_PATH))


def compute_spline_weights(control_points: FloatArray, points: FloatArray) -> FloatArray:
    """Return the N x K matrix that interpolates values at K x 3 `control_points` to N x 3 `points`.

    It is a smoothing biharmonic spline, which is affine far from the control points.
    """

    def evaluate_basis(positions: FloatArray) -> FloatArray:
        squared_distances = (
            (positions**2).sum(1)[:, None] + (control_points**2).sum(1) - 2 * positions @ control_points.T
        )
        return np.c_[-np.sqrt(np.maximum(squared_distances, 0)), positions, np.ones(len(positions))]

    control_points = control_points.astype(float)
    count = len(control_points)
    basis = evaluate_basis(control_points) + _SMOOTHING_MM * np.eye(count, count + 4)
    system = np.r_[basis, np.c_[basis[:, count:].T, np.zeros((4, 4))]]
    return (evaluate_basis(points.astype(float)) @ np.linalg.inv(system)[:, :count]).astype(np.float32)
