"""The geometry of a frame's front in millimetres, its vector encoding, and its measured properties."""

from dataclasses import dataclass

import cv2
import numpy as np

from glasses.arrays import FloatArray, normalize_vectors, smoothstep

OUTLINE_POINTS = 96
MIN_RIM_WIDTH_MM = 0.75  # a soft lower bound, so that no combination of edits breaks a rim
SHAPE_VECTOR_LENGTH = 3 * OUTLINE_POINTS + 5
_JOINT_WINDOW_POINTS = 13
_NEXT_INDICES = np.roll(np.arange(OUTLINE_POINTS), -1)
_PREVIOUS_INDICES = np.roll(np.arange(OUTLINE_POINTS), 1)
# Selects the outline's high harmonics, which are large for polygons and small for smooth lenses, square ones included.
_HIGH_HARMONIC_WEIGHTS = np.maximum(np.abs(np.fft.fftfreq(OUTLINE_POINTS, 1 / OUTLINE_POINTS) - 1) - 4, 0) ** 0.5


@dataclass(frozen=True)
class Shape:
    """The half of the front at x > 0, in millimetres with y upward. The other half is its mirror image."""

    lens: FloatArray  # OUTLINE_POINTS x 2: the outline, anticlockwise from the temporal side
    rim: FloatArray  # OUTLINE_POINTS: the rim width at each point
    bridge_y: float
    bridge_height: float
    endpiece_y: float
    endpiece_height: float
    endpiece_length: float  # beyond the rim

    @classmethod
    def from_vector(cls, vector: FloatArray) -> "Shape":
        """Decode `SHAPE_VECTOR_LENGTH` values, smoothing the outline and applying `MIN_RIM_WIDTH_MM`."""
        n = OUTLINE_POINTS
        rim = np.hypot(np.maximum(vector[2 * n : 3 * n], 0) ** 2, MIN_RIM_WIDTH_MM**2) ** 0.5
        return cls(_smooth_outline(vector[: 2 * n].reshape(n, 2)), rim, *vector[3 * n :].tolist())

    def to_vector(self) -> FloatArray:
        """Return the fields as `SHAPE_VECTOR_LENGTH` floats: the render engine's latent."""
        scalars = self.bridge_y, self.bridge_height, self.endpiece_y, self.endpiece_height, self.endpiece_length
        return np.r_[self.lens.ravel(), self.rim, scalars]

    def measure_properties(self) -> dict[str, float]:
        """Return the value of each key of `controls.PROPERTIES`. Lengths are in millimetres."""
        box_min = self.lens.min(0)
        box_max = self.lens.max(0)
        width, height = box_max - box_min
        centre = (box_min + box_max) / 2
        area, _ = _compute_area_and_centroid_y(self.lens)
        x, y = self.lens.T
        outer_area, outer_y = _compute_area_and_centroid_y(np.c_[np.maximum(x, centre[0]), y])
        inner_area, inner_y = _compute_area_and_centroid_y(np.c_[np.minimum(x, centre[0]), y])
        lower_area, _ = _compute_area_and_centroid_y(np.c_[x, np.minimum(y, centre[1])])
        normals = compute_outline_normals(self.lens)
        spectrum = np.fft.fft(self.lens @ (1 / width, 1j / height), norm="forward")
        return {
            "size": width,
            "height": (outer_y * outer_area + inner_y * inner_area) / (outer_area + inner_area),
            "roundness": height / width,
            "squareness": area / (width * height),
            "cat_eye": outer_y - inner_y,
            "thickness": float(self.rim.mean()),
            "gap": 2 * box_min[0] - float(self.rim.mean()),
            "taper": 1 - 2 * lower_area / area,
            "flare": (outer_area - inner_area) / area,
            "corners": float(np.linalg.norm(spectrum * _HIGH_HARMONIC_WEIGHTS)),
            "brow": float(self.rim @ normals[:, 1] / np.abs(normals[:, 1]).sum() * 2),
            "bridge": self.bridge_y - centre[1],
            "hinge": self.endpiece_y - centre[1],
        }

    @property
    def width_mm(self) -> float:
        """The total width of the front, endpieces included."""
        rim_x = self.lens[:, 0] + self.rim * compute_outline_normals(self.lens)[:, 0]
        return 2 * (float(rim_x.max()) + self.endpiece_length)


def compute_outline_normals(outline: FloatArray) -> FloatArray:
    """Return the outward unit normals of an anticlockwise outline. Both are `OUTLINE_POINTS` x 2."""
    return normalize_vectors(outline[_NEXT_INDICES] - outline[_PREVIOUS_INDICES])[:, ::-1] * (1, -1)


def apply_low_pass(values: FloatArray, harmonics: int) -> FloatArray:
    """Filter `values`, which are periodic along axis 0, with a soft cutoff at `harmonics` cycles per period."""
    spectrum = np.fft.rfft(values.T)
    return np.fft.irfft(spectrum * np.exp(-((np.arange(spectrum.shape[-1]) / harmonics) ** 4)), len(values)).T


def remove_joints(widths: FloatArray) -> FloatArray:
    """Return the `OUTLINE_POINTS` rim `widths` without the short peaks where the bridge, a pad or a temple joins."""
    from scipy import ndimage

    return apply_low_pass(ndimage.grey_opening(widths.astype(float), _JOINT_WINDOW_POINTS, mode="wrap"), 7)


def _smooth_outline(outline: FloatArray) -> FloatArray:
    """Fill the shallow concavities that summed edits leave. One deeper than 3 mm, as in a heart shape, is kept."""
    hull_indices = np.sort(cv2.convexHull(outline.astype(np.float32), returnPoints=False).ravel())
    knots = np.r_[hull_indices[-1] - OUTLINE_POINTS, hull_indices, hull_indices[0] + OUTLINE_POINTS]
    points = outline @ (1, 1j)
    normals = compute_outline_normals(outline)
    hull = np.interp(np.arange(OUTLINE_POINTS), knots, points[knots % OUTLINE_POINTS])
    depth_mm = ((hull - points) * (normals @ (1, -1j))).real
    return apply_low_pass(outline + normals * (depth_mm * smoothstep(3.0, 1.8, depth_mm.max()))[:, None], 22)


def _compute_area_and_centroid_y(polygon: FloatArray) -> tuple[float, float]:
    x, y = polygon.T
    next_x, next_y = polygon[_NEXT_INDICES].T
    cross = x * next_y - next_x * y
    return cross.sum() / 2, cross @ (y + next_y) / (3 * cross.sum())
