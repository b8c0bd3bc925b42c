"""Extrapolates a render's skin over its black backdrop and outside its frame. Images are H x W uint8 grey."""

import cv2
import numpy as np

from eyeseg.camera import Size, find_out_of_frame, to_uint8, warp_affine, warp_probabilities
from eyeseg.labels import IRIS, Array, from_probabilities, is_class_at_border, to_probabilities

_MAX_BLACK_LEVEL = 2
_DOWNSAMPLE_FACTOR = 4  # the fill is smooth, so it is computed at a low resolution
_BACKDROP_KERNEL = np.ones((11, 11), np.uint8)  # wider than an eyelash


def fill_background(image: Array, eye_mask: Array, out_of_frame: Array | None = None) -> Array:
    """Return `image` with its pure black backdrop inpainted from the surrounding skin.

    `eye_mask` is non-zero inside the eyelids, which are left unchanged. `out_of_frame` is 255 at further pixels to
    fill. Both are H x W uint8.
    """
    fill_mask = _find_backdrop(image, eye_mask)
    if out_of_frame is not None:
        fill_mask |= out_of_frame
    if not fill_mask.any():
        return image
    height, width = image.shape
    coarse_size = max(1, width // _DOWNSAMPLE_FACTOR), max(1, height // _DOWNSAMPLE_FACTOR)
    coarse_image, coarse_eye_mask, fill_mask = (
        cv2.resize(layer, coarse_size, interpolation=cv2.INTER_AREA) for layer in (image, eye_mask, fill_mask)
    )
    skin_mask = ((fill_mask == 0) & (coarse_eye_mask == 0)).astype(np.float32)
    if not skin_mask.any():
        return image
    inpainted = cv2.resize(_inpaint_push_pull(coarse_image * skin_mask, skin_mask), (width, height))
    alpha = cv2.resize((fill_mask > 0).astype(np.float32), (width, height)) * (eye_mask == 0)
    return to_uint8(image + alpha * (inpainted - image))


def warp_and_fill_image(image: Array, warped_eye_mask: Array, transform: Array, size: Size) -> Array:
    """Warp `image` by the 2 x 3 `transform`, and fill its backdrop and the area outside its frame with skin."""
    warped = warp_affine(image, transform, size)
    return fill_background(warped, warped_eye_mask, find_out_of_frame(image.shape, transform, size))


def warp_and_fill_pair(image: Array, probabilities: Array, transform: Array, size: Size) -> tuple[Array, Array]:
    """Warp `image` and its H x W x 4 uint8 `probabilities`. Outside their frame is skin, labelled background."""
    probabilities = warp_probabilities(probabilities, transform, size)
    return warp_and_fill_image(image, from_probabilities(probabilities), transform, size), probabilities


def warp_pair(image: Array, mask: Array, transform: Array, size: Size, fill: bool = False) -> tuple[Array, Array]:
    """Warp `image` and `mask` by the 2 x 3 `transform`. The mask is returned as H x W x 4 uint8 probabilities.

    Border pixels are replicated outside the frame, unless `fill` is set or replication would lengthen the iris.
    """
    if fill or is_class_at_border(mask, IRIS):
        return warp_and_fill_pair(image, to_probabilities(mask), transform, size)
    return warp_affine(image, transform, size), warp_affine(to_probabilities(mask), transform, size)


def _find_backdrop(image: Array, eye_mask: Array) -> Array:
    """Return 255 in and around each black component that contains `_BACKDROP_KERNEL` or touches the border."""
    black_mask = ((image <= _MAX_BLACK_LEVEL) & (eye_mask == 0)).view(np.uint8)
    if not black_mask.any():
        return black_mask
    component_count, components = cv2.connectedComponents(black_mask)
    seeds = cv2.erode(black_mask, _BACKDROP_KERNEL) > 0
    seeds[[0, -1]] = seeds[:, [0, -1]] = True
    component_values = np.zeros(component_count, np.uint8)
    component_values[components[seeds]] = 255
    component_values[0] = 0  # component 0 holds the non-black pixels
    return cv2.dilate(component_values[components], _BACKDROP_KERNEL)


def _inpaint_push_pull(weighted_image: Array, weights: Array) -> Array:
    """Interpolate the pixels of zero weight by the pyramid push-pull algorithm (Gortler et al. 1996)."""
    if max(weights.shape) <= 2:
        return np.full_like(weighted_image, weighted_image.sum() / weights.sum())
    coarse = cv2.pyrUp(
        _inpaint_push_pull(cv2.pyrDown(weighted_image), cv2.pyrDown(weights)), dstsize=weights.shape[::-1]
    )
    return (weighted_image + 0.05 * coarse) / (weights + 0.05)
