"""A photo that is decoded lazily at the resolution that each caller needs, and 2D similarity transforms."""

import copy
import os
import threading
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from eyebase.errors import InputError
from eyebase.images import image_files
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.imaging.metadata import PhotoMetadata, read_photo_metadata

# Decoding is little faster below this size, and one decode at this size serves both face detection and the preview.
_MIN_DECODED_SIDE_PX = 1500
_MAX_STEP_PX = 1.5  # between the samples of a warp; a longer step would alias
_MAX_UPSCALE = 1.15  # upscaling by this much is not visible, and often avoids a decode at a higher resolution
_JPEG_SIGNATURE = b"\xff\xd8"


class Photo:
    """An upright sRGB photo. A large JPEG is decoded at 1/2, 1/4 or 1/8 scale until its full resolution is needed."""

    def __init__(self, source: str | os.PathLike[str] | bytes | Pixels, name: str = "The photo") -> None:
        """`source` is a path, an encoded file, or an H x W x 3 uint8 RGB array. `name` appears in error messages."""
        self.name = name
        self.path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
        self._encoded = b""
        self._decoded: dict[int, Pixels] = {}  # keyed by reduction factor
        self._halved: dict[tuple[int, int], Pixels] = {}  # keyed by the decoded width and the number of halvings
        self._decode_lock = threading.Lock()
        self._quarter_turns = 0
        self._retouch_source: tuple[Photo, Callable[[Pixels], Pixels]] | None = None
        if isinstance(source, str | os.PathLike):
            self.name = Path(source).name
            self._encoded = image_files.read_image_bytes(Path(source))
        elif isinstance(source, bytes):
            self._encoded = source
        else:
            self._decoded[1] = _validate_array(source).copy()
        self._is_array = isinstance(source, np.ndarray)
        self.metadata = (  # of the source, before any `rotate`
            PhotoMetadata(self._decoded[1].shape[1::-1])
            if self._is_array
            else read_photo_metadata(self._encoded, self.name)
        )
        self.size = self.metadata.size

    def _choose_reduction(self, scale: float) -> int:
        scale = max(scale, _MIN_DECODED_SIDE_PX / max(self.size))
        is_jpeg = self._encoded.startswith(_JPEG_SIGNATURE)
        return max(reduction for reduction in (1, 2, 4, 8) if reduction == 1 or (is_jpeg and reduction * scale <= 1))

    def get_pixels(self, scale: float = 1.0) -> Pixels:
        """Return the photo as H x W x 3 uint8 RGB, at no less than `scale` times its size. The result is cached."""
        reduction = self._choose_reduction(scale)
        decoded = self._decoded  # `release_pixels` may replace the attribute from another thread
        with self._decode_lock:
            if reduction not in decoded:
                decoded[reduction] = self._decode_pixels(reduction)
        return decoded[reduction]

    def _decode_pixels(self, reduction: int) -> Pixels:
        if self._retouch_source is None:
            return _rotate_pixels(image_files.decode_to_srgb(self._encoded, self.name, reduction), self._quarter_turns)
        original, retouch = self._retouch_source
        return retouch(original.get_pixels(1 / reduction))

    def apply_retouch(self, retouch: Callable[[Pixels], Pixels]) -> "Photo":
        """Return a photo that lazily applies `retouch` to the entire image, at each resolution that is requested."""
        photo = copy.copy(self)
        photo._decoded = {}
        photo._halved = {}
        photo._decode_lock = threading.Lock()
        photo._is_array = False
        previous_retouch = self._retouch_source[1] if self._retouch_source else np.asarray
        photo._retouch_source = self.original, lambda pixels: retouch(previous_retouch(pixels))
        return photo

    def rotate(self, quarter_turns: int) -> "Photo":
        """Return the photo rotated anticlockwise by `quarter_turns` times 90 degrees."""
        photo = copy.copy(self)
        photo._decoded = {
            reduction: _rotate_pixels(pixels, quarter_turns) for reduction, pixels in self._decoded.copy().items()
        }
        photo._halved = {}
        photo._decode_lock = threading.Lock()
        photo._quarter_turns = self._quarter_turns + quarter_turns
        photo.size = self.size[::-1] if quarter_turns % 2 else self.size
        return photo

    @property
    def original(self) -> "Photo":
        """The photo before `apply_retouch`."""
        return self._retouch_source[0] if self._retouch_source else self

    def release_pixels(self) -> None:
        """Free the cached pixels that can be decoded again."""
        for photo in (self, self.original):
            photo._halved = {}
            if not photo._is_array:
                photo._decoded = {}

    @property
    def memory_bytes(self) -> int:
        caches = [cache for photo in {self, self.original} for cache in (photo._decoded, photo._halved)]
        decoded = [pixels for cache in caches for pixels in list(cache.values())]
        return len(self._encoded) + sum(pixels.nbytes for pixels in decoded)

    def warp(self, matrix: FloatArray, size: tuple[int, int], border: int = cv2.BORDER_REPLICATE) -> Pixels:
        """Resample the photo through the 2 x 3 similarity `matrix` to `size` (width, height), with anti-aliasing.

        The origin of the coordinates is the top left corner of the first pixel, not its centre.
        """
        scale = float(np.hypot(*matrix[0, :2]))
        source = self.get_pixels(scale / _MAX_UPSCALE)
        inverse = cv2.invertAffineTransform(matrix) * np.divide(source.shape[1::-1], self.size)[:, None]
        halved = self._halved  # `release_pixels` may replace the attribute from another thread
        key = source.shape[1], 0
        while np.hypot(*inverse[0, :2]) > _MAX_STEP_PX and min(source.shape[:2]) > 1:
            key = key[0], key[1] + 1
            if key not in halved:
                halved[key] = _halve_pixels(source)
            source = halved[key]
            inverse /= 2
        source_size = np.array(source.shape[1::-1])
        corners = np.array([[0, 0, 1], [size[0], 0, 1], [0, size[1], 1], [*size, 1]]) @ inverse.T
        left, top = np.clip(np.floor(corners.min(0)) - 4, 0, source_size - 1).astype(int)
        right, bottom = np.clip(np.ceil(corners.max(0)) + 4, 1, source_size).astype(int)
        region = source[top:bottom, left:right]  # OpenCV's warp is limited to 32,767 pixels a side
        inverse[:, 2] -= left, top
        inverse[:, 2] += inverse[:, :2].sum(1) / 2 - 0.5  # OpenCV's coordinates refer to pixel centres
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_CUBIC if np.hypot(*inverse[0, :2]) < 0.9 else cv2.INTER_LINEAR)
        return np.asarray(cv2.warpAffine(region, inverse, size, flags=flags, borderMode=border))


