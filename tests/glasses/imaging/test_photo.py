"""Photo decoding: formats, orientation, colour spaces and input limits."""

import io
import struct
import zlib
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from eyebase.errors import InputError, LimitError
from eyebase.images.image_files import OUTPUT_SUFFIXES, list_images
from glasses.imaging.photo import Photo, create_similarity

TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encode_image(image, image_format, **options):
    pillow_heif.register_heif_opener()
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def compute_mean_error(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@pytest.fixture
def pixels(portrait):
    return portrait[::4, 80:560:4]


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_format_applies_every_exif_orientation(pixels, image_format, orientation):
    image = Image.fromarray(pixels)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = image.transpose(TRANSPOSE_BY_ORIENTATION[orientation]) if orientation > 1 else image
    photo = Photo(
        encode_image(stored, image_format, exif=exif.tobytes(), **({} if image_format == "TIFF" else {"quality": 95}))
    )
    assert photo.size == image.size
    assert compute_mean_error(photo.get_pixels(), pixels) < 4


@pytest.mark.parametrize(
    ("mode", "image_format"), [("L", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG")]
)
def test_colour_modes_are_converted_to_rgb(pixels, mode, image_format):
    image = Image.fromarray(pixels).quantize() if mode == "P" else Image.fromarray(pixels).convert(mode)
    assert (
        compute_mean_error(
            Photo(encode_image(image, image_format, quality=95)).get_pixels(), np.asarray(image.convert("RGB"))
        )
        < 3
    )


def test_sixteen_bit_grey_is_scaled_and_not_clipped(pixels):
    grey = pixels[..., 1]
    assert np.array_equal(
        Photo(encode_image(Image.fromarray(grey.astype(np.uint16) * 257), "PNG")).get_pixels()[..., 0], grey
    )


def test_transparency_is_composited_on_white():
    assert (Photo(encode_image(Image.new("RGBA", (8, 8), (200, 0, 0, 0)), "PNG")).get_pixels() == 255).all()


def create_display_p3_profile():
    """Return the sRGB ICC profile with its primaries replaced by Display P3's, adapted to D50."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_display_p3_profile_is_converted_to_srgb(image_format):
    # sRGB's pure red is (234, 51, 35) in Display P3.
    file = encode_image(
        Image.new("RGB", (64, 64), (234, 51, 35)), image_format, icc_profile=create_display_p3_profile(), quality=100
    )
    assert Photo(file).get_pixels()[32, 32].tolist() == pytest.approx((255, 0, 0), abs=14)


def test_heic_with_display_p3_nclx_tags_is_converted_to_srgb():
    nclx_tags = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6, "full_range_flag": 1}
    file = encode_image(Image.new("RGB", (64, 64), (234, 51, 35)), "HEIF", quality=100, **nclx_tags)
    assert Photo(file).get_pixels()[32, 32].tolist() == pytest.approx((255, 0, 0), abs=14)


def test_sample_files_decode_at_their_header_size(shared_data):
    paths = [path for directory in (shared_data / "photo-formats").iterdir() for path in list_images(directory)]
    assert len(paths) == 28
    for path in paths:
        photo = Photo(path)
        assert photo.get_pixels().shape == (*photo.size[::-1], 3), path
    first, *rotated = (Photo(path).get_pixels() for path in list_images(shared_data / "photo-formats" / "exif"))
    assert max(compute_mean_error(first, other) for other in rotated) < 3


def test_warp_of_reduced_decode_matches_full_decode(portrait):
    large_image = Image.fromarray(portrait).resize((4099, 4099))
    matrix = create_similarity(np.array([2000.0, 1800]), 0.12, (200, 200), 20)
    jpeg_photo = Photo(encode_image(large_image, "JPEG", quality=95))
    assert (
        compute_mean_error(jpeg_photo.warp(matrix, (200, 200)), Photo(np.asarray(large_image)).warp(matrix, (200, 200)))
        < 2.5
    )
    assert jpeg_photo.memory_bytes < 20_000_000  # at half size; the full size takes 50 MB


def create_png_header(width, height):
    def create_chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    return (
        b"\x89PNG\r\n\x1a\n"
        + create_chunk(b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
        + create_chunk(b"IDAT")
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_pixel_limit_is_checked_from_the_header(side):
    with pytest.raises(LimitError, match="120 megapixels"):
        Photo(create_png_header(side, side))


def test_file_size_limit_is_checked_before_reading(tmp_path):
    with (tmp_path / "large.jpg").open("wb") as file:
        file.truncate(60_000_001)
    with pytest.raises(LimitError, match="60 MB"):
        Photo(tmp_path / "large.jpg")


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_truncated_file_raises_input_error(pixels, image_format):
    encoded = encode_image(Image.fromarray(pixels), image_format)
    with pytest.raises(InputError, match=r"me\.x is cut off"):
        Photo(encoded[: len(encoded) * 2 // 3], "me.x").get_pixels()


@pytest.mark.parametrize("data", [b"", b"shopping list"])
def test_non_image_file_raises_input_error(data):
    with pytest.raises(InputError, match="not a picture"):
        Photo(data)


@pytest.mark.parametrize(
    "array", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8), None]
)
def test_invalid_array_raises_input_error(array):
    with pytest.raises(InputError, match="uint8 RGB"):
        Photo(array)


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_saved_result_has_composite_source_type_and_no_exif(fitting, tmp_path, suffix):
    fitting.render().save(tmp_path / f"me{suffix}")
    with Image.open(tmp_path / f"me{suffix}") as image:
        (description,) = ElementTree.fromstring(image.info["xmp"])[0]
        assert not image.getexif()
    assert description.get("{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}DigitalSourceType").endswith("/composite")
