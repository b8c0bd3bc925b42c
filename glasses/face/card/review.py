"""What a user needs to check and correct the card's corners."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from eyebase.errors import FaceError
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.face.card.blanking import draw_card_edges
from glasses.face.card.forehead import ForeheadView
from glasses.face.card.geometry import parse_corners
from glasses.face.card.measurement import CardPhoto
from glasses.face.face_selection import FaceSelector
from glasses.face.measurement import FaceMeasurement
from glasses.imaging.photo import Photo

_PX_PER_MM = 5.0


@dataclass(frozen=True)
class CardReview:
    image: Pixels  # H x W x 3 uint8 RGB: the eyes and the card's edges, without its print
    corners_px: FloatArray  # 4 x 2 (x, y) in `image`. They are a typical card's if none was found
    measurement: FaceMeasurement | None
    error_message: str  # why `measurement` is None


def review_card(photo: Photo, corners_px: ArrayLike | None = None) -> CardReview:
    """Measure the largest face. `corners_px` are corrected corners in the image of an earlier review of `photo`.

    Raises `FaceError` only if correcting the corners cannot help.
    """
    selector = FaceSelector(photo)
    parsed_face = selector.select_face(0, allow_sunglasses=True)
    view = ForeheadView.from_face(parsed_face.face, _PX_PER_MM)
    given_corners_px = None if corners_px is None else view.map_to_photo(parse_corners(corners_px))
    card = CardPhoto(selector.photo, parsed_face, given_corners_px)
    card.validate_face()
    image = draw_card_edges(card.photo, view, card.corners_px)
    view_corners_px = view.typical_corners if card.corners_px is None else view.map_to_view(card.corners_px)
    try:
        return CardReview(image, view_corners_px, FaceMeasurement.from_face(card.rescale_face()), "")
    except FaceError as error:
        return CardReview(image, view_corners_px, None, str(error))
