"""Run the occluder segmenter on a photo, and map its results to the photo's pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.face.alignment import Window, compute_alignment, map_to_window
from glasses.face.head_fit import Face
from glasses.face.inference import run_network
from glasses.face.occlusion.channels import (
    OCCLUDER_INPUT_SIZE,
    OCCLUDER_SCALE,
    OCCLUDER_WEIGHTS_PATH,
    OCCLUDER_WINDOW,
    OUTPUT_STRIDE,
    normalize_crop,
)  # fmt: skip
from glasses.face.occlusion.layering import HeadLayers
from glasses.face.occlusion.upsampling import upsample_masks
from glasses.imaging.photo import Photo, inverse_transform_points


@dataclass(frozen=True)
class OccluderSegmentation:
    photo: Photo
    crop: Pixels  # the network's input, before normalization
    layers: HeadLayers

    def compute_masks(self, corner: FloatArray, size: tuple[int, int]) -> Pixels:
        """Return H x W x 2 uint8: the opacity over the front and over the temples.

        `corner` is the (x, y) of a window's first pixel in the photo, and `size` its (width, height).
        """
        pixels = np.ascontiguousarray(self.photo.get_pixels()[_create_window(corner, size).slices])
        matrix = OUTPUT_STRIDE * np.c_[self.layers.matrix[:, :2], self.layers.matrix @ (*corner, 1)]
        masks = [np.asarray(cv2.resize(mask, OCCLUDER_INPUT_SIZE), np.float32) for mask in self.layers.compute_masks()]
        return upsample_masks(masks, self.crop, pixels, matrix)

    def find_ear_roots(self) -> tuple[FloatArray | None, FloatArray | None]:
        """Return the photo's (x, y) at which the top of each ear joins the head, or None where that part is hidden.

        The ear at x < 0 in head axes is first.
        """
        left, right = (
            None if root is None else inverse_transform_points(self.layers.matrix, root)
            for root in self.layers.ear_roots.values()
        )
        return left, right


def segment_occluders(photo: Photo, face: Face) -> OccluderSegmentation:
    """Segment the hair, ears, skin and objects around the eyes of `face`."""
    matrix = map_to_window(compute_alignment(face.landmarks_px), OCCLUDER_WINDOW, OCCLUDER_SCALE)
    crop = photo.warp(matrix, OCCLUDER_INPUT_SIZE)
    logits = run_network(OCCLUDER_WEIGHTS_PATH, normalize_crop(crop).transpose(2, 0, 1))
    odds = np.exp(logits - logits.max(0))
    return OccluderSegmentation(photo, crop, HeadLayers(odds / odds.sum(0), face.camera, matrix / OUTPUT_STRIDE))


def _create_window(corner: FloatArray, size: tuple[int, int]) -> Window:
    left, top = (round(value) for value in corner)
    return Window(top, top + size[1], left, left + size[0])
