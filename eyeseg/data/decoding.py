"""Decodes image and mask files to arrays."""

import io
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageOps

from eyebase.errors import InputError
from eyebase.images.image_files import check_pixel_count, open_image
from eyeseg.data.classmap import ClassMap
from eyeseg.data.high_bit_depth import decode_high_depth_png, decode_high_depth_tiff
from eyeseg.labels import Array

# Candidate white levels, in ascending order. Cameras store 10 or 12 bits in a 16-bit file without scaling.
WHITE_LEVELS = {"integer": (255, 1023, 4095, 65535), "float": (1, 255)}


def decode_image(data: bytes, name: str) -> Array:
    """Return the upright H x W or H x W x 3 pixels at their stored bit depth, with transparent pixels black."""
    return _decode_pixels(data, name, lambda _: False)


def decode_mask(data: bytes, name: str, class_map: ClassMap | None = None) -> Array:
    """Return a mask file's raw values, for `ClassMap.apply`: H x W uint8 if they are grey, else H x W x 3 uint8.

    For a palette image these are its indices or its colours, whichever matches `class_map`.
    """
    if name.lower().endswith(".npy"):
        return _normalize_mask_values(_decode_npy(data, name), name)
    return _normalize_mask_values(_decode_pixels(data, name, partial(_should_use_indices, class_map)), name)


def convert_to_grey(pixels: Array, name: str = "The image", white_level: int | None = None) -> Array:
    """Convert grey, RGB or RGBA `pixels` (8 or 16 bits, or floats in [0, 1]) to H x W uint8 grey levels.

    `white_level` is the value that becomes 255. It defaults to an estimate from `pixels`, and is not used for uint8.
    """
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    has_image_shape = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not has_image_shape or not pixels.size or pixels.dtype.kind not in "uif":
        raise InputError(
            f"{name} must be a numeric H x W or H x W x 3 array, got {pixels.dtype} of shape {pixels.shape}."
        )
    if pixels.dtype != np.uint8:
        estimated_white_level = estimate_white_level(pixels, name)  # also validates the range
        scale = 255 / (white_level or estimated_white_level)
        pixels = np.rint(np.minimum(pixels.astype(np.float32) * scale, 255)).astype(np.uint8)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2GRAY)


def get_sample_type(pixels: Array) -> str | None:
    """Return the key of `WHITE_LEVELS` for `pixels`, or None for uint8."""
    if pixels.dtype == np.uint8:
        return None
    return "float" if pixels.dtype.kind == "f" else "integer"


def estimate_white_level(pixels: Array, name: str) -> int:
    """Return the lowest of `WHITE_LEVELS` that fits `pixels`, which are not uint8."""
    is_float = pixels.dtype.kind == "f"
    max_value = float(pixels.max())
    if not (pixels.min() >= 0 and max_value <= (255 if is_float else 65535)):
        raise InputError(
            f"{name} has values out of range ({pixels.min():g} to {max_value:g}); "
            "use 8 or 16 bits, or floats from 0 to 1."
        )
    if is_float:  # use the median, because a renderer's highlights can be far above 1
        return 255 if max_value >= 2 and np.median(pixels[pixels > 0]) >= 2 else 1
    return next(level for level in WHITE_LEVELS["integer"] if max_value <= level)


def _decode_pixels(data: bytes, name: str, use_palette_indices: Callable[[Image.Image], bool]) -> Array:
    if name.lower().endswith((".tif", ".tiff")) and (pixels := decode_high_depth_tiff(data, name)) is not None:
        return pixels
    with open_image(data, name) as image:
        if (pixels := decode_high_depth_png(image, data)) is not None:
            return pixels
        ImageOps.exif_transpose(image, in_place=True)
        use_raw_values = image.mode[0] in "IF" or (image.mode == "P" and use_palette_indices(image))
        return np.asarray(image if use_raw_values else _convert_to_opaque(image))


def _convert_to_opaque(image: Image.Image) -> Image.Image:
    """Return `image` in mode L or RGB, composited over black."""
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _should_use_indices(class_map: ClassMap | None, image: Image.Image) -> bool:
    """Return whether a palette image encodes its classes in its indices rather than its colours."""
    used_indices = np.flatnonzero(image.histogram())
    colours = np.resize(np.array(image.getpalette() or [0], np.uint8), (256, 3))[used_indices]
    if class_map is None:
        return not _has_class_colours(used_indices, colours)
    mapped_colours = {colour for colour, _ in class_map.entries} - {(0, 0, 0)}  # every mapping has black
    index_matches = mapped_colours & {(index,) * 3 for index in used_indices.tolist()}
    colour_matches = mapped_colours & set(map(tuple, colours.tolist()))
    return len(index_matches) > len(colour_matches) or (class_map.has_index_values and not colour_matches)


def _has_class_colours(used_indices: Array, colours: Array) -> bool:
    """Return whether a palette has over 8 entries in use, or only distinct greys, or only distinct primary colours."""
    is_grey = (np.ptp(colours, axis=1) == 0).all()
    is_primary = (np.sort(colours)[:, 1] == 0).all() & (colours % 255 == 0).all()
    is_distinct = len(np.unique(colours, axis=0)) == len(used_indices)
    return len(used_indices) > 8 or (bool(is_grey or is_primary) and is_distinct)


def _decode_npy(data: bytes, name: str) -> Array:
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False).squeeze()
    except Exception as error:  # the header is parsed as Python, so a corrupt one can raise almost any type
        raise InputError(f"{name} is damaged or not a numeric NumPy array; save it again with numpy.save.") from error
    if array.dtype.kind not in "buif" or not array.size or array.shape[2:] not in ((), (3,)) or array.ndim < 2:
        raise InputError(f"{name} must be an H x W array of integers, got {array.dtype} of shape {array.shape}.")
    check_pixel_count(array.shape[1], array.shape[0], name)
    return array


def _normalize_mask_values(values: Array, name: str) -> Array:
    """Convert `values` to contiguous uint8, with one channel if all three are equal."""
    if values.dtype != np.uint8:
        values = values.astype(np.float32)
        if not (values.min() >= 0 and values.max() <= 65535 and (values == np.rint(values)).all()):
            raise InputError(f"{name} has a value that is not an integer from 0 to 65535, so it is not a mask.")
        values = np.rint(values / 257 if values.max() > 255 else values).astype(np.uint8)
    if values.ndim == 3 and (values[..., 0] == values[..., 1]).all() and (values[..., 1] == values[..., 2]).all():
        values = values[..., 0]
    return np.ascontiguousarray(values)
