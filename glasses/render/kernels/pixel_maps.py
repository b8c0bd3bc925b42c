"""The per-pixel inputs of the shading and compositing kernels."""

from typing import NamedTuple

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray

MAX_GLARE = 2.4  # relative to white; the environment is an estimate, so its reflections must never hide the eyes
FRAME_HAIR, TEMPLE_HAIR = range(2)  # channels of `PixelMaps.hair_masks`


class PixelMaps(NamedTuple):
    """H x W arrays that cover the scene. Depths are float32 millimetres, and increase toward the camera."""

    photo: Pixels  # x 3
    refracted_photo: Pixels  # x 3: the photo as it appears through the lenses
    surface_depth: FloatArray  # of the surface that occludes the frame; FAR_DEPTH where there is none
    lens_depth: FloatArray
    lens_y: FloatArray  # in head axes, where the pixel's ray intersects the lens surface
    lens_reflection: Pixels  # x 3: 255 * sqrt(reflected radiance / MAX_GLARE)
    hair_masks: Pixels  # x 2: the opacity of hair or another occluder over the entire frame, and over the temples only
