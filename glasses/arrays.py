"""Array types and elementary array operations. docs/conventions.md defines the axes and units."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
ComplexArray = NDArray[Any]  # points in a frame's front view, as complex numbers x + iy in millimetres

MIRROR_X = np.array([-1.0, 1, 1])  # reflects head coordinates in the plane x = 0


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-20)[..., None]


def smoothstep(low: float, high: float, values: NDArray[Any]) -> FloatArray:
    """GLSL's smoothstep: 0 at `low`, 1 at `high`, cubic in between. `low` may be greater than `high`."""
    t = np.clip((values - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def sample_image(image: NDArray[Any], points: FloatArray, interpolation: int = cv2.INTER_LINEAR) -> NDArray[Any]:
    """Interpolate `image` at `points`, H x W x 2 (column, row) indices. The border is replicated."""
    columns, rows = (np.ascontiguousarray(points[..., axis], np.float32) for axis in (0, 1))
    return cv2.remap(np.ascontiguousarray(image), columns, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)


def blur_image(image: NDArray[Any], sigma: float) -> NDArray[Any]:
    """Apply a Gaussian blur with a standard deviation of `sigma` pixels."""
    return cv2.GaussianBlur(image, (0, 0), sigma)
