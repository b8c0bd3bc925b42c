"""Re-pose a labelled face by warping it with a generic head's depth profile."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image
from glasses.face.alignment import EYE_MIDPOINT_PX, MM_PER_PX
from glasses.face.occlusion.channels import EAR, HAIR, SKIN
from scripts.occluders.canvas import X_MM, Y_MM, Canvas, convert_to_planes, create_noise
from scripts.occluders.labelled_face import SOURCE_SCALE, SOURCE_SIDE_PX, SOURCE_WINDOW, LabelledFace

_PX_PER_MM = SOURCE_SCALE / MM_PER_PX
_ORIGIN_X_PX = (EYE_MIDPOINT_PX[0] - SOURCE_WINDOW.left) * SOURCE_SCALE
_ORIGIN_Y_PX = (EYE_MIDPOINT_PX[1] - SOURCE_WINDOW.top) * SOURCE_SCALE
# A horizontal cross section of the head at the eyes, from the nose to beyond the ear.
_PROFILE_X_MM = np.array([0, 14, 31, 45, 55, 63, 68, 83, 105, 400.0])
_PROFILE_Z_MM = np.array([12, 3, 0, -10, -28, -52, -72, -96, -110, -110.0])
_EAR_ROOT_X_MM = 68.0
_FAR_EAR_TIP_X_MM = -90.0
_SAMPLE_X_MM = np.arange(-400, 400.0)


@dataclass(frozen=True)
class SourceFace:
    """A labelled face that is filtered for downsampling, and whose nearer ear is on the image's right."""

    image: Pixels
    probabilities: Pixels  # without the background channel
    yaw_degrees: float  # positive when the right side is nearer
    ear_root_x_mm: float  # of the right ear
    ear_window: tuple[slice, slice] | None  # the bounding box of the right ear, if all of it is visible
    hair_fraction: float

    @classmethod
    def from_labels(cls, face: LabelledFace, is_mirrored: bool) -> Self:
        step = -1 if is_mirrored else 1
        probabilities = face.probabilities[:, ::step]
        is_ear = (probabilities[..., EAR] > 127) & (np.arange(SOURCE_SIDE_PX) > _ORIGIN_X_PX)
        left, top, width, height = cv2.boundingRect(is_ear.astype(np.uint8))
        yaw_degrees = -step * face.yaw_degrees
        ear_root_x_mm = _EAR_ROOT_X_MM + 0.7 * yaw_degrees
        ear_window = None
        if height > 42 * _PX_PER_MM:
            ear_root_x_mm = float(np.median(is_ear[top : top + height].argmax(1)) - _ORIGIN_X_PX) / _PX_PER_MM
            ear_window = slice(top - 3, top + height + 3), slice(left - 3, left + width + 3)
        return cls(
            image=blur_image(np.ascontiguousarray(face.image[:, ::step]), 0.55),
            probabilities=np.ascontiguousarray(probabilities[..., SKIN:]),
            yaw_degrees=yaw_degrees,
            ear_root_x_mm=ear_root_x_mm,
            ear_window=ear_window,
            hair_fraction=float(probabilities[..., HAIR].mean() / 255),
        )

    def sample(self, x_mm: FloatArray, y_mm: FloatArray) -> Canvas:
        """Interpolate the face at the given offsets from the midpoint of its eyes."""
        columns = (x_mm * _PX_PER_MM + _ORIGIN_X_PX - 0.5).astype(np.float32, copy=False)
        rows = (y_mm * _PX_PER_MM + _ORIGIN_Y_PX - 0.5).astype(np.float32, copy=False)
        image, foreground = (
            convert_to_planes(cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
            for pixels in (self.image, self.probabilities)
        )
        return Canvas(image, np.concatenate([np.maximum(1 - foreground.sum(0, keepdims=True), 0), foreground]))


def create_random_coordinates(rng: Generator, strength: float = 1.0) -> tuple[FloatArray, FloatArray]:
    """Return X_MM and Y_MM after a random affine transform and an elastic distortion, both scaled by `strength`."""
    angle, log_scale, log_aspect, dx, dy = (strength * rng.normal(0, (0.06, 0.08, 0.04, 3, 3))).tolist()
    x = (X_MM + angle * Y_MM) * float(np.exp(log_scale + log_aspect)) + dx
    y = (Y_MM - angle * X_MM) * float(np.exp(log_scale - log_aspect)) + dy
    return x + 2 * create_noise(rng, 6, 7), y + 2 * create_noise(rng, 4, 7)


def pose_face(face: SourceFace, yaw_degrees: float, rng: Generator) -> Canvas:
    """Turn `face` by a further `yaw_degrees`, which widens its right side and hides its left ear, and pitch it."""
    is_side = (_PROFILE_X_MM > 50) * np.minimum((_PROFILE_X_MM - 45) / (_EAR_ROOT_X_MM - 45), 1)
    right_x = _PROFILE_X_MM + is_side * (max(face.ear_root_x_mm, 56) - _EAR_ROOT_X_MM)
    z = np.interp(_SAMPLE_X_MM, np.r_[-_PROFILE_X_MM[:0:-1], right_x], np.r_[_PROFILE_Z_MM[:0:-1], _PROFILE_Z_MM])
    yaw = np.radians(yaw_degrees)
    slopes = np.cos(yaw) - np.gradient(z) * np.sin(yaw) * np.where(_SAMPLE_X_MM > 0, rng.uniform(0.9, 1.4), 0.85)
    slopes = np.maximum(slopes, 0.04)  # surfaces that face away from the camera collapse into the silhouette
    slopes[(_SAMPLE_X_MM < _FAR_EAR_TIP_X_MM) | (_SAMPLE_X_MM > 110)] = 1
    turned_x = np.cumsum(slopes)
    turned_x -= np.interp([-31, 31], _SAMPLE_X_MM, turned_x).mean()
    x, y = create_random_coordinates(rng)
    indices = np.clip(4 * (x + 250), 0, 1999).astype(np.intp)  # into tables with a step of 0.25 mm
    source_x = np.interp(np.arange(2000) / 4 - 250, turned_x, _SAMPLE_X_MM)
    depth = np.interp(source_x, _SAMPLE_X_MM, z)
    depth = blur_image(depth[None].astype(np.float32), 40)[0]
    return face.sample(source_x.astype(np.float32)[indices], y + rng.normal(0, 0.13) * depth[indices])