def create_similarity(centre: FloatArray, scale: float, size: tuple[int, int], degrees: float = 0.0) -> FloatArray:
    """Return the 2 x 3 matrix that maps `centre` to the middle of an image of `size`.

    It scales by `scale` and rotates anticlockwise by `degrees` about that point.
    """
    matrix = cv2.getRotationMatrix2D((float(centre[0]), float(centre[1])), degrees, scale)
    matrix[:, 2] += np.array(size) / 2 - centre
    return np.asarray(matrix, float)


def transform_points(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """Apply the 2 x 3 affine `matrix` to ... x 2 (x, y) `points`."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def inverse_transform_points(matrix: FloatArray, points: FloatArray) -> FloatArray:
    """Apply the inverse of the 2 x 3 affine `matrix` to ... x 2 (x, y) `points`."""
    return transform_points(np.asarray(cv2.invertAffineTransform(matrix), float), points)


def _halve_pixels(pixels: Pixels) -> Pixels:
    even_pixels = pixels[: pixels.shape[0] // 2 * 2, : pixels.shape[1] // 2 * 2]
    return np.asarray(cv2.resize(even_pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def _rotate_pixels(pixels: Pixels, quarter_turns: int) -> Pixels:
    codes = None, cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
    code = codes[quarter_turns % 4]
    return pixels if code is None else np.asarray(cv2.rotate(pixels, code))


def _validate_array(array: Pixels) -> Pixels:
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        actual = f"{array.dtype} with shape {array.shape}" if isinstance(array, np.ndarray) else type(array).__name__
        raise InputError(f"photo must be a path or a non-empty H x W x 3 uint8 RGB array, got {actual}.")
    image_files.check_pixel_count(array.shape[1], array.shape[0], "The photo")
    return array
