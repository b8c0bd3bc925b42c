"""Search a photo for faces of any size and roll, from the cheapest view of it to the costliest."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from glasses.arrays import FloatArray
from glasses.face.detection.blazeface import FULL_RANGE, SHORT_RANGE, BlazeFace, FaceBox
from glasses.face.detection.crops import Region
from glasses.face.detection.custom_landmarker import detect_with_landmarker
from glasses.face.detection.refinement import DenseLandmarks, refine_landmarks
from glasses.imaging.photo import Photo
from glasses.jit import compute_in_parallel
from glasses.landmarks import Landmarker

_ROLLS_DEGREES = 90, -90, 180, 45, -45, 135, -135
_RIGHT_ANGLE_COUNT = 3  # of `_ROLLS_DEGREES`, which are all that are tried on tiles
_TILE_RATIO = 2.4  # between the tiles' sides at successive levels
_MIN_FACE_TO_TILE_RATIO = 0.07  # that the full-range detector finds reliably
_TILE_OVERLAP = 0.2
_MIN_FACE_SIDE_PX = 48  # a little smaller than any face that can be fitted
_MAX_TILES_PER_SIDE = 18
_BACKLIGHT_GAMMA = 0.45
# A score is the landmarks' own, plus a multiple of the detector's logit, plus a bonus for an upright face.
_BOX_LOGIT_WEIGHT = 4.0
_UPRIGHT_BONUS = 3.0
_MIN_SCORE = -3.0  # images without a face score under -14
_MIN_GROUP_SCORE = 5.0  # beside a confident face, so that a false positive does not outrank it
_CONFIDENT_SCORE = 24.0
_CONFIDENT_UPRIGHT_SCORE = 10.0  # suffices for an upright face in a mask, with clear eyes, or in sunglasses
_UNMISTAKABLE_BOX_LOGIT = 1.5
_UNMISTAKABLE_MESH_LOGIT = 15.0
_MAX_UPRIGHT_ROLL_DEGREES = 50
_SAME_REGION_CHANGE = 0.2
_SURE_LOGIT = 0.8


class _Candidate(NamedTuple):
    landmarks: DenseLandmarks
    score: float
    box_logit: float

    @property
    def is_confident(self) -> bool:
        is_unmistakable = (
            self.box_logit >= _UNMISTAKABLE_BOX_LOGIT and self.landmarks.mesh.logit >= _UNMISTAKABLE_MESH_LOGIT
        )
        is_clear = _is_upright(self.landmarks) and (self.landmarks.has_clear_eyes or is_unmistakable)
        return self.score >= (_CONFIDENT_UPRIGHT_SCORE if is_clear else _CONFIDENT_SCORE)


class FaceSearch:
    """An incremental search. Each level of tiles is examined at most once."""

    def __init__(self, photo: Photo, landmarker: Landmarker | None = None) -> None:
        self._photo = photo
        self._landmarker = landmarker
        self._candidates: list[_Candidate] = []
        self._refined_boxes: list[FaceBox] = []
        self._tile_sides = _list_tile_sides(max(photo.size))
        self._level_count = 0  # that have been examined

    def find_faces(self, min_count: float = 1) -> list[DenseLandmarks]:
        """Return faces, largest first: all of at least half the largest's size, and smaller ones up to `min_count`."""
        while self._level_count < len(self._tile_sides) and not self._is_complete(min_count):
            self._search_level(self._tile_sides[self._level_count])
            self._level_count += 1
        return self._list_faces()

    @property
    def best_box(self) -> FaceBox | None:
        """The detector's most confident box, if it is surely a face. It explains a search that found no landmarks."""
        return max(
            (box for box in self._refined_boxes if box.logit > _SURE_LOGIT), key=lambda box: box.logit, default=None
        )

    def _list_faces(self) -> list[DenseLandmarks]:
        min_score = _MIN_GROUP_SCORE if self._has_confident_face() else _MIN_SCORE
        faces = [landmarks for landmarks, score, _ in self._candidates if score >= min_score]
        return sorted(faces, key=lambda face: -face.region.side)

    def _has_confident_face(self) -> bool:
        return any(candidate.is_confident for candidate in self._candidates)

    def _is_complete(self, min_count: float) -> bool:
        faces = self._list_faces()
        if len(faces) < min_count:
            return False
        return faces[0].region.side / 2 >= _MIN_FACE_TO_TILE_RATIO * self._tile_sides[self._level_count - 1]

    def _search_level(self, tile_side: float) -> None:
        for boxes in self._generate_views(tile_side):
            for box in boxes:
                self._add_box(box)
            if self._has_confident_face():
                break

    def _generate_views(self, tile_side: float) -> Iterator[list[FaceBox]]:
        """Yield the boxes of one view after another, for as long as the caller has no confident face."""
        photo = self._photo
        if self._landmarker:
            for roll_degrees in self._list_rolls(len(_ROLLS_DEGREES) if self._level_count == 0 else 0):
                yield detect_with_landmarker(photo, self._landmarker, _MIN_FACE_TO_TILE_RATIO * tile_side, roll_degrees)
        elif self._level_count == 0:
            centre = np.array(photo.size) / 2
            for zoom, gamma, roll_count in ((1, 1, len(_ROLLS_DEGREES)), (2, 1, 0), (1, _BACKLIGHT_GAMMA, 0)):
                for roll_degrees in self._list_rolls(roll_count):
                    region = Region(centre, zoom * tile_side, roll_degrees)
                    yield _detect_in_parallel(photo, [(SHORT_RANGE, region), (FULL_RANGE, region)], gamma)
        else:
            for roll_degrees in self._list_rolls(_RIGHT_ANGLE_COUNT):
                tiles = (
                    Region(centre, tile_side, roll_degrees) for centre in _list_tile_centres(photo.size, tile_side)
                )
                yield _detect_in_parallel(photo, [(FULL_RANGE, tile) for tile in tiles])

    def _list_rolls(self, count: int) -> list[float]:
        """Start with the right angle nearest to the best face's roll, since the rest of a group shares it."""
        best = max(self._candidates, key=lambda candidate: candidate.score, default=None)
        first_roll = 90 * round(best.landmarks.region.roll_degrees / 90) if best and self._has_confident_face() else 0
        return [first_roll + roll for roll in (0, *_ROLLS_DEGREES[:count])]

    def _add_box(self, box: FaceBox) -> None:
        is_known = any(_are_overlapping(box, face.landmarks.region) for face in self._candidates if face.is_confident)
        if is_known or any(box.measure_change(other) < _SAME_REGION_CHANGE for other in self._refined_boxes):
            return
        self._refined_boxes.append(box)
        landmarks = refine_landmarks(self._photo, box)
        if landmarks is None:
            return
        score = landmarks.score + _BOX_LOGIT_WEIGHT * box.logit + _UPRIGHT_BONUS * _is_upright(landmarks)
        rivals = [rival for rival in self._candidates if _are_overlapping(rival.landmarks.region, landmarks.region)]
        if all(score > rival.score for rival in rivals):
            others = [other for other in self._candidates if not any(other is rival for rival in rivals)]
            self._candidates = [*others, _Candidate(landmarks, score, box.logit)]


