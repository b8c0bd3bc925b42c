"""The occluder segmenter's input window and output channels, shared by inference and training."""

import numpy as np

from eyebase.files import WEIGHTS_DIRECTORY
from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.face.alignment import Window

OCCLUDER_WEIGHTS_PATH = WEIGHTS_DIRECTORY / "glasses-occluders.safetensors"
# From 75 mm above the eyes to 80 mm below, and 157 mm to each side, which contains the near ear at 60 degrees of yaw.
OCCLUDER_WINDOW = Window(176, 816, -128, 1152)
OCCLUDER_SCALE = 0.2
OCCLUDER_INPUT_SIZE = 256, 128  # the window's size times the scale
OUTPUT_STRIDE = 2  # input pixels per output pixel
CLASS_COUNT = 5
# BACKGROUND includes clothes. SKIN includes the eyes, brows, beard, neck, a bald scalp and a face mask. OBJECT is a
# hand, headwear, or anything else in front of the head.
BACKGROUND, SKIN, HAIR, EAR, OBJECT = range(CLASS_COUNT)


def normalize_crop(pixels: Pixels) -> FloatArray:
    """Map H x W x 3 uint8 `pixels` to float32, with zero mean and about unit variance in the face's centre."""
    height, width = pixels.shape[:2]
    centre = pixels[height // 4 : height * 7 // 8 : 2, width * 3 // 8 : width * 5 // 8 : 2].astype(np.float32)
    return (pixels - centre.mean()) / (centre.std() + np.float32(0.25) * centre.mean() + np.float32(2))
