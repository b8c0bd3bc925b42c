"""FFHQ alignment: the 1024 px square face crop on which the parser and the StyleGAN2 generator operate."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.imaging.photo import Photo, inverse_transform_points, transform_points
from glasses.landmarks import MOUTH_CORNERS, compute_eye_centres

ALIGNED_SIDE_PX = 1024
MM_PER_PX = 63 / 256  # for an average face: its eyes are 63 mm apart, and 256 px apart in the crop
EYE_MIDPOINT_PX = 512.0, 485.0
_SIDE_CORRECTION = 1.017  # FFHQ used dlib's landmarks, which are this much further apart than the mesh's
# Fractions of the crop's side.
_PADDING_BLUR = 0.02
_PADDING_FADE = 0.1


class Window(NamedTuple):
    """A rectangle in integer pixels. `bottom` and `right` are exclusive."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def size(self) -> tuple[int, int]:
        """(width, height)."""
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


FULL_WINDOW = Window(0, ALIGNED_SIDE_PX, 0, ALIGNED_SIDE_PX)
GLASSES_WINDOW = Window(344, 664, 112, 912)  # from 35 mm above the eyes to 45 mm below, including the temples


def compute_alignment(landmarks_px: FloatArray) -> FloatArray:
    """Return the 2 x 3 similarity from a photo to the aligned crop, given the photo's 468 x 2 landmarks."""
    eyes = compute_eye_centres(landmarks_px)
    eye_to_eye = eyes[1] - eyes[0]
    eye_to_mouth = landmarks_px[MOUTH_CORNERS].mean(0) - eyes.mean(0)
    x, y = eye_to_eye + eye_to_mouth[::-1] * (1, -1)
    half_side = _SIDE_CORRECTION * max(2.0 * np.hypot(*eye_to_eye), 1.8 * np.hypot(*eye_to_mouth))
    scaled_rotation = np.array([[x, y], [-y, x]]) / np.hypot(x, y) * ALIGNED_SIDE_PX / 2 / half_side
    return np.c_[scaled_rotation, ALIGNED_SIDE_PX / 2 - scaled_rotation @ (eyes.mean(0) + 0.1 * eye_to_mouth)]


def map_to_window(matrix: FloatArray, window: Window, scale: float = 1.0) -> FloatArray:
    """Compose the 2 x 3 `matrix` with a crop to `window` and then a resize by `scale`."""
    return (matrix - np.array([[0, 0, window.left], [0, 0, window.top]])) * scale


def crop_aligned_face(photo: Photo, matrix: FloatArray, window: Window = FULL_WINDOW, scale: float = 1.0) -> Pixels:
    """Return `window` of the crop that `matrix` aligns, resized by `scale`, as H x W x 3 uint8.

    As in FFHQ, the area outside the photo is padded by reflection, then blurred and faded to the median colour.
    """
    matrix = map_to_window(matrix, window, scale)
    width, height = (round(side * scale) for side in window.size)
    pixels = photo.warp(matrix, (width, height), cv2.BORDER_REFLECT)

    def compute_outside_distance(points: FloatArray) -> FloatArray:
        """Return the signed distance of `points` outside the photo, as a fraction of the crop's side."""
        photo_points = inverse_transform_points(matrix, points)
        distance_px = np.maximum(-photo_points, photo_points - photo.size).max(-1)
        return distance_px * np.hypot(*matrix[0, :2]) / (ALIGNED_SIDE_PX * scale)

    if compute_outside_distance(np.array([[0.0, 0], [width, 0], [0, height], [width, height]])).max() <= 0:
        return pixels
    distance = compute_outside_distance(np.indices((height, width))[::-1].transpose(1, 2, 0) + 0.5)[..., None]
    blurred = blur_image(pixels, _PADDING_BLUR * ALIGNED_SIDE_PX * scale)
    padded = pixels + (blurred - 1.0 * pixels) * smoothstep(0, _PADDING_BLUR, distance)
    padded += (np.median(pixels, (0, 1)) - padded) * smoothstep(0, 3 * _PADDING_FADE, distance)
    return np.rint(padded).astype(np.uint8)


def compute_source_window(matrix: FloatArray, size: tuple[int, int], photo_size: tuple[int, int]) -> Window:
    """Return the bounding box of the photo pixels that `matrix` maps into an image of `size` (width, height)."""
    corners = inverse_transform_points(matrix, np.array([[0.0, 0], [size[0], 0], [0, size[1]], size]))
    left, top = np.clip(np.floor(corners.min(0)), 0, np.array(photo_size) - 1).astype(int).tolist()
    right, bottom = np.clip(np.ceil(corners.max(0)), 1, photo_size).astype(int).tolist()
    return Window(top, bottom, left, right)


def warp_to_photo(
    image: NDArray[Any], matrix: FloatArray, photo_window: Window, border: int = cv2.BORDER_CONSTANT
) -> NDArray[Any]:
    """Resample `image` onto the photo's pixels in `photo_window`. `matrix` maps the photo to `image`."""
    scale = np.hypot(*matrix[0, :2])
    if scale > 1.2:  # anti-aliasing for the downsampling
        image = blur_image(image, 0.4 * np.sqrt(scale**2 - 1))
    offset = transform_points(matrix, np.array([photo_window.left, photo_window.top]) + 0.5) - 0.5
    window_matrix = np.c_[matrix[:, :2], offset]
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return np.asarray(cv2.warpAffine(image, window_matrix, photo_window.size, flags=flags, borderMode=border))
