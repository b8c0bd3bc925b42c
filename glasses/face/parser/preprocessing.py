"""The parser's weights file and input format."""

from typing import Any

from eyebase.files import WEIGHTS_DIRECTORY

PARSER_WEIGHTS_PATH = WEIGHTS_DIRECTORY / "glasses-parser.safetensors"
PARSER_SCALE = 0.4  # relative to the 1024 px aligned crop: about 1.6 px per mm
_PIXEL_MEAN = 115.0
_PIXEL_STD = 58.0


def normalize_pixels(pixels: Any) -> Any:
    """Standardize an array or tensor of RGB values in [0, 255]."""
    return (pixels - _PIXEL_MEAN) / _PIXEL_STD
