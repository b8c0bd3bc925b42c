"""Run the remover on an aligned face, and apply its result to the photo at any resolution."""

import functools

import cv2
import numpy as np
from scipy.special import expit

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, blur_image, smoothstep
from glasses.face.alignment import (
    MM_PER_PX,
    compute_alignment,
    compute_source_window,
    crop_aligned_face,
    map_to_window,
    warp_to_photo,
)
from glasses.face.head_fit import Face
from glasses.face.inference import run_network
from glasses.face.parser import GlassesSegmentation
from glasses.face.parser.preprocessing import PARSER_SCALE
from glasses.face.removal.channels import REMOVER_WEIGHTS_PATH, build_inputs, compose_image, compute_alpha_logits
from glasses.imaging.photo import Photo, transform_points
from glasses.imaging.polygons import fill_polygons
from glasses.jit import compute_in_parallel
from glasses.landmarks import EYES

_PX_PER_MM = PARSER_SCALE / MM_PER_PX
# Test-time augmentation, as (diagonal shift, column step). Errors depend on the alignment with the strides.
_VIEWS = (0, 1), (0, -1), (5, 1), (5, -1)
_FALLOFF_MM = 16.0, 10.0  # the distances from the glasses at which the edit has weight 0 and weight 1
_TEXTURE_OFFSETS_MM = (0, 7.0), (0, -7.0), (7.0, 0), (-7.0, 0)  # in order of preference
_CHROMA_RANGE = 4.0, 20.0  # the mean range of a pixel's channels in a greyscale photo, and in a colour photo
_MIN_TEXTURE_LIMIT = 2.5  # grey levels: passes pores, but not lashes or hair
_GRAIN_PERCENTILE = 25  # of the detail's magnitude. Grain and halftone raise it, and wrinkles hardly do
_GRAIN_TO_LIMIT_RATIO = 3.0
_GLARE_RANGE = 6.0, 14.0  # levels that the network subtracts from any channel
_GLARE_BLUR_PX = 2.5  # wider than a corneal glint


def remove_glasses(photo: Photo, face: Face, segmentation: GlassesSegmentation) -> Photo:
    """Return `photo` without the clear-lensed glasses in `segmentation`."""
    alignment = compute_alignment(face.landmarks_px)
    matrix = map_to_window(alignment, segmentation.window, PARSER_SCALE)
    image = crop_aligned_face(photo, alignment, segmentation.window, PARSER_SCALE).astype(np.float32)
    inpainted, alpha = _inpaint_window(image, segmentation)
    # The eyes stay unchanged except where the frame or glare crosses them.
    eye_mask = fill_polygons(alpha.shape[::-1], [transform_points(matrix, face.landmarks_px[eye]) for eye in EYES])
    eye_weight = blur_image(cv2.dilate(eye_mask, np.ones((5, 5), np.uint8)) / np.float32(255), 1.5)
    glare = smoothstep(*_GLARE_RANGE, blur_image(image - inpainted, _GLARE_BLUR_PX).max(2))
    edit_weight = _compute_falloff(segmentation) * (1 - eye_weight * (1 - np.maximum(segmentation.frame, glare)))
    edited = image + (inpainted - image) * edit_weight[..., None]
    return photo.apply_retouch(functools.partial(_apply_edit, matrix, photo.size, image, edited, alpha * edit_weight))


def _inpaint_window(image: FloatArray, segmentation: GlassesSegmentation) -> tuple[FloatArray, FloatArray]:
    """Return `image` (H x W x 3, in [0, 255]) without glasses, and the frame's H x W opacity."""
    inputs, reference = build_inputs(image / 255, segmentation.frame, segmentation.lens)
    inputs = inputs.transpose(2, 0, 1)
    outputs = np.mean(compute_in_parallel(*(functools.partial(_run_on_view, inputs, *view) for view in _VIEWS)), 0)
    alpha = expit(compute_alpha_logits(inputs, outputs))
    inpainted = (compose_image(inputs, outputs, alpha).transpose(1, 2, 0) + 1) * (255 * reference)
    # The network's faint colour casts would show in a greyscale photo, so there only the luminance changes.
    change = inpainted - image
    chroma_weight = smoothstep(*_CHROMA_RANGE, np.asarray(np.ptp(image, axis=2).mean()))
    luminance_change = change.mean(2, keepdims=True)
    return image + luminance_change + (change - luminance_change) * chroma_weight, alpha[0]


