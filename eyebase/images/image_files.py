"""Decode image files to upright 8-bit sRGB arrays, and encode arrays to files."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import (
    ExifTags,
    Image,
    ImageCms,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    UnidentifiedImageError,
)

from eyebase.errors import InputError, LimitError, OutputError
from eyebase.files import write_file
from eyebase.images import float_tiff
from eyebase.images.colour_conversion import convert_to_srgb

Pixels = NDArray[np.uint8]

MAX_PIXELS = 120_000_000
MAX_BYTES = 60_000_000
INPUT_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff", ".bmp"}
)
# An allowlist, so that uploads never reach Pillow's other decoders, some of which start subprocesses.
_INPUT_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", float_tiff.FORMAT, "BMP", "GIF")
_ISO_BMFF_BRANDS = b"ftypavif", b"ftypheic", b"ftypheix"  # if truncated, these are reported as unidentified
_ENCODINGS: dict[str, tuple[str, dict[str, int]]] = {
    ".jpg": ("JPEG", {"quality": 95, "subsampling": 0}),
    ".jpeg": ("JPEG", {"quality": 95, "subsampling": 0}),
    ".png": ("PNG", {"compress_level": 1}),
    ".webp": ("WEBP", {"quality": 95, "method": 2}),
}
_MAX_SIDE_PX = {"JPEG": 65_500, "WEBP": 16_383}  # limits of libjpeg and of the WebP format
OUTPUT_SUFFIXES = tuple(_ENCODINGS)
# XMP with IPTC's digital source type, which viewers and photo sites read to tell whether an image was edited.
_COMPOSITE_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="Eyeforge" '
    'xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/composite"/></rdf:RDF></x:xmpmeta>'
)


def check_pixel_count(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise _create_pixel_limit_error(name)


def _create_pixel_limit_error(name: str) -> LimitError:
    return LimitError(f"{name} has over {MAX_PIXELS // 10**6} megapixels; scale it down and try again.")


def _create_damaged_file_error(name: str) -> InputError:
    return InputError(f"{name} is cut off or damaged; save or copy it again.")


@contextmanager
def open_image(source: Path | bytes, name: str) -> Iterator[Image.Image]:
    """Yield the image, checked against the size limits but not decoded. Decoder errors become `InputError`.

    `name` identifies the file in error messages.
    """
    pillow_heif.register_heif_opener()
    float_tiff.register_opener()
    # Pillow warns from 89 megapixels, which is below MAX_PIXELS.
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        if (len(source) if isinstance(source, bytes) else source.stat().st_size) > MAX_BYTES:
            raise LimitError(f"{name} is over {MAX_BYTES // 10**6} MB; save it as a JPEG and try again.")
        with Image.open(file, formats=_INPUT_FORMATS) as image:
            check_pixel_count(*image.size, name)
            yield image
    except Image.DecompressionBombError as error:
        raise _create_pixel_limit_error(name) from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot open {name} ({error.strerror}); check the path.") from error
    except UnidentifiedImageError as error:
        if (source if isinstance(source, bytes) else source.read_bytes()).startswith(_ISO_BMFF_BRANDS, 4):
            raise _create_damaged_file_error(name) from error
        raise InputError(f"{name} is not a picture; use a JPEG, PNG, WebP, HEIC or AVIF file.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise _create_damaged_file_error(name) from error


def read_image_bytes(path: Path) -> bytes:
    """Return the file's bytes, after checking its header against the size limits."""
    with open_image(path, path.name):
        return path.read_bytes()


def read_upright_size(source: Path | bytes, name: str) -> tuple[int, int]:
    """Return (width, height) in pixels with the EXIF orientation applied, without decoding the image."""
    with open_image(source, name) as image:
        return get_upright_size(image)


def get_upright_size(image: Image.Image) -> tuple[int, int]:
    is_transposed = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    # Only Pillow's TIFF reader reports the size with the orientation already applied.
    return image.size[::-1] if is_transposed and image.format != "TIFF" else image.size


def decode_to_srgb(source: Path | bytes, name: str, reduction: int = 1) -> Pixels:
    """Return upright H x W x 3 uint8 sRGB, composited on white. A `reduction` of 2, 4 or 8 downscales a JPEG only."""
    with open_image(source, name) as image:
        if reduction > 1 and isinstance(image, JpegImagePlugin.JpegImageFile):
            image.draft(None, (max(image.width // reduction, 1), max(image.height // reduction, 1)))
        if image.format == "AVIF":  # Pillow omits the nclx box; libheif reads it without decoding
            container = pillow_heif.open_heif(io.BytesIO(source) if isinstance(source, bytes) else source)
            image.info["nclx_profile"] = container.info.get("nclx_profile")
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(_to_srgb(image))


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    nclx = image.info.get("nclx_profile")
    if image.mode == "F":
        image = Image.fromarray(float_tiff.quantize_floats(np.asarray(image)))
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey instead of scaling it
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode in ("LA", "1") else "RGB")
    if profile:
        image = _apply_profile(image, profile)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if nclx and not profile:
        image = convert_to_srgb(image, nclx["color_primaries"], nclx["transfer_characteristics"])
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha) if alpha else image


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return image
        return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except (ImageCms.PyCMSError, OSError):  # viewers ignore a corrupt profile, or one for another colour space
        return image


def encode_image(pixels: Pixels, suffix: str, **overrides: int) -> bytes:
    """Encode H x W (grey) or H x W x 3 or 4 (RGB, RGBA) uint8 `pixels`. `overrides` are Pillow's save options.

    The file has no EXIF. Its only metadata marks it as edited.
    """
    if suffix.lower() not in _ENCODINGS:
        raise OutputError(f"Cannot write a '{suffix}' picture; end the name in {', '.join(_ENCODINGS)}.")
    image_format, options = _ENCODINGS[suffix.lower()]
    height, width = pixels.shape[:2]
    if max(width, height) > _MAX_SIDE_PX.get(image_format, math.inf):
        raise OutputError(
            f"A {suffix} file holds at most {_MAX_SIDE_PX[image_format]:,} pixels a side, and this image is "
            f"{width:,} x {height:,}; end the name in .png."
        )
    buffer = io.BytesIO()
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", _COMPOSITE_XMP)  # for PNG; the other formats take `xmp`
    Image.fromarray(pixels).save(
        buffer, image_format, xmp=_COMPOSITE_XMP.encode(), pnginfo=chunks, **(options | overrides)
    )
    return buffer.getvalue()


def write_image(path: Path, pixels: Pixels) -> None:
    write_file(path, encode_image(pixels, path.suffix))


def list_images(directory: Path) -> list[Path]:
    """Return the sorted image paths in `directory`, not recursively. Hidden files such as macOS's `._*` are skipped."""
    return sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in INPUT_SUFFIXES and not path.name.startswith(".") and path.is_file()
    )