def detect_faces(photo: Photo, landmarker: Landmarker | None = None) -> list[DenseLandmarks]:
    """Return the largest face and those of at least half its size, largest first."""
    return FaceSearch(photo, landmarker).find_faces()


def _detect_in_parallel(photo: Photo, tasks: list[tuple[BlazeFace, Region]], max_gamma: float = 1.0) -> list[FaceBox]:
    results = compute_in_parallel(*(partial(model.detect_boxes, photo, region, max_gamma) for model, region in tasks))
    return [box for boxes in results for box in boxes]


def _is_upright(landmarks: DenseLandmarks) -> bool:
    return abs(landmarks.region.roll_degrees) < _MAX_UPRIGHT_ROLL_DEGREES


def _are_overlapping(first: Region, second: Region) -> bool:
    return bool(np.hypot(*(first.centre - second.centre)) < max(first.side, second.side) / 2)


def _list_tile_sides(photo_side_px: int) -> list[float]:
    min_side = max(_MIN_FACE_SIDE_PX / _MIN_FACE_TO_TILE_RATIO, photo_side_px / _MAX_TILES_PER_SIDE)
    sides = [float(photo_side_px)]
    while sides[-1] > min_side:
        sides.append(max(sides[-1] / _TILE_RATIO, min_side))
    return sides


def _list_tile_centres(size: tuple[int, int], tile_side: float) -> list[FloatArray]:
    coordinates = []
    for side in size:
        count = int(np.ceil(max(side - tile_side, 0) / (tile_side * (1 - _TILE_OVERLAP)))) + 1
        coordinates.append(np.linspace(tile_side / 2, side - tile_side / 2, count) if count > 1 else [side / 2])
    return [np.array(centre) for centre in itertools.product(*coordinates)]
