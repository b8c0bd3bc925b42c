"""Images in which the card's print cannot be read, even if its corners are wrong or unknown."""

from collections.abc import Sequence

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image
from glasses.face.card.forehead import ForeheadView
from glasses.face.card.geometry import CARD_WIDTH_MM, compute_edges, create_outline_mask
from glasses.face.head_fit import Face
from glasses.imaging.photo import Photo

_FILL_LEVEL = 150
_MARGIN_MM = 4.0
_BAND_MM = 3.0  # on each side of an edge
_MEDIAN_SIDE_MM = 9.0  # twice the height of a card's digits
_ABOVE_PUPILS_MM = 9.0  # a card that reaches lower hides the eyes
_ERASED_PX_PER_MM = 2.0
_CONTOUR_GAIN = 3.0


def blank_card(photo: Photo, face: Face, outlines: Sequence[FloatArray]) -> Photo:
    """Return a photo with each 4 x 2 outline filled, and without fine detail elsewhere above the eyes.

    It holds no reference to `photo` or to its file's bytes.
    """
    pixels = photo.get_pixels().copy()
    view = ForeheadView.from_face(face, _ERASED_PX_PER_MM)
    erased = _erase_print(view.crop_photo(photo), view)[: _get_lowest_row(view)]
    matrix = view.matrix.copy()
    matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5  # OpenCV's coordinates refer to pixel centres
    cv2.warpAffine(erased, matrix, photo.size, pixels, cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
    for corners in outlines:
        px_per_mm = float(np.linalg.norm(compute_edges(corners), axis=1).max()) / CARD_WIDTH_MM
        pixels[create_outline_mask(corners, photo.size, _MARGIN_MM * px_per_mm)] = _FILL_LEVEL
    blanked = Photo(pixels, photo.name)
    blanked.path = photo.path
    blanked.metadata = photo.metadata
    return blanked


def draw_card_edges(photo: Photo, view: ForeheadView, corners_px: FloatArray | None) -> Pixels:
    """Return `view` of `photo` for checking the corners, as H x W x 3 uint8 RGB.

    Above the eyes it is blank, except for the contours of large shapes and a band along the edges of `corners_px`.
    """
    pixels = view.crop_photo(photo)
    erased = _erase_print(pixels, view)
    gradients = np.gradient(blur_image(erased.astype(np.float32), 1), axis=(0, 1))
    contours = np.sqrt(np.square(gradients).sum((0, 3))) * view.px_per_mm * _CONTOUR_GAIN
    drawing = np.clip(_FILL_LEVEL + 60 - contours, 60, 255).astype(np.uint8)[..., None].repeat(3, axis=2)
    lowest_row = _get_lowest_row(view)
    drawing[lowest_row:] = pixels[lowest_row:]
    if corners_px is not None:
        corners = view.map_to_view(corners_px)
        outer, inner = (create_outline_mask(corners, view.size, sign * _BAND_MM * view.px_per_mm) for sign in (1, -1))
        drawing[outer] = erased[outer]
        drawing[inner] = _FILL_LEVEL
    return drawing


def _erase_print(pixels: Pixels, view: ForeheadView) -> Pixels:
    """A median filter removes text, and leaves a long straight edge where it is."""
    return np.asarray(cv2.medianBlur(pixels, round(_MEDIAN_SIDE_MM * view.px_per_mm) | 1))


def _get_lowest_row(view: ForeheadView) -> int:
    return round(view.pupil_row - _ABOVE_PUPILS_MM * view.px_per_mm)
