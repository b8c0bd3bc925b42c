"""Segments a frame in a silhouette, a transparent PNG, a product shot on a uniform background, or a sketch.

Masks are H x W uint8, with values 0 and 255. A contrast map is H x W uint8, high where a pixel is likely to be frame.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from eyebase.images.image_files import Pixels, decode_to_srgb, open_image
from glasses.templates.lens_openings import fill_contour, find_largest_contour

TEMPLATE_WIDTH_PX = 810
TEMPLATE_MARGIN_PX = 12
_MAX_SIDE_PX = 2000
_MIN_CONTRAST = 12  # grey levels; JPEG artefacts and the background's shading are below this
_MIN_FRAME_WIDTH_PX = 24
# Of the frame's width. A narrower detached component is a logo or noise; a wider one is a sketch's inner line.
_MIN_COMPONENT_WIDTH = 0.2
_EDGE_THRESHOLD = 7  # grey levels across 3 px; a gradient lens changes by less
_STROKE_GAP_WIDTHS = 0.012, 0.03  # the gaps in a sketch that are closed, as fractions of the frame's width
_STROKE_RADIUS = 0.003  # of the line that closes them, likewise
_DEFAULT_RIM_WIDTH_PX = 20  # if the rims and the lenses have the same colour
_BACKGROUND_GRID_SIZE = 48
_BACKGROUND_INLIER_THRESHOLDS = 40, 30, 20, 14, 10  # grey levels, for each iteration of the background fit
_MIN_HIGHLIGHT_DISTANCE = 40  # grey levels from the rim's median colour


def generate_silhouettes(path: Path, name: str) -> Iterator[Pixels]:
    """Yield candidate frame masks from `extract_silhouette`, the most likely first. `name` is used in errors."""
    image, alpha = _read_rgb_and_alpha(path, name)
    if alpha is not None and alpha.min() < alpha.max() / 2:
        contrast = alpha
    else:
        contrast = _compute_colour_distance(image, _estimate_background(image))
    if contrast.max() > _MIN_CONTRAST:
        masks = (extract_silhouette(*candidate) for candidate in _generate_candidates(image, contrast))
        yield from (mask for mask in masks if mask is not None)


def extract_silhouette(contrast: Pixels, threshold: float, enlarge: bool = True) -> Pixels | None:
    """Return a mask of the largest component above `threshold`, resized to `TEMPLATE_WIDTH_PX` and padded.

    Return None unless it is wider than tall. A narrower component is upsampled first, or rejected without `enlarge`.
    """
    count, label_map, stats, _ = cv2.connectedComponentsWithStats((contrast > threshold).view(np.uint8))
    largest_label = 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else 0
    left, top, width, height, _ = stats[largest_label]
    if not largest_label or width <= height or width < _MIN_FRAME_WIDTH_PX:
        return None
    if width < TEMPLATE_WIDTH_PX:  # upsample before thresholding: antialiased edges give subpixel positions
        crop = np.pad(contrast[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1], 1)
        scale = 1.5 * TEMPLATE_WIDTH_PX / width
        return extract_silhouette(_upsample_image(crop, scale), threshold, enlarge=False) if enlarge else None
    is_frame = stats[:, cv2.CC_STAT_WIDTH] > _MIN_COMPONENT_WIDTH * width
    is_frame[0] = False
    crop = (is_frame.view(np.uint8) * 255)[label_map[top : top + height, left : left + width]]
    size = TEMPLATE_WIDTH_PX, max(1, round(height * TEMPLATE_WIDTH_PX / width))
    mask = cv2.resize(crop, size, interpolation=cv2.INTER_AREA) > 127
    return np.pad(mask.view(np.uint8) * 255, TEMPLATE_MARGIN_PX)


def offset_mask(mask: Pixels, radius: int) -> Pixels:
    """Dilate `mask` by `radius` pixels, or erode it if `radius` is negative."""
    return np.asarray((cv2.dilate if radius > 0 else cv2.erode)(mask, create_disc_kernel(abs(radius))), np.uint8)


def create_disc_kernel(radius: int) -> Pixels:
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1)), np.uint8)


def _read_rgb_and_alpha(path: Path, name: str) -> tuple[Pixels, Pixels | None]:
    with open_image(path, name) as image:
        reduction = max(image.size) // _MAX_SIDE_PX
        alpha = None
        if image.has_transparency_data:
            alpha = _limit_size(np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A")))
    return _limit_size(decode_to_srgb(path, name, reduction)), alpha


def _limit_size(image: Pixels) -> Pixels:
    scale = _MAX_SIDE_PX / max(image.shape[:2])
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA)) if scale < 1 else image


def _generate_candidates(image: Pixels, contrast: Pixels) -> Iterator[tuple[Pixels, float]]:
    """Yield (contrast map, threshold) pairs, the most likely segmentation first."""
    threshold = _compute_threshold(contrast)
    low_threshold = max(threshold / 3, _MIN_CONTRAST)  # for the light parts of metal, tortoiseshell and crystal
    yield contrast, threshold
    yield contrast, low_threshold
    yield _remove_tinted_lenses(image, contrast, low_threshold), 127
    yield contrast, _compute_threshold(contrast[contrast > low_threshold])  # lenses with less contrast than the frame
    yield 255 - contrast, 254 - threshold  # a tight crop, whose border is mostly frame
    for gap_width in _STROKE_GAP_WIDTHS:
        yield _close_stroke_gaps((contrast > threshold).view(np.uint8) * 255, gap_width), 127
    if (solid := extract_silhouette(contrast, threshold)) is not None:
        yield solid & ~offset_mask(offset_mask(solid, -2 * _DEFAULT_RIM_WIDTH_PX), _DEFAULT_RIM_WIDTH_PX), 127


def _estimate_background(image: Pixels) -> Pixels:
    """Fit a biquadratic surface to the pixels that resemble the border, which allows for uneven illumination."""
    grid_size = _BACKGROUND_GRID_SIZE, _BACKGROUND_GRID_SIZE
    samples = np.asarray(cv2.resize(image, grid_size, interpolation=cv2.INTER_NEAREST_EXACT))
    positions = np.linspace(-1, 1, _BACKGROUND_GRID_SIZE)
    terms = np.polynomial.polynomial.polyvander2d(*np.meshgrid(positions, positions), (2, 2))
    surface = np.median(np.concatenate([samples[0], samples[-1], samples[:, 0], samples[:, -1]]), 0)
    for threshold in _BACKGROUND_INLIER_THRESHOLDS:
        if (inliers := np.abs(samples - surface).max(2) < threshold).any():
            surface = terms @ np.linalg.lstsq(terms[inliers], samples[inliers])[0]
    background = np.broadcast_to(surface, samples.shape).round().clip(0, 255).astype(np.uint8)
    return np.asarray(cv2.resize(background, image.shape[1::-1]))


def _compute_colour_distance(image: Pixels, reference: Pixels) -> Pixels:
    """Return each pixel's largest absolute difference over the three channels."""
    red, green, blue = cv2.split(cv2.absdiff(image, reference))
    return np.maximum(np.maximum(red, green), blue)


