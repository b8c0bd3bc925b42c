"""The parameters of one eye render, and its camera.

Lengths are millimetres from the eyeball's centre: x to the image's right, y up, z out of the face.
"""

from dataclasses import dataclass

import numpy as np

from eyebase.errors import InputError
from eyeseg.labels import Array
from eyeseg.renderer.shader_math import normalize_vectors

_PARAMETER_RANGES = {
    "gaze_right_deg": (-40.0, 40.0),
    "gaze_up_deg": (-30.0, 30.0),
    "pupil_mm": (1.5, 8.0),
    "opening": (0.0, 1.3),
    "camera_right_deg": (-25.0, 25.0),
    "camera_up_deg": (-25.0, 25.0),
    "camera_roll_deg": (-180.0, 180.0),
    "view_mm": (15.0, 120.0),
    "seed": (0, 2**63),
}
_CAMERA_DISTANCE_MM = 110.0
_CAMERA_TARGET_MM = np.array([0, 0.5, 10], np.float32)


@dataclass(frozen=True)
class Eye:
    gaze_right_deg: float = 0.0
    gaze_up_deg: float = 0.0
    pupil_mm: float = 4.0  # the true diameter; the cornea magnifies it
    opening: float = 1.0  # eyelid opening: 0 is closed and 1 is relaxed
    camera_right_deg: float = 0.0
    camera_up_deg: float = 0.0
    camera_roll_deg: float = 0.0
    view_mm: float = 42.0  # the field of view along the image's longer side
    seed: int = 0  # determines the person's appearance and the lights

    def __post_init__(self) -> None:
        for name, (min_value, max_value) in _PARAMETER_RANGES.items():
            value = getattr(self, name)
            if not min_value <= value <= max_value:
                raise InputError(f"{name} must be from {min_value:g} to {max_value:g}, got {value}.")

    @classmethod
    def random(cls, seed: int, index: int = 0) -> "Eye":
        """Return eye number `index` of the random sequence `seed`. Its pupil is at least partly visible."""
        rng = np.random.default_rng([seed, index])
        return cls(
            gaze_right_deg=rng.triangular(-32, 0, 32),
            gaze_up_deg=rng.triangular(-20, 0, 20),
            pupil_mm=rng.triangular(2, 3.6, 7),
            opening=rng.triangular(0.65, 1, 1.25),
            camera_right_deg=rng.uniform(-12, 12),
            camera_up_deg=rng.uniform(-15, 6),
            camera_roll_deg=rng.uniform(-8, 8),
            view_mm=rng.uniform(36, 50),
            seed=int(rng.integers(2**31)),
        )


def compute_axes(yaw_deg: float, pitch_deg: float, roll_deg: float = 0.0) -> Array:
    """Return the 3 x 3 float32 rotation whose rows are the rotated x, y and z axes. Positive is right and up."""
    yaw, pitch, roll = np.radians([yaw_deg, pitch_deg, roll_deg])
    forward = np.array([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
    right = np.array([np.cos(yaw), 0, -np.sin(yaw)])
    up = np.cross(forward, right)
    cos = np.cos(roll)
    sin = np.sin(roll)
    return np.array([cos * right + sin * up, cos * up - sin * right, forward], np.float32)


class EyeCamera:
    """A pinhole camera that points at the eye. `size` is (width, height) in pixels."""

    def __init__(self, eye: Eye, size: tuple[int, int]) -> None:
        self.size = size
        self.axes = compute_axes(eye.camera_right_deg, eye.camera_up_deg, eye.camera_roll_deg)
        self.origin = _CAMERA_TARGET_MM + _CAMERA_DISTANCE_MM * self.axes[2]
        self.mm_per_px = eye.view_mm / max(size)
        self._focal_length_px = _CAMERA_DISTANCE_MM / self.mm_per_px
        self._principal_point_px = (np.array(size, np.float32) - 1) / 2

    def generate_rays(self) -> Array:
        """Return the 3 x H x W unit directions through the pixel centres."""
        x, y = ((np.arange(side, dtype=np.float32) - (side - 1) / 2) / self._focal_length_px for side in self.size)
        right, up, backward = self.axes[..., None, None]
        return normalize_vectors(right * x - up * y[:, None] - backward)

    def project(self, points: Array) -> Array:
        """Project ... x 3 `points` in millimetres to ... x 2 pixel coordinates."""
        view_points = (points - self.origin) @ self.axes.T
        return self._principal_point_px + self._focal_length_px * view_points[..., :2] / view_points[..., 2:] * [-1, 1]
