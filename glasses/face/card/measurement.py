"""Measure one face with the card on its forehead, and name the cause if that is not possible."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from eyebase.errors import FaceError
from glasses.arrays import FloatArray
from glasses.design.quantities import PD_RANGE_MM
from glasses.face.card.blanking import blank_card
from glasses.face.card.detection import count_visible_edges, detect_card
from glasses.face.card.distance import solve_card
from glasses.face.card.geometry import compute_edges, parse_corners
from glasses.face.face_selection import ParsedFace
from glasses.face.head_fit import Face
from glasses.imaging.photo import Photo

MAX_YAW_DEGREES = 15
MAX_PITCH_DEGREES = 22
MAX_TILT_DEGREES = 35
MIN_EYE_DISTANCE_PX = 50
_MAX_IRIS_DISAGREEMENT = 4.5  # in standard deviations
_MAX_GIVEN_RESIDUAL_MM = 2.0
_MAX_DETECTED_RESIDUAL_MM = 0.8  # a larger one means that a printed line was taken for an edge
_MIN_EDGE_COUNT = 2  # that must be visible between the corners that a user sets
_CENTRE_RANGE_MM = np.array([[-35, 20], [35, 90]])  # of the card's centre, as (x, y) in head coordinates
_DETECTED_CORNER_ERROR_MM = 0.15
_GIVEN_CORNER_ERROR_MM = 0.5


class CardPhoto:
    """A face with a card against its forehead. `photo` shows the card, so keep only what `blank_photo` returns."""

    def __init__(self, photo: Photo, parsed_face: ParsedFace, given_corners_px: ArrayLike | None = None) -> None:
        """`given_corners_px` is 4 x 2 (x, y) in the upright photo, in any order. It replaces the detected corners."""
        self.photo = photo
        self.face = parsed_face.face
        self._has_glasses = parsed_face.segmentation.has_glasses
        self._given_corners_px = None if given_corners_px is None else parse_corners(given_corners_px)

    @cached_property
    def detected_corners_px(self) -> FloatArray | None:
        return detect_card(self.photo, self.face)

    @property
    def corners_px(self) -> FloatArray | None:
        return self.detected_corners_px if self._given_corners_px is None else self._given_corners_px

    def validate_face(self) -> None:
        """Raise `FaceError` if no choice of corners can give a measurement."""
        name = self.photo.name
        camera = self.face.camera
        if self._has_glasses:
            raise FaceError(f"The person in {name} wears glasses, which displace the pupils; take them off.")
        for angle_name, degrees, limit in (
            ("yaw", camera.yaw_degrees, MAX_YAW_DEGREES),
            ("pitch", camera.pitch_degrees, MAX_PITCH_DEGREES),
        ):
            if abs(degrees) > limit:
                raise FaceError(
                    f"The head in {name} is turned too far for a card ({abs(degrees):.0f}° of {angle_name}, limit "
                    f"{limit}°); face the camera, and hold it at eye level."
                )
        if self.face.pd_mm * camera.px_per_mm < MIN_EYE_DISTANCE_PX:
            raise FaceError(
                f"The face in {name} is too small for a card (under {MIN_EYE_DISTANCE_PX} pixels between the eyes); "
                "use a closer or larger photo."
            )

    def rescale_face(self) -> Face:
        """Return the face at the size that the card gives, or raise `FaceError`."""
        self.validate_face()
        name = self.photo.name
        corners_px = self.corners_px
        if corners_px is None:
            raise FaceError(
                f"No card was found on the forehead in {name}; hold one flat above the eyebrows, with its long edges "
                "horizontal and all four edges visible, or set its corners."
            )
        shape_error = FaceError(
            f"The corners in {name} do not have the shape of a bank card; correct them, or hold the card horizontally."
        )
        if np.linalg.norm(compute_edges(corners_px), axis=1).min() < MIN_EYE_DISTANCE_PX / 4:
            raise shape_error
        is_given = self._given_corners_px is not None
        corner_error_mm = _GIVEN_CORNER_ERROR_MM if is_given else _DETECTED_CORNER_ERROR_MM
        pd, centre_mm, tilt_degrees, residual_mm = solve_card(self.photo, self.face, corners_px, corner_error_mm)
        if not residual_mm < (_MAX_GIVEN_RESIDUAL_MM if is_given else _MAX_DETECTED_RESIDUAL_MM):
            raise shape_error
        if tilt_degrees > MAX_TILT_DEGREES:
            raise FaceError(
                f"The card in {name} is tilted by {tilt_degrees:.0f}° (limit {MAX_TILT_DEGREES}°); hold it flat "
                "against the forehead, or correct its corners."
            )
        if (centre_mm[:2] != np.clip(centre_mm[:2], *_CENTRE_RANGE_MM)).any():
            raise FaceError(f"The card in {name} is not on the forehead; hold it in the middle, above the eyebrows.")
        disagreement = abs(pd.value_mm - self.face.pd_mm) / np.hypot(pd.error_mm, self.face.pd.error_mm)
        if not PD_RANGE_MM[0] <= pd.value_mm <= PD_RANGE_MM[1] or disagreement > _MAX_IRIS_DISAGREEMENT:
            raise FaceError(
                f"The card in {name} gives a pupillary distance of {pd.value_mm:.0f} mm, which is implausible for "
                "this face; hold a card of a bank card's size horizontally against the forehead, or correct its "
                "corners."
            )
        if (
            self.detected_corners_px is None
            and count_visible_edges(self.photo, self.face, corners_px) < _MIN_EDGE_COUNT
        ):
            raise FaceError(
                f"No card's edges lie between those corners in {name}; move each onto a corner of the card."
            )
        return self.face.rescale(pd)

    def blank_photo(self) -> Photo:
        outlines = [corners for corners in (self.detected_corners_px, self._given_corners_px) if corners is not None]
        return blank_card(self.photo, self.face, outlines)
