"""Select the faces of a photo, skipping those that cannot be fitted, and name the cause when none is left."""

import math
from typing import NamedTuple

from eyebase.errors import FaceError
from glasses.face.detection.refinement import DenseLandmarks
from glasses.face.detection.search import FaceSearch
from glasses.face.head_fit import Face, fit_face
from glasses.face.parser import GlassesSegmentation, parse_glasses
from glasses.face.scale import AVERAGE_PD
from glasses.imaging.photo import Photo
from glasses.landmarks import Landmarker

MIN_EYE_DISTANCE_PX = 22
MAX_YAW_DEGREES = 65
MAX_PITCH_DEGREES = 45
# The mesh's yaw saturates near 55 degrees, so a profile is recognized by its missing far eye.
_MIN_PROFILE_YAW_DEGREES = 32
_MIN_EYE_OPENING = 0.1  # laughing eyes have about 0.13
_MIN_EYE_WEIGHT = 0.5
_MAX_SIDEWAYS_ERROR_DEGREES = 30  # of a sideways photo's face, from a right angle
_HIDDEN_MESSAGE = "The eyes in {name} are hidden or closed; use a photo that shows both eyes."
_TURNED_MESSAGE = "The face in {name} is in profile or turned too far; use a photo that shows both eyes."


class ParsedFace(NamedTuple):
    face: Face
    segmentation: GlassesSegmentation


class FaceSelector:
    """Index a photo's usable faces from 0, largest first. Each face is fitted only when it is needed."""

    def __init__(self, photo: Photo, landmarker: Landmarker | None = None) -> None:
        """`self.photo` is `photo`, turned upright if it has no EXIF orientation and its faces are sideways."""
        self.photo = photo
        self._search = FaceSearch(photo, landmarker)
        if not photo.metadata.has_orientation and (quarter_turns := _count_quarter_turns(self._search.find_faces())):
            self.photo = photo.rotate(quarter_turns)
            self._search = FaceSearch(self.photo, landmarker)
        self._detections: list[DenseLandmarks] = []
        self._results: dict[DenseLandmarks, ParsedFace | str] = {}  # a string is an error message

    def select_face(self, index: int, allow_sunglasses: bool) -> ParsedFace:
        """Return the face at `index`, or raise `FaceError`.

        With `allow_sunglasses`, faces in sunglasses are indexed after the usable ones.
        """
        min_count = index + 1
        while True:
            self._detections = self._search.find_faces(min_count)
            faces = self._list_usable_faces(max_count=index + 1)
            if index < len(faces) or len(self._detections) < min_count:
                break
            min_count = len(self._detections) + 1  # search for smaller faces
        if index >= len(faces) and allow_sunglasses:
            faces += self._list_faces_in_sunglasses()
        if index >= len(faces):
            raise FaceError(self._describe_failure(len(faces)))
        return faces[index]

    def select_all_faces(self, allow_sunglasses: bool) -> list[ParsedFace]:
        """Return every usable face of any size, in the order of `select_face`. Raise `FaceError` if none is."""
        self._detections = self._search.find_faces(math.inf)
        faces = self._list_usable_faces() + (self._list_faces_in_sunglasses() if allow_sunglasses else [])
        if not faces:
            raise FaceError(self._describe_failure(0))
        return faces

    def count_usable_faces(self) -> int:
        """Count the usable faces among those that the last selection detected."""
        return len(self._list_usable_faces())

    def _list_usable_faces(self, max_count: int | None = None) -> list[ParsedFace]:
        faces = []
        for result in map(self._parse_face, self._detections):
            if isinstance(result, ParsedFace) and not result.segmentation.has_dark_lenses:
                faces.append(result)
            if len(faces) == max_count:
                break
        return faces

    def _list_faces_in_sunglasses(self) -> list[ParsedFace]:
        results = map(self._parse_face, self._detections)
        return [result for result in results if isinstance(result, ParsedFace) and result.segmentation.has_dark_lenses]

    def _parse_face(self, landmarks: DenseLandmarks) -> ParsedFace | str:
        if landmarks not in self._results:
            try:
                self._results[landmarks] = parse_face(self.photo, landmarks)
            except FaceError as error:
                self._results[landmarks] = str(error)
        return self._results[landmarks]

    def _describe_failure(self, face_count: int) -> str:
        name = self.photo.name
        if not self._detections:
            if box := self._search.best_box:
                return (_TURNED_MESSAGE if box.is_profile else _HIDDEN_MESSAGE).format(name=name)
            return f"No face was found in {name}; use a photo that shows both eyes, from closer."
        if face_count:
            skipped_count = len(self._detections) - face_count
            skipped_text = (
                f" and {skipped_count} too small, turned too far or without visible eyes" if skipped_count else ""
            )
            return (
                f"{name} shows {face_count} usable face(s){skipped_text}; choose a number from 0 to {face_count - 1}."
            )
        largest_face = self._parse_face(self._detections[0])
        if isinstance(largest_face, str):
            return largest_face
        return f"Tinted or mirrored lenses hide the eyes in {name}; use a photo without sunglasses."


def parse_face(photo: Photo, landmarks: DenseLandmarks) -> ParsedFace:
    """Fit the face and segment its glasses. Raise `FaceError` if it is unusable for a reason other than sunglasses."""
    face = fit_face(landmarks, photo.metadata.focal_length_px)
    yaw_degrees = face.camera.yaw_degrees
    if face.pd_mm * face.camera.px_per_mm < MIN_EYE_DISTANCE_PX:
        raise FaceError(
            f"The face in {photo.name} is too small (under {MIN_EYE_DISTANCE_PX} pixels between the eyes); "
            "use a closer or larger photo."
        )
    if abs(yaw_degrees) > MAX_YAW_DEGREES or abs(face.camera.pitch_degrees) > MAX_PITCH_DEGREES:
        raise FaceError(_TURNED_MESSAGE.format(name=photo.name))
    segmentation = parse_glasses(photo, face)
    if not segmentation.has_dark_lenses:
        _check_eyes(landmarks, yaw_degrees, photo.name)
    # A prescription lens changes the iris's apparent size by about 2% for each dioptre.
    return ParsedFace(face.rescale(AVERAGE_PD) if segmentation.has_glasses else face, segmentation)


def _check_eyes(landmarks: DenseLandmarks, yaw_degrees: float, name: str) -> None:
    eyes = landmarks.eyes
    if abs(yaw_degrees) > _MIN_PROFILE_YAW_DEGREES and eyes[yaw_degrees > 0].weight == 0:
        raise FaceError(_TURNED_MESSAGE.format(name=name))
    if all(eye.opening < _MIN_EYE_OPENING for eye in eyes):
        raise FaceError(f"The eyes in {name} are closed; use a photo with open eyes.")
    if all(eye.weight < _MIN_EYE_WEIGHT for eye in eyes):
        raise FaceError(_HIDDEN_MESSAGE.format(name=name))


def _count_quarter_turns(faces: list[DenseLandmarks]) -> int:
    """Return the anticlockwise quarter turns that make all of `faces` upright, or 0 if there are none."""
    turn_counts = set()
    for face in faces:
        turn_count = round(face.region.roll_degrees / 90)
        is_near = abs(face.region.roll_degrees - 90 * turn_count) <= _MAX_SIDEWAYS_ERROR_DEGREES
        turn_counts.add(turn_count % 4 if is_near else 0)
    return turn_counts.pop() if len(turn_counts) == 1 else 0
