"""Decide which segmented regions lie in front of the frame front and of the temples.

Every array has the segmenter's output size. `side` is -1 for the image's left and 1 for its right.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from glasses.arrays import FloatArray, blur_image, sample_image, smoothstep
from glasses.face.alignment import MM_PER_PX
from glasses.face.camera import PinholeCamera
from glasses.face.occlusion.channels import EAR, HAIR, OBJECT, OCCLUDER_SCALE, OUTPUT_STRIDE
from glasses.imaging.photo import transform_points

SIDES = -1, 1
_PX_PER_MM = OCCLUDER_SCALE / OUTPUT_STRIDE / MM_PER_PX
# Points on the head's side at x > 0, in head axes.
_FACE_EDGE_MM = np.array([[56.0, 8, -20], [44, 8, -4]])  # the outer one in the image bounds the face
_FOREHEAD_MM = np.array([0.0, 40, 10])
_EYE_CORNER_MM = np.array([42.0, 0, 0])
_TEMPLE_START_MM = np.array([56.0, 8, -12])
_TEMPLE_END_MM = np.array([75.0, 8, -85])
_MIN_OCCLUDER_AREA_MM2 = 900
_MIN_COMPONENT_PROBABILITY = 0.4
_MIN_EAR_HEIGHT_MM = 38  # an ear is about 60 mm high, so the top of a shorter one is covered
_MAX_EAR_OFFSET_MM = 38  # from its expected column
_MAX_EAR_DROP_MM = 23  # below _TEMPLE_END_MM; a lower root is the edge of hair over the ear
_MAX_FAR_EAR_YAW_DEGREES = 25
_HANGING_HAIR_LENGTH_MM = 45  # below the ear's root; a sideburn is shorter
_MIN_SIDE_VIEW_DEGREES = 20
# Short or tied hair covers at most these fractions of the temple's path, and of that path lowered by 25 mm.
_LOOSE_HAIR_DROPS_MM = np.array([0, 25])
_MAX_SHORT_HAIR_FRACTIONS = 0.62, 0.2


@dataclass(frozen=True)
class HeadLayers:
    probabilities: FloatArray  # CLASS_COUNT x H x W
    camera: PinholeCamera  # of the photo
    matrix: FloatArray  # 2 x 3, from the photo to `probabilities`

    @cached_property
    def ear_roots(self) -> dict[int, FloatArray | None]:
        return {side: self.find_ear_root(side) for side in SIDES}

    def find_ear_root(self, side: int) -> FloatArray | None:
        """Return the (x, y) at which the top of the ear joins the head, or None if that part is hidden."""
        if side * self.camera.yaw_degrees > _MAX_FAR_EAR_YAW_DEGREES:
            return None
        is_plausible = np.abs(self._compute_offsets(_TEMPLE_END_MM, side) - 5) < _MAX_EAR_OFFSET_MM
        is_ear = (self.probabilities[EAR] > 0.35) & is_plausible
        count, components, statistics, _ = cv2.connectedComponentsWithStats(is_ear.astype(np.uint8))
        if count == 1:
            return None
        index = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
        if statistics[index, cv2.CC_STAT_HEIGHT] < _MIN_EAR_HEIGHT_MM * _PX_PER_MM:
            return None
        points = np.argwhere(components == index)[:, ::-1] + 0.5
        distances = points @ (0.6 * side, 1)  # least at the upper inner corner
        root = points[distances < distances.min() + 1].mean(0)
        drop_mm = (root[1] - self._project(_TEMPLE_END_MM, side)[1]) / _PX_PER_MM
        return root if drop_mm < _MAX_EAR_DROP_MM else None

    def compute_masks(self) -> tuple[FloatArray, FloatArray]:
        """Return the opacities in [0, 1] of what hides the frame front, and of what hides the temples."""
        occluders = self.probabilities[[HAIR, OBJECT]]
        hair, objects = occluders * _find_large_components(occluders.sum(0))
        # Hair and headwear beside the face are behind a rim that extends beyond the cheek.
        outside_mm = np.maximum(*(self._compute_offsets(_FACE_EDGE_MM, side) for side in SIDES))
        front = (hair + objects) * smoothstep(4, -8, outside_mm)
        # A fringe or a hat reaches the forehead, and a shadow in an eye socket does not.
        front = _select_components(front, np.s_[: max(round(self._project(_FOREHEAD_MM, 1)[1]), 1)])
        front = np.maximum(front, self._select_objects_over_eyes(objects))
        return front, np.maximum(*(self._compute_temple_mask(hair, objects, front, side) for side in SIDES))

    def _project(self, points_mm: FloatArray, side: int) -> FloatArray:
        return transform_points(self.matrix, self.camera.project(points_mm * (side, 1, 1))[..., :2])

    def _compute_offsets(self, points_mm: FloatArray, side: int) -> FloatArray:
        """Return each column's distance in mm beyond the outermost of `points_mm` on `side`."""
        edge = float(np.max(side * self._project(points_mm, side)[..., 0]))
        return (side * (np.arange(self.probabilities.shape[2], dtype=np.float32) + 0.5) - edge) / _PX_PER_MM

    def _select_objects_over_eyes(self, objects: FloatArray) -> FloatArray:
        """Return the objects that reach the eyes. All of such a hand or brim is in front of the frame."""
        if objects.max() < _MIN_COMPONENT_PROBABILITY:
            return np.zeros_like(objects)
        (left, row), (right, _) = (self._project(_EYE_CORNER_MM, side).clip(0).astype(int) for side in SIDES)
        margin = round(16 * _PX_PER_MM)
        return _select_components(objects, np.s_[max(row - margin, 0) : row + margin, left:right])

    def _compute_temple_mask(self, hair: FloatArray, objects: FloatArray, front: FloatArray, side: int) -> FloatArray:
        nearness_degrees = np.array(-side * self.camera.yaw_degrees, np.float32)
        # The far temple is in front of everything beside the head, until the face hides it.
        weights = smoothstep(-14, -6, nearness_degrees) * smoothstep(
            -6, 0, self._compute_offsets(_TEMPLE_START_MM, side)
        )
        if not weights.any():
            return np.zeros_like(hair)
        root = self.ear_roots[side]
        if root is None or (nearness_degrees > _MIN_SIDE_VIEW_DEGREES and self._has_loose_hair(hair, root, side)):
            return self._extend_along_temple((hair + objects) * weights, side)
        # A temple lies on short or tied hair, and passes under a lock that hangs in front of the ear.
        beyond_root_mm = side * (np.arange(hair.shape[1], dtype=np.float32) + 0.5 - float(root[0])) / _PX_PER_MM
        bottom = min(round(root[1] + _HANGING_HAIR_LENGTH_MM * _PX_PER_MM), len(hair))
        cover = np.maximum(objects, np.minimum(2 * front, hair))
        is_hanging = np.minimum.accumulate(_dilate_mask(hair * (beyond_root_mm < -4), 3, 1)[:bottom][::-1])[::-1]
        cover[:bottom] = np.maximum(cover[:bottom], hair[:bottom] * smoothstep(0.5, 0.8, is_hanging))
        # From the front, the whole temple is nearer than the ear.
        ear_weight = smoothstep(8, 18, nearness_degrees)
        ear = self.probabilities[EAR] * (beyond_root_mm > -12)
        behind_ear = np.maximum(self._extend_along_temple(ear, side), smoothstep(2, 14, beyond_root_mm))
        return np.maximum(self._extend_along_temple(cover * weights, side), ear_weight * behind_ear)

    def _has_loose_hair(self, hair: FloatArray, root: FloatArray, side: int) -> bool:
        """Return whether a side fringe covers most of the temple's path, or a wide lock hangs well below it."""
        path = np.linspace(self._project(_TEMPLE_START_MM, side), root, 20) - 0.5
        paths = path + _LOOSE_HAIR_DROPS_MM[:, None, None] * (0, _PX_PER_MM)
        return bool((sample_image(hair, paths).mean(1) > _MAX_SHORT_HAIR_FRACTIONS).any())

    def _extend_along_temple(self, cover: FloatArray, side: int) -> FloatArray:
        """Extend all but thin parts of `cover` toward the temple's tip, so that a hidden temple does not reappear."""
        if cover.max() < 0.5:
            return cover
        dx, dy = self._project(_TEMPLE_END_MM, side) - self._project(_TEMPLE_START_MM, side)
        slope = side * np.clip(dy / max(side * dx, 40 * _PX_PER_MM), -0.7, 0.7)
        shear = np.array([[1, 0, 0], [-slope, 1, slope * self._project(_TEMPLE_START_MM, side)[0]]])
        size = cover.shape[::-1]
        solid = cv2.warpAffine(smoothstep(0.45, 0.75, blur_image(cover, 2 * _PX_PER_MM)), shear, size)
        extended = np.maximum.accumulate(solid[:, ::side], axis=1)[:, ::side]
        return np.maximum(cover, cv2.warpAffine(extended, shear, size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR))


