"""Perspective projection between head coordinates in millimetres and image pixels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from glasses.arrays import FloatArray


@dataclass(frozen=True)
class PinholeCamera:
    rotation: FloatArray  # 3 x 3, from head axes to view axes
    origin: FloatArray  # (x, y) pixel of the head's origin, which is between the eyes
    px_per_mm: float  # at the head's origin
    inverse_distance: float  # to the head's origin, in 1/mm; 0 is an orthographic projection

    def project(self, points: FloatArray) -> FloatArray:
        """Map ... x 3 head coordinates in mm to (column, row, depth). Depth is in mm and grows toward the camera."""
        view = points @ self.rotation.T
        px_per_mm = self.px_per_mm / (1 - view[..., 2] * self.inverse_distance)
        view[..., 0] = self.origin[0] + view[..., 0] * px_per_mm
        view[..., 1] = self.origin[1] - view[..., 1] * px_per_mm
        return view

    def unproject(self, columns: FloatArray, rows: FloatArray, depth: FloatArray) -> FloatArray:
        """Invert `project`: map three arrays of one shape to ... x 3 head coordinates in mm."""
        mm_per_px = (1 - depth * self.inverse_distance) / self.px_per_mm
        x = (columns - float(self.origin[0])) * mm_per_px
        y = (float(self.origin[1]) - rows) * mm_per_px
        view = np.stack([x, y, depth], axis=-1)
        return view @ self.rotation.astype(view.dtype)

    def crop_view(self, corner: FloatArray, scale: float = 1.0) -> "PinholeCamera":
        """Return the camera of the crop whose top left pixel is `corner`, resized by `scale`."""
        return replace(self, origin=(self.origin - corner) * scale, px_per_mm=self.px_per_mm * scale)

    @property
    def yaw_degrees(self) -> float:
        """Positive when the nose points toward the image's right."""
        return float(np.degrees(np.arctan2(-self.rotation[2, 0], self.rotation[2, 2])))

    @property
    def pitch_degrees(self) -> float:
        """Positive when the camera is above the head."""
        return float(np.degrees(np.arcsin(self.rotation[2, 1])))

    @property
    def roll_degrees(self) -> float:
        """Positive when the head is rolled clockwise in the image."""
        return float(np.degrees(np.arctan2(self.rotation[0, 1], self.rotation[1, 1])))

    def intersect_rays(self, points_px: FloatArray, expected_mm: FloatArray, std_mm: FloatArray) -> FloatArray:
        """Return the most likely N x 3 positions on the rays through N x 2 `points_px`.

        The prior is Gaussian, with the means `expected_mm` and the standard deviations `std_mm` along the head's axes.
        """
        columns, rows = points_px.T
        near, far = (self.unproject(columns, rows, np.full(len(rows), depth)) for depth in (0.0, -100.0))
        rays = (far - near) / std_mm
        offsets = (expected_mm - near) / std_mm
        return near + (far - near) * ((rays * offsets).sum(1) / (rays * rays).sum(1))[:, None]


def create_rotation(yaw: float, pitch: float, roll: float = 0.0) -> FloatArray:
    """Return the 3 x 3 rotation that applies `yaw`, then `pitch`, then `roll`, all in radians."""
    about_x, about_y, about_z = (cv2.Rodrigues(vector)[0] for vector in np.diag([pitch, yaw, roll]).astype(float))
    return np.asarray(about_z @ about_x @ about_y, float)
