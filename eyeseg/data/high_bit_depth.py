"""Decodes colour PNG and TIFF files of more than 8 bits per channel, which Pillow truncates or does not open."""

import io

import numpy as np
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from eyebase.errors import InputError, LimitError
from eyebase.images.high_bit_depth import MAX_DECODED_BYTES, apply_orientation, decode_tiff, decode_with_opencv
from eyebase.images.image_files import check_pixel_count
from eyeseg.labels import Array

_PNG_RAW_MODES = ("RGB;16B", "RGBA;16B", "LA;16B")


def decode_high_depth_png(image: Image.Image, data: bytes) -> Array | None:
    """Return H x W x 3 uint16 RGB, or None for any other format. `image` is `data`, opened and not yet loaded."""
    if not isinstance(image, PngImagePlugin.PngImageFile) or not any(
        tile.args in _PNG_RAW_MODES for tile in image.tile
    ):
        return None
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return apply_orientation(_apply_alpha(decode_with_opencv(data)), orientation)


def decode_high_depth_tiff(data: bytes, name: str) -> Array | None:
    """Return H x W x 3 RGB in the stored dtype, or None for any other format."""
    try:
        page = tifffile.TiffFile(io.BytesIO(data)).pages.first
        if page.photometric != tifffile.PHOTOMETRIC.RGB or page.bitspersample <= 8:
            return None
    except Exception:  # tifffile raises many types for a bad header; the caller's Pillow reader reports the error
        return None
    try:
        check_pixel_count(page.imagewidth, page.imagelength, name)
        if page.nbytes > MAX_DECODED_BYTES:
            raise LimitError(f"{name} is over {MAX_DECODED_BYTES // 10**6} MB when decoded; scale it down.")
        return _apply_alpha(decode_tiff(data))
    except LimitError:
        raise
    except Exception as error:
        raise InputError(f"{name} is damaged or has an unsupported TIFF compression; save it as a PNG.") from error


def _apply_alpha(pixels: Array) -> Array:
    """Composite over black. The maximum alpha is treated as opaque, because a 16-bit file may use fewer bits."""
    colour = pixels[..., :3]
    alpha = pixels[..., 3:4]
    if not alpha.size:
        return colour
    return (colour * (alpha / np.float32(alpha.max() or 1))).astype(pixels.dtype)
