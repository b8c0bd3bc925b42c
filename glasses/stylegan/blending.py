"""Blend the generated glasses into the photo (GlassesGAN 3.4, part 3)."""

import functools

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.engines import Patch
from glasses.face.alignment import (
    FULL_WINDOW,
    GLASSES_WINDOW,
    Window,
    compute_source_window,
    crop_aligned_face,
    map_to_window,
    warp_to_photo,
)
from glasses.face.parser import GlassesSegmentation
from glasses.face.parser.preprocessing import PARSER_SCALE
from glasses.imaging.photo import Photo
from glasses.templates.silhouettes import create_disc_kernel

# Lengths are in pixels of the 1024 px aligned face. The first three values are the authors'.
_DILATION_PX = 20
_OUTER_BLUR_PX = 12.0
_INNER_BLUR_PX = 5.0
_LENS_EROSION_PX = 10  # without it, the inner blur would fade a thin rim
_SHADOW_MARGIN_PX = 10  # within this distance of the frame, a difference from the photo is the frame's shadow
_EDGE_FADE_PX = 24.0
_GAIN_BLUR_PX = 8.0
_GAIN_STRIDE = 2  # the skin gain is estimated at the parser's resolution divided by this
_MAX_GAIN = 4.0
_BLACK_OFFSET = 8.0  # of 255; added to both terms of the gain's ratio, so that noise in dark areas does not dominate it


class PhotoBlender:
    """Composites generated images into one photo. The 2 x 3 `matrix` maps photo pixels to the aligned face."""

    def __init__(self, photo: Photo, matrix: FloatArray) -> None:
        self._photo = photo
        self._matrix = matrix

    @functools.cached_property
    def _reference(self) -> FloatArray:
        return crop_aligned_face(self._photo, self._matrix, GLASSES_WINDOW, PARSER_SCALE).astype(np.float32)

    def blend_glasses(self, generated: Pixels, segmentation: GlassesSegmentation, is_tinted: bool) -> Patch:
        """Composite only the segmented glasses of `generated`, which is GLASSES_WINDOW as H x W x 3 uint8 RGB."""
        gain = _upsample_to_window(_compute_skin_gain(self._reference, generated, segmentation, is_tinted))
        corrected = cv2.multiply(generated, gain, dtype=cv2.CV_8U)
        opacity = _upsample_to_window(compute_blend_mask(segmentation, is_tinted))
        return self._composite_image(np.asarray(corrected), opacity, GLASSES_WINDOW, segmentation)

    def replace_face(self, face: Pixels, segmentation: GlassesSegmentation) -> Patch:
        """Composite the entire 1024 x 1024 x 3 uint8 `face`, as in the paper's ablation without blending."""
        return self._composite_image(face, np.ones(face.shape[:2], np.float32), FULL_WINDOW, segmentation)

    def _composite_image(
        self, image: Pixels, opacity: FloatArray, window: Window, segmentation: GlassesSegmentation
    ) -> Patch:
        matrix = map_to_window(self._matrix, window)
        photo_window = compute_source_window(matrix, window.size, self._photo.size)
        alpha = warp_to_photo(opacity, matrix, photo_window)
        warped_image = warp_to_photo(image, matrix, photo_window, cv2.BORDER_REPLICATE)
        pixels = cv2.blendLinear(warped_image, self._photo.get_pixels()[photo_window.slices], alpha, 1 - alpha)
        labels = segmentation.compute_window_labels(self._matrix, photo_window)
        return Patch(photo_window.left, photo_window.top, np.asarray(pixels), labels)


def compute_blend_mask(segmentation: GlassesSegmentation, is_tinted: bool) -> FloatArray:
    """Return the generated image's opacity: H x W float32 in [0, 1], at PARSER_SCALE.

    Clear lenses are transparent, so that they show the photo's eyes.
    """
    outer_mask = cv2.dilate(_threshold_mask(segmentation.frame + segmentation.lens), _create_kernel(_DILATION_PX))
    opacity = blur_image(outer_mask, _OUTER_BLUR_PX * PARSER_SCALE)
    if not is_tinted:
        inner_mask = cv2.erode(_threshold_mask(segmentation.lens), _create_kernel(_LENS_EROSION_PX))
        opacity = blur_image(opacity * (1 - inner_mask), _INNER_BLUR_PX * PARSER_SCALE)
    return np.maximum(opacity, segmentation.frame) * _compute_edge_fade(*opacity.shape)


def _compute_skin_gain(
    reference: FloatArray, generated: Pixels, segmentation: GlassesSegmentation, is_tinted: bool
) -> FloatArray:
    """Return the per-pixel RGB gain that matches the skin of `generated` to `reference`. It is 1 on the glasses.

    The paper has no such step, and shows a halo wherever the encoder does not reproduce the photo's skin tone.
    """
    size = reference.shape[1::-1]
    coarse_size = size[0] // _GAIN_STRIDE, size[1] // _GAIN_STRIDE
    source = cv2.resize(generated, size).astype(np.float32)
    glasses_probability = segmentation.frame + segmentation.lens * is_tinted
    skin_mask = 1 - cv2.dilate(_threshold_mask(glasses_probability), _create_kernel(_SHADOW_MARGIN_PX))[..., None]

    def sum_nearby_skin(image: FloatArray) -> FloatArray:
        sums = cv2.resize((image + _BLACK_OFFSET) * skin_mask, coarse_size, interpolation=cv2.INTER_AREA)
        sigma = _GAIN_BLUR_PX * PARSER_SCALE / _GAIN_STRIDE
        # The wider blur extrapolates the skin under a lens.
        return blur_image(sums, sigma) + 0.02 * blur_image(sums, 5 * sigma) + 1e-3

    gain = cv2.resize(np.clip(sum_nearby_skin(reference) / sum_nearby_skin(source), 1 / _MAX_GAIN, _MAX_GAIN), size)
    # Next to generated hair or eyebrows that the photo lacks, the gain would make the skin brighter than both images.
    gain = np.minimum(gain, np.maximum(reference / (source + 1), 1))
    glasses_mask = np.minimum(glasses_probability, 1)[..., None]
    return gain + (1 - gain) * glasses_mask


def _threshold_mask(probability: FloatArray) -> FloatArray:
    return (probability > 0.5).astype(np.float32)


def _create_kernel(radius_px: float) -> Pixels:
    return create_disc_kernel(round(radius_px * PARSER_SCALE))


def _upsample_to_window(image: FloatArray) -> FloatArray:
    return np.asarray(cv2.resize(image, GLASSES_WINDOW.size))


@functools.cache
def _compute_edge_fade(height: int, width: int) -> FloatArray:
    """Return an opacity that falls to 0 at the window's border, so that a temple fades out instead of being clipped."""
    row_distances, column_distances = (np.minimum(np.arange(side), np.arange(side)[::-1]) for side in (height, width))
    border_distances = np.minimum.outer(row_distances, column_distances)
    return smoothstep(0, _EDGE_FADE_PX * PARSER_SCALE, border_distances).astype(np.float32)
