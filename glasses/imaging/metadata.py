"""A photo's size, and the EXIF fields that the face model uses."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from PIL import ExifTags

from eyebase.images.image_files import get_upright_size, open_image

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_EQUIVALENT_FOCAL_RANGE_MM = 10, 800
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
# Cameras crop their sensors to 16:9 or to a square and keep the tags, but record the cropped size.
_MAX_ASPECT_RATIO_ERROR = 0.02


@dataclass(frozen=True)
class PhotoMetadata:
    size: tuple[int, int]  # (width, height), upright
    focal_length_px: float | None = None
    has_orientation: bool = True  # False if nothing says which way is up. An array's caller has chosen that


def read_photo_metadata(encoded: bytes, name: str) -> PhotoMetadata:
    with open_image(encoded, name) as image:
        exif = image.getexif()
        focal_length_px = None
        with suppress(IndexError):  # Pillow's error for a tag without a value, which must not cost the user the photo
            focal_length_px = _compute_focal_length_px(exif.get_ifd(ExifTags.IFD.Exif), image.size)
        return PhotoMetadata(get_upright_size(image), focal_length_px, ExifTags.Base.Orientation in exif)


def _compute_focal_length_px(tags: dict[int, Any], size: tuple[int, int]) -> float | None:
    """Return None if the tags are missing or implausible, or if the image was cropped after it was taken."""

    def get_number(tag: ExifTags.Base) -> float:
        value = tags.get(tag)
        return float(value) if isinstance(value, Real) and float(value) > 0 else math.nan

    recorded_size = get_number(ExifTags.Base.ExifImageWidth), get_number(ExifTags.Base.ExifImageHeight)
    if abs(max(recorded_size) / min(recorded_size) * min(size) / max(size) - 1) > _MAX_ASPECT_RATIO_ERROR:
        return None
    equivalent_mm = get_number(ExifTags.Base.FocalLengthIn35mmFilm)
    if math.isnan(equivalent_mm):
        unit_mm = _MM_PER_RESOLUTION_UNIT.get(tags.get(ExifTags.Base.FocalPlaneResolutionUnit, 2), math.nan)
        sensor_diagonal_mm = math.hypot(*recorded_size) * unit_mm / get_number(ExifTags.Base.FocalPlaneXResolution)
        equivalent_mm = get_number(ExifTags.Base.FocalLength) * _FULL_FRAME_DIAGONAL_MM / sensor_diagonal_mm
    if not _EQUIVALENT_FOCAL_RANGE_MM[0] <= equivalent_mm <= _EQUIVALENT_FOCAL_RANGE_MM[1]:
        return None
    return equivalent_mm / _FULL_FRAME_DIAGONAL_MM * math.hypot(*size)