def _compute_threshold(values: Pixels) -> float:
    """Return the midpoint of Otsu's two class means. Without noise, Otsu's own threshold lies at the darker class."""
    values = np.atleast_2d(values)
    _, upper_class = cv2.threshold(values, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    return (cv2.mean(values, upper_class)[0] + cv2.mean(values, 255 - upper_class)[0]) / 2


def _remove_tinted_lenses(image: Pixels, contrast: Pixels, threshold: float) -> Pixels:
    """Return the foreground mask without its two largest smooth regions and the highlights that overlap them."""
    left, top, width, height = cv2.boundingRect((contrast > threshold).view(np.uint8))
    if width <= height:
        return np.zeros_like(contrast)
    window = np.s_[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2]
    scale = TEMPLATE_WIDTH_PX / width
    image, contrast = (_upsample_image(pixels[window], max(scale, 1)) for pixels in (image, contrast))
    foreground = (contrast > threshold).view(np.uint8) * 255
    gradient = cv2.morphologyEx(cv2.GaussianBlur(image, (0, 0), 0.8), cv2.MORPH_GRADIENT, create_disc_kernel(1))
    smooth = cv2.morphologyEx(foreground * (gradient.max(2) < _EDGE_THRESHOLD), cv2.MORPH_OPEN, create_disc_kernel(3))
    _, label_map, stats, _ = cv2.connectedComponentsWithStats(smooth, connectivity=4)
    lenses = [(label_map == 1 + i).view(np.uint8) * 255 for i in np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:2]]
    rims = foreground > sum(lenses)
    if not lenses or not rims.any():
        return foreground
    rim_colour = np.full_like(image, np.median(image[rims], 0))
    differs_from_rim = _compute_colour_distance(image, rim_colour) > _MIN_HIGHLIGHT_DISTANCE
    for lens in lenses:
        highlights = fill_contour(cv2.convexHull(find_largest_contour(lens)), lens) * differs_from_rim
        foreground &= ~offset_mask(lens | offset_mask(offset_mask(highlights & foreground, -3), 3), 2)
    return foreground


def _close_stroke_gaps(strokes: Pixels, gap_width: float) -> Pixels:
    """Draw a thin line across each gap in the mask `strokes` of up to `gap_width` times the drawing's width."""
    from skimage.morphology import skeletonize

    width = cv2.boundingRect(strokes)[2]
    skeleton = skeletonize(offset_mask(strokes, max(1, round(gap_width * width / 2)))).view(np.uint8) * 255
    return strokes | offset_mask(skeleton, max(1, round(_STROKE_RADIUS * width)))


def _upsample_image(image: Pixels, scale: float) -> Pixels:
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC))
