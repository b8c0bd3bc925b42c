"""Floating-point TIFF. Pillow reads only 32-bit grey, so this plugin reads colour and 64-bit files."""

from typing import override

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, TiffImagePlugin

from eyebase.errors import LimitError
from eyebase.images.high_bit_depth import MAX_DECODED_BYTES, decode_tiff

FORMAT = "FLOAT_TIFF"
_IEEE_FLOAT = 3  # the SampleFormat tag's value
_MODES = {1: "F", 3: "RGB", 4: "RGBA"}  # by samples per pixel
_WHITE_LEVELS = 1, 255, 65535
_MAX_OVERSHOOT = 2  # times white, for an overexposed rendered or HDR image


def quantize_floats(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Scale to uint8 and clip highlights.

    White is 1, 255 or 65535: the lowest that the median of the positive values does not far exceed.
    """
    values = np.nan_to_num(values, posinf=_WHITE_LEVELS[-1]).clip(0, _WHITE_LEVELS[-1])
    median = np.median(values[values > 0]) if values.any() else 0
    white = next(level for level in _WHITE_LEVELS if median <= _MAX_OVERSHOOT * level)
    return np.rint(np.minimum(values, white) * (255 / white)).astype(np.uint8)


class FloatTiffFile(ImageFile.ImageFile):
    format = FORMAT

    @override
    def _open(self) -> None:
        import tifffile

        assert self.fp is not None
        try:
            with tifffile.TiffFile(self.fp) as file:
                page = file.pages.first
                mode = _MODES[page.samplesperpixel]
                size = int(page.imagewidth), int(page.imagelength)
                orientation = int(page.tags.valueof("Orientation", 1))
                self.info["icc_profile"] = page.iccprofile
        except Exception as error:  # tifffile raises many exception types for a damaged header
            raise SyntaxError("The TIFF header cannot be read.") from error
        if page.sampleformat != _IEEE_FLOAT or page.bitspersample not in (32, 64):
            raise SyntaxError("The TIFF holds no 32-bit or 64-bit floats.")
        if page.nbytes > MAX_DECODED_BYTES:
            raise LimitError(f"The TIFF is over {MAX_DECODED_BYTES // 10**6} MB when decoded; save it with 8 bits.")
        self._mode = mode
        self._size = size[::-1] if orientation in (5, 6, 7, 8) else size
        self.tile = [ImageFile._Tile(FORMAT, (0, 0, *self._size), 0, None)]


class _FloatTiffDecoder(ImageFile.PyDecoder):
    _pulls_fd = True

    @override
    def decode(self, buffer: object) -> tuple[int, int]:
        assert self.fd is not None
        floats = np.asarray(decode_tiff(self.fd.read()), np.float32)
        if self.mode == "F":
            self.set_as_raw(floats.tobytes())
        else:
            channels = [floats[..., :3], floats[..., 3]] if self.mode == "RGBA" else [floats]
            self.set_as_raw(np.dstack([quantize_floats(part) for part in channels]).tobytes())
        return -1, 0


def register_opener() -> None:
    Image.register_open(FORMAT, FloatTiffFile, lambda prefix: prefix.startswith(tuple(TiffImagePlugin.PREFIXES)))
    Image.register_decoder(FORMAT, _FloatTiffDecoder)