def _dilate_mask(mask: FloatArray, width: int, height: int) -> FloatArray:
    return np.asarray(cv2.dilate(mask, np.ones((height, width), np.uint8)), np.float32)


def _select_components(probability: FloatArray, region: slice | tuple[slice, slice]) -> FloatArray:
    """Return `probability` with zeros away from its connected components that intersect `region`."""
    count, labels = cv2.connectedComponents((probability > _MIN_COMPONENT_PROBABILITY).astype(np.uint8))
    components = np.asarray(labels, np.intp)
    is_selected = np.zeros(count, np.float32)
    is_selected[components[region]] = 1
    is_selected[0] = 0
    return np.multiply(probability, _dilate_mask(is_selected[components], 3, 3))


def _find_large_components(probability: FloatArray) -> FloatArray:
    """Return 1 on and beside the connected components of `probability` that are too large to be brows, otherwise 0."""
    _, components, statistics, _ = cv2.connectedComponentsWithStats((probability > 0.5).astype(np.uint8))
    is_large = statistics[:, cv2.CC_STAT_AREA] >= _MIN_OCCLUDER_AREA_MM2 * _PX_PER_MM**2
    is_large[0] = False
    return _dilate_mask(is_large.astype(np.float32)[np.asarray(components, np.intp)], 5, 5)
