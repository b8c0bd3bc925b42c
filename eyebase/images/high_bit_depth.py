"""Samples of more than 8 bits from PNG and TIFF files, which Pillow truncates or does not open."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

MAX_DECODED_BYTES = 480_000_000  # the size of the largest 8-bit RGBA image


def decode_with_opencv(data: bytes) -> NDArray[Any]:
    """Return H x W grey, or H x W x 3 or 4 RGB(A), in the stored dtype. Only a TIFF's orientation is applied."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("cv2.imdecode cannot decode the pixel data")
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def decode_tiff(data: bytes) -> NDArray[Any]:
    """Return the upright first page, as `decode_with_opencv` does."""
    import tifffile

    page = tifffile.TiffFile(io.BytesIO(data)).pages.first
    if page.axes != "SYX":  # OpenCV misreads separate planes, and tifffile has no LZW codec of its own
        return decode_with_opencv(data)
    return apply_orientation(np.moveaxis(page.asarray(), 0, -1), page.tags.valueof("Orientation", 1))


def apply_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Return the upright image for an EXIF `orientation` from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