def _run_on_view(inputs: FloatArray, shift_px: int, column_step: int) -> FloatArray:
    """Run the network on C x H x W `inputs` that are shifted and perhaps mirrored, and undo both on its outputs."""
    outputs = run_network(REMOVER_WEIGHTS_PATH, np.roll(inputs, shift_px, (1, 2))[..., ::column_step])
    return np.roll(outputs[..., ::column_step], -shift_px, (1, 2))


def _compute_falloff(segmentation: GlassesSegmentation) -> FloatArray:
    """Return H x W weights that fall from 1 near the glasses to 0 far from them and at the window's border."""
    background_mask = (segmentation.frame + segmentation.lens < 0.3).astype(np.uint8)
    distance_mm = cv2.distanceTransform(background_mask, cv2.DIST_L2, 3) / _PX_PER_MM
    interior_mask = np.pad(np.ones(np.subtract(distance_mm.shape, 6), np.float32), 3)
    return smoothstep(*_FALLOFF_MM, distance_mm) * smoothstep(0.3, 1, blur_image(interior_mask, 2))


def _apply_edit(
    matrix: FloatArray,
    photo_size: tuple[int, int],
    original: FloatArray,
    edited: FloatArray,
    alpha: FloatArray,
    pixels: Pixels,
) -> Pixels:
    """Add `edited - original`, which are at the network's resolution, to `pixels`, the photo at any resolution.

    Finer detail is preserved, except under the frame (`alpha`), where it is replaced with nearby skin texture.
    """
    matrix = matrix * np.r_[np.divide(photo_size, pixels.shape[1::-1]), 1]
    window = compute_source_window(matrix, alpha.shape[::-1], pixels.shape[1::-1])
    px_per_mm = _PX_PER_MM / np.hypot(*matrix[0, :2])

    def warp_layer(layer: FloatArray, border: int = cv2.BORDER_CONSTANT) -> FloatArray:
        return warp_to_photo(np.ascontiguousarray(layer, np.float32), matrix, window, border)

    region = pixels[window.slices].astype(np.float32)
    detail = region - warp_layer(original, cv2.BORDER_REPLICATE)
    occlusion = warp_layer(smoothstep(0.1, 0.6, cv2.dilate(alpha, np.ones((3, 3), np.uint8))))[..., None]
    texture = _copy_nearby_texture(region - blur_image(region, 0.6 * px_per_mm), 1 - occlusion, px_per_mm)
    edited_region = region + warp_layer(edited - original) + (texture - detail) * occlusion
    result = pixels.copy()
    result[window.slices] = np.rint(edited_region).clip(0, 255)
    return result


def _copy_nearby_texture(detail: FloatArray, visibility: FloatArray, px_per_mm: float) -> FloatArray:
    """Return, for each pixel, the high-frequency `detail` at the first of `_TEXTURE_OFFSETS_MM` that is visible."""
    luminance = detail.mean(2, keepdims=True)
    grain = float(np.percentile(np.abs(luminance[::3, ::3]), _GRAIN_PERCENTILE))
    limit = max(_MIN_TEXTURE_LIMIT, _GRAIN_TO_LIMIT_RATIO * grain)
    texture = limit * np.tanh(luminance / limit)
    result = np.zeros_like(texture)
    remaining_weight = np.ones_like(texture)
    for shift in np.rint(np.array(_TEXTURE_OFFSETS_MM) * -px_per_mm).astype(int):
        weight = remaining_weight * np.roll(visibility, shift, (1, 0))
        result += weight * np.roll(texture, shift, (1, 0))
        remaining_weight -= weight
    return result
