"""Seat a frame on a head: its bridge or pads rest on the nose, and its temples on the ears. Lengths are in mm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glasses.arrays import MIRROR_X, FloatArray, sample_image, smoothstep
from glasses.face.camera import create_rotation
from glasses.face.head_fit import Face
from glasses.frame.front import FrameFront
from glasses.frame.materials import NOSE_PAD

_PIVOT = np.array([0.0, 4.0, 16.0])  # the back of the bridge
_NOMINAL_EAR_Y_MM = 0.0  # at which a frame has its own pantoscopic tilt
_MAX_TILT_CHANGE_DEGREES = 5.0  # beyond this an optician bends the temples
_OFFSET_RANGE_MM = -3.0, 6.0  # the lashes limit the first, and the second gives a vertex distance of about 18 mm
_SKIN_COMPRESSION_MM = 2.0  # gives the mean head a vertex distance of about 13 mm
_PAD_ADJUSTMENT_MM = 0.5  # that a pad's arm can be bent
_MAX_CONTACT_X_MM = 16.0
_NOSE_SAMPLING_SIGMA_MM = 1.2
_NOSE_GRID_STEP_MM = 2.0
_NOSE_GRID = np.dstack(np.meshgrid(np.arange(0, 17, _NOSE_GRID_STEP_MM), np.arange(-24, 25, _NOSE_GRID_STEP_MM)))
_PROFILE_Z_MM = np.arange(-90.0, -5, 10)
_PROFILE_HALF_HEIGHT_MM = 9.0
_EAR_CLEARANCE_MM = 1.0
_EAR_STD_MM = np.array([2.0, 10, 10])
_ROOT_TO_REST_MM = np.array([0.0, 0, -6])  # a temple continues behind the top of the ear
_MAX_EAR_CORRECTION_MM = 14.0


@dataclass(frozen=True)
class FrameSupport:
    """The parts of one head that hold a frame. Each pair lists the side at x < 0 first."""

    ear_positions: FloatArray  # 2 x 3: where the temples rest
    half_widths: FloatArray  # 2 x N: the |x| of the head's side at each of `_PROFILE_Z_MM`, at the temples' height
    nose_z: FloatArray  # on `_NOSE_GRID`: the higher of the nose's two sides

    @classmethod
    def from_head(cls, vertices: FloatArray, ear_positions: FloatArray) -> "FrameSupport":
        x, y, z = vertices.T
        is_beside_temple = (np.abs(y - 2) < _PROFILE_HALF_HEIGHT_MM) & (z > ear_positions[:, 2].max() + 18)
        is_in_slice = is_beside_temple & (np.abs(z - _PROFILE_Z_MM[:, None]) < 7)
        half_widths = np.array([np.where(is_in_slice, side * x, 0).max(1) for side in (-1, 1)])
        is_nose = (np.abs(x) < _MAX_CONTACT_X_MM + 4) & (np.abs(y) < 25) & (z > 0)
        return cls(
            ear_positions + np.outer([-1, 1], [_EAR_CLEARANCE_MM, 0, 0]),
            half_widths,
            _interpolate_heights(vertices[is_nose]),
        )

    def get_half_width(self, side: int, z: FloatArray) -> FloatArray:
        """`side` is 0 at x < 0, and 1 at x > 0."""
        return np.interp(z, _PROFILE_Z_MM, self.half_widths[side], right=0)

    def compute_offset(self, front: FrameFront) -> float:
        """Return the translation along z at which `front` touches the nose."""
        pads = [bar for bar in front.hardware if bar.material_index == NOSE_PAD]
        points = np.concatenate([edge for bar in pads or front.body for edge in (bar.edge_a, bar.edge_b)])
        points = points[points[:, 0] < _MAX_CONTACT_X_MM]
        if not len(points):
            return 0.0
        nose_z = sample_image(self.nose_z, (points[None, :, :2] - _NOSE_GRID[0, 0]) / _NOSE_GRID_STEP_MM)[0]
        # An edge is at mid-depth. A rim's back is chamfered to the slope of the nose, so its edge touches first.
        back_z = points[:, 2] + (_PAD_ADJUSTMENT_MM if pads else 0)
        return float(np.clip((nose_z - back_z).max() - _SKIN_COMPRESSION_MM, *_OFFSET_RANGE_MM))


def _interpolate_heights(points: FloatArray) -> FloatArray:
    """Return the larger z at each (x, y) of `_NOSE_GRID` and at its mirror image, from M x 3 scattered `points`."""
    x, y = np.array([_NOSE_GRID, _NOSE_GRID * MIRROR_X[:2]], np.float32).transpose(3, 0, 1, 2)[..., None]
    exponents = ((x - points[:, 0]) ** 2 + (y - points[:, 1]) ** 2) / (2 * _NOSE_SAMPLING_SIGMA_MM**2)
    weights = np.exp(np.maximum(exponents.min(-1, keepdims=True) - exponents, -20))
    return (weights @ points[:, 2] / weights.sum(-1)).max(0).astype(np.float32)


def locate_ears(face: Face, roots_px: Sequence[FloatArray | None]) -> FloatArray:
    """Return the 2 x 3 positions where the temples rest, corrected by the photo's (x, y) of each visible ear's root.

    The face's landmarks predict the ears' height and depth only roughly, so both ears share one estimate of them.
    """
    positions = face.ear_positions.astype(float)
    positions[:, 1:] = positions[:, 1:].mean(0)
    corrections = [
        face.camera.intersect_rays(root_px[None], position[None], _EAR_STD_MM)[0] + _ROOT_TO_REST_MM - position
        for root_px, position in zip(roots_px, positions, strict=True)
        if root_px is not None
    ]
    if corrections:
        depth_weight = smoothstep(10, 25, np.abs(face.camera.yaw_degrees))  # a frontal photo does not show it
        positions += np.mean(corrections, 0).clip(-_MAX_EAR_CORRECTION_MM, _MAX_EAR_CORRECTION_MM) * (
            0,
            1,
            depth_weight,
        )
    return positions


def tilt_to_frame_axes(face: Face, ear_positions: FloatArray) -> tuple[Face, FloatArray]:
    """Return `face` and its 2 x 3 `ear_positions` in the axes of a frame that rests on those ears."""
    _, ear_y, ear_z = ear_positions.mean(0)
    limit = np.radians(_MAX_TILT_CHANGE_DEGREES)
    axes = create_rotation(0, np.clip(np.arctan2(ear_y - _NOMINAL_EAR_Y_MM, _PIVOT[2] - ear_z), -limit, limit))
    origin = _PIVOT - axes @ _PIVOT
    return face.change_axes(origin, axes), (ear_positions - origin) @ axes
