"""An upright crop of the region in which a card can lie. Its millimetres are those of a head of average size."""

from dataclasses import dataclass

import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.face.card.geometry import CARD_CORNERS_MM
from glasses.face.head_fit import Face
from glasses.face.scale import AVERAGE_PD
from glasses.imaging.photo import Photo, create_similarity, inverse_transform_points, transform_points

_SIZE_MM = np.array([170, 140])
_CENTRE_ABOVE_PUPILS_MM = 48.0


@dataclass(frozen=True)
class ForeheadView:
    matrix: FloatArray  # 2 x 3, from the photo's pixels to the view's
    px_per_mm: float
    size: tuple[int, int]  # (width, height)

    @classmethod
    def from_face(cls, face: Face, px_per_mm: float) -> "ForeheadView":
        camera = face.rescale(AVERAGE_PD).camera
        width, height = np.round(_SIZE_MM * px_per_mm).astype(int).tolist()
        scale = px_per_mm / camera.px_per_mm
        matrix = create_similarity(face.pupils_px.mean(0), scale, (width, height), camera.roll_degrees)
        matrix[1, 2] += _CENTRE_ABOVE_PUPILS_MM * px_per_mm
        return cls(matrix, px_per_mm, (width, height))

    @property
    def pupil_row(self) -> float:
        return self.size[1] / 2 + _CENTRE_ABOVE_PUPILS_MM * self.px_per_mm

    @property
    def typical_corners(self) -> FloatArray:
        """4 x 2 view pixels: the corners of a card in the middle of the forehead."""
        return np.array(self.size) / 2 + CARD_CORNERS_MM * (1, -1) * self.px_per_mm

    def crop_photo(self, photo: Photo) -> Pixels:
        return photo.warp(self.matrix, self.size)

    def map_to_view(self, photo_points: FloatArray) -> FloatArray:
        return transform_points(self.matrix, photo_points)

    def map_to_photo(self, view_points: FloatArray) -> FloatArray:
        return inverse_transform_points(self.matrix, view_points)
