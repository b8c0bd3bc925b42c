"""Wide-gamut, HDR and floating-point photos, and the size limits of the output formats."""

import io

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from eyebase.errors import InputError, OutputError
from eyebase.images import image_files
from glasses.imaging.photo import Photo

SRGB_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
PQ = 16
HLG = 18


def encode_file(pixels, image_format, **options):
    file = io.BytesIO()
    if image_format == "TIFF":
        tifffile.imwrite(file, pixels, photometric="rgb" if pixels.ndim == 3 else "minisblack", **options)
    else:
        Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def encode_hdr_heic(nits, transfer):
    """Encode H x W x 3 BT.2020 display light as a 10-bit HEIC, by the inverse EOTFs of ITU-R BT.2100."""
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        luminance = np.maximum(nits @ (0.2627, 0.678, 0.0593) / 1000, 1e-9)[..., None]
        scene = nits / 1000 * luminance ** (-0.2 / 1.2)
        logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)
    file = io.BytesIO()
    samples = np.rint(signal * 65535).astype(np.uint16)
    nclx = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9, "full_range_flag": 1}
    pillow_heif.from_bytes("RGB;16", samples.shape[1::-1], samples.tobytes()).save(
        file, quality=100, chroma=444, **nclx
    )
    return file.getvalue()


def test_an_avif_tagged_display_p3_without_a_profile_is_converted():
    data = encode_file(np.full((64, 64, 3), (234, 51, 35), np.uint8), "AVIF", quality=100)  # sRGB's red in Display P3
    assert data.count(b"nclx\0\x01") == 1
    photo = Photo(data.replace(b"nclx\0\x01", b"nclx\0\x0c"))
    assert photo.get_pixels()[32, 32].tolist() == pytest.approx((255, 0, 0), abs=14)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_an_hdr_heic_has_the_colours_of_its_sdr_original(portrait, transfer):
    expected = portrait[::4, ::4]
    signal = expected / 255
    linear = np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    pixels = Photo(encode_hdr_heic(203 * linear @ SRGB_TO_BT2020.T, transfer)).get_pixels()
    assert np.abs(pixels.astype(int) - expected).mean() < 2.5


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_highlights_keep_their_order(transfer):
    nits = np.broadcast_to(np.repeat([0.0, 150, 203, 300, 1000], 16)[:, None], (16, 80, 3))
    levels = Photo(encode_hdr_heic(nits, transfer)).get_pixels()[8, 8::16, 1].tolist()
    assert levels == sorted(set(levels)) and levels[0] == 0 and levels[2] > 240


def test_a_hif_file_is_listed_and_decoded(tmp_path):
    (tmp_path / "DSC0001.HIF").write_bytes(encode_hdr_heic(np.full((64, 64, 3), 0.18 * 203), HLG))
    (path,) = image_files.list_images(tmp_path)
    assert Photo(path).get_pixels()[32, 32].tolist() == pytest.approx([118] * 3, abs=2)


@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, [0, 1, 2]], ids=["grey", "rgb"])
def test_a_float_tiff_is_scaled(portrait, channels, dtype, white):
    expected = portrait[::8, ::10, channels]
    pixels = Photo(encode_file((expected * (white / 255)).astype(dtype), "TIFF")).get_pixels()
    np.testing.assert_array_equal(pixels[..., channels], expected)


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
def test_a_float_tiff_with_orientation_alpha_and_outliers(portrait, planarconfig):
    expected = portrait[::8, ::10].copy()
    values = np.dstack([expected / 255, np.ones(expected.shape[:2])]).astype(np.float32)
    values[0, :3, :3] = np.array([np.nan, np.inf, -1])[:, None]
    values[1, 0, 3] = 0
    expected[0, :3] = np.array([0, 255, 0])[:, None]
    expected[1, 0] = 255
    stored = np.moveaxis(np.rot90(values), -1, 0 if planarconfig == "separate" else -1)
    photo = Photo(encode_file(stored, "TIFF", planarconfig=planarconfig, extratags=[(274, "H", 1, 6)]))
    assert photo.size == expected.shape[1::-1]
    np.testing.assert_array_equal(photo.get_pixels(), expected)


def test_a_large_highlight_in_a_float_tiff_is_clipped(portrait):
    expected = portrait[::8, ::8].copy()
    values = (expected / 255).astype(np.float32)
    values[:24] = 40
    expected[:24] = 255
    np.testing.assert_array_equal(Photo(encode_file(values, "TIFF")).get_pixels(), expected)


def test_a_truncated_float_tiff_is_rejected():
    with pytest.raises(InputError, match="cut off"):
        Photo(encode_file(np.ones((32, 32, 3), np.float32), "TIFF")[:5000]).get_pixels()


@pytest.mark.parametrize(("suffix", "max_side"), [(".webp", 16_383), (".jpg", 65_500)])
def test_an_image_too_large_for_its_format_is_rejected_with_the_limit(tmp_path, suffix, max_side):
    path = tmp_path / f"result{suffix}"
    image_files.write_image(path, np.zeros((2, max_side, 3), np.uint8))
    for shape in ((2, max_side + 1, 3), (max_side + 1, 2, 3)):
        with pytest.raises(OutputError, match=rf"at most {max_side:,} pixels a side.*\.png"):
            image_files.write_image(path, np.zeros(shape, np.uint8))
    assert Photo(path).size == (max_side, 2)
