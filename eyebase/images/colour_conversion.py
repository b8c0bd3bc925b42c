"""Convert RGB that is tagged with ITU-T H.273 code points (an `nclx` box), HDR included, to sRGB."""

import functools

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Floats = NDArray[np.float64]

# Linear RGB to linear sRGB by `colour_primaries`: BT.2020 and Display P3. Other primaries are close to sRGB's.
_MATRICES = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]),
    12: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]),
}
# Values of `transfer_characteristics`
_PQ = 16
_HLG = 18
_HDR_TRANSFERS = _PQ, _HLG
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_BT2020_LUMINANCE = np.array([0.2627, 0.678, 0.0593])
_KNEE = 0.85  # of reference white; tone mapping leaves darker values unchanged
_LUT_SIZE = 65


def convert_to_srgb(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Return the 8-bit RGB `image` in sRGB. Any `transfer` other than PQ and HLG is read as sRGB's."""
    if primaries not in _MATRICES and transfer not in _HDR_TRANSFERS:
        return image
    return image.filter(_build_lut(primaries, transfer))


@functools.lru_cache(maxsize=4)
def _build_lut(primaries: int, transfer: int) -> ImageFilter.Color3DLUT:
    signal = np.indices((_LUT_SIZE,) * 3).T / (_LUT_SIZE - 1)
    linearize = {_PQ: _linearize_pq, _HLG: _linearize_hlg}.get(transfer, _linearize_srgb)
    linear = linearize(signal) @ _MATRICES.get(primaries, np.eye(3)).T
    if transfer in _HDR_TRANSFERS:
        linear = _compress_highlights(linear).clip(-0.01)
    table = np.where(linear < 0.0031308, linear * 12.92, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(_LUT_SIZE, np.ascontiguousarray(table, np.float32))


def _linearize_srgb(signal: Floats) -> Floats:
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _linearize_pq(signal: Floats) -> Floats:
    """ITU-R BT.2100 table 4, with reference white at 1."""
    root = signal ** (1 / 78.84375)
    nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return nits / _REFERENCE_WHITE_NITS


def _linearize_hlg(signal: Floats) -> Floats:
    """ITU-R BT.2100 table 5 for a display of 1000 nits (system gamma 1.2), with reference white at 1."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2 * scene / _REFERENCE_WHITE_NITS


def _compress_highlights(linear: Floats) -> Floats:
    """Map each channel's values above _KNEE into the range below 1, so that highlights fade to white."""
    excess = np.maximum(linear - _KNEE, 0) / (1 - _KNEE)
    return np.minimum(linear, _KNEE) + (1 - _KNEE) * excess / (1 + excess)
