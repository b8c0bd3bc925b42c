"""The square, rotated regions of a photo that the face models take as input."""

from dataclasses import dataclass

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.imaging.photo import Photo, create_similarity

_TARGET_LEVEL = 170.0  # of the brighter skin in a face crop
_MAX_GAIN = 25.0


@dataclass(frozen=True)
class Region:
    centre: FloatArray  # (x, y) in the photo's pixels
    side: float  # in the photo's pixels
    roll_degrees: float  # clockwise

    def compute_matrix(self, side_px: int) -> FloatArray:
        """Return the 2 x 3 similarity from the photo to an upright crop of `side_px` x `side_px` pixels."""
        return create_similarity(self.centre, side_px / self.side, (side_px, side_px), self.roll_degrees)

    def crop_photo(self, photo: Photo, side_px: int, border: int = cv2.BORDER_REPLICATE) -> Pixels:
        return photo.warp(self.compute_matrix(side_px), (side_px, side_px), border)

    def measure_change(self, other: "Region") -> float:
        """Return the largest difference: of the centre or the side as a fraction of the side, or of roll in radians."""
        roll_radians = np.radians((self.roll_degrees - other.roll_degrees + 180) % 360 - 180)
        differences = *(self.centre - other.centre) / other.side, self.side / other.side - 1, roll_radians
        return float(np.abs(differences).max())


def compute_roll_degrees(points: FloatArray) -> float:
    """Return the clockwise angle of the line from the first to the second of two (x, y) `points`."""
    x, y = points[1, :2] - points[0, :2]
    return float(np.degrees(np.arctan2(y, x)))


def normalize_exposure(crop: Pixels) -> FloatArray:
    """Return `crop` as float32 in [0, 1], with a gain that brightens its centre if that is dark."""
    margin = len(crop) * 3 // 10
    level = np.percentile(crop[margin:-margin:3, margin:-margin:3].max(2), 80)
    gain = np.clip(_TARGET_LEVEL / (level + 1), 1, _MAX_GAIN)
    return np.minimum(crop * np.float32(gain / 255), 1)
