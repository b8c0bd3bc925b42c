"""Reduces a silhouette to a level, symmetric frame front, without temples, shadows or highlights.

All masks are H x W uint8, with values 0 and 255.
"""

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.templates.lens_openings import create_minimal_rims, find_lens_openings, reconstruct_lens_openings
from glasses.templates.silhouettes import TEMPLATE_WIDTH_PX, extract_silhouette

_MIN_ROLL_DEG = 0.5  # a smaller roll is not corrected
_MAX_ROLL_DEG = 20.0  # a larger roll rejects the mask
_MIN_SYMMETRY_IOU = 0.97  # with the mirrored mask; below this, one half replaces the other
# Distances from the top of the lenses, as fractions of their height
_MAX_BROW_BAR_DEPTH = 0.12
_MAX_JOINT_DEPTH = 0.68  # only the rim lies below this
# The largest local widths, as multiples of the median width
_MAX_RIM_RATIO = 1.5
_MAX_BROW_RATIO = 1.9
_MAX_ENDPIECE_LENGTH = 0.05  # beyond the rim, as a fraction of the width across both lenses


def clean_frame_mask(silhouette: Pixels) -> Pixels | None:
    """Return the mask of the front, or None if `silhouette` has no pair of lenses. A clean drawing is unchanged."""
    lenses = reconstruct_lens_openings(silhouette)
    mask = _fill_small_holes(silhouette, lenses) if lenses else None
    for step in (_correct_roll, _trim_protrusions, _enforce_symmetry, _add_minimal_rims):
        openings = [] if mask is None else find_lens_openings(mask)
        mask = step(mask, openings) if mask is not None and openings else None
    return mask


def compute_box_centres(masks: list[Pixels]) -> np.ndarray:
    """Return the centre of each mask's bounding box, as N x 2 (x, y) in pixels."""
    boxes = np.array([cv2.boundingRect(mask) for mask in masks])
    return boxes[:, :2] + boxes[:, 2:] / 2


def _fill_small_holes(mask: Pixels, lenses: list[Pixels]) -> Pixels:
    """Fill highlights and the space between a sketch's double lines, and clear `lenses`.

    Background that crosses the centre column, such as the gap in a double bridge, is kept.
    """
    label_map = np.asarray(cv2.connectedComponents(255 - mask, connectivity=4)[1], np.int32)
    is_background = np.zeros(label_map.max() + 1, bool)
    is_background[label_map[:, round(compute_box_centres(lenses)[:, 0].mean())]] = True
    is_background[0] = False
    return _add_minimal_rims((~is_background).view(np.uint8)[label_map] * 255 & ~(lenses[0] | lenses[1]), lenses)


def _correct_roll(mask: Pixels, openings: list[Pixels]) -> Pixels | None:
    dx, dy = np.diff(compute_box_centres(openings), axis=0)[0]
    roll_deg = float(np.degrees(np.arctan2(dy, dx)))
    if abs(roll_deg) < _MIN_ROLL_DEG:
        return mask
    if abs(roll_deg) > _MAX_ROLL_DEG:
        return None
    padded = np.pad(mask, TEMPLATE_WIDTH_PX // 8)
    height, width = padded.shape
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), roll_deg, 1)
    return extract_silhouette(np.asarray(cv2.warpAffine(padded, rotation, (width, height))), 127)


def _trim_protrusions(mask: Pixels, openings: list[Pixels]) -> Pixels | None:
    """Remove temples above and beside the rims, and a shadow or folded temples below the bridge."""
    lenses = openings[0] | openings[1]
    left, top, width, height = cv2.boundingRect(lenses)
    distance_px = np.asarray(cv2.distanceTransform(255 - lenses, cv2.DIST_L2, 5))
    centre_y = top + height // 2
    brow_px = _estimate_rim_width(mask[:centre_y], distance_px[:centre_y])
    rim_px = _estimate_rim_width(mask[centre_y:], distance_px[centre_y:])
    front = mask.copy()
    margin_px = round(_MAX_RIM_RATIO * rim_px + _MAX_ENDPIECE_LENGTH * width)
    front[: max(0, top - round(_MAX_BROW_RATIO * brow_px + 6))] = 0
    front[:, : max(0, left - margin_px)] = 0
    front[:, left + width + margin_px :] = 0
    beyond_rim = front & (distance_px > _MAX_RIM_RATIO * rim_px + 2).view(np.uint8)
    protrusions = _find_lower_protrusions(beyond_rim, top, height, left + width // 2)
    if protrusions.any():  # they also extend into the tolerance band around the lower rim
        joint_y = top + round(_MAX_JOINT_DEPTH * height)
        protrusions[joint_y:] = distance_px[joint_y:] > rim_px + 1
    front[protrusions] = 0
    return mask if np.array_equal(front, mask) else extract_silhouette(front, 127)


def _estimate_rim_width(mask: Pixels, distance_px: np.ndarray) -> int:
    """Return the median rim width: the distance from the lenses up to which at least half of the pixels are frame."""
    bins = np.ceil(distance_px).astype(np.uint16).ravel()
    is_mostly_background = np.bincount(bins, mask.ravel() == 0) > np.bincount(bins) / 2
    return int(np.append(is_mostly_background[1:], True).argmax())


def _find_lower_protrusions(beyond_rim: Pixels, lens_top: int, lens_height: int, centre_x: int) -> np.ndarray:
    """Return a bool mask of the components below `_MAX_JOINT_DEPTH`, and of any bars below the bridge."""
    count, label_map, _, centroids = cv2.connectedComponentsWithStats(beyond_rim)
    depths = (centroids[:, 1] - lens_top) / lens_height
    is_protrusion = (depths > _MAX_JOINT_DEPTH) & (np.arange(count) > 0)
    centre_labels = dict.fromkeys(label_map[:, centre_x].tolist())
    bar_labels = [label for label in centre_labels if label and depths[label] > _MAX_BROW_BAR_DEPTH]
    is_protrusion[bar_labels[1:]] = True
    return is_protrusion[np.asarray(label_map, np.int32)]


def _enforce_symmetry(mask: Pixels, openings: list[Pixels]) -> Pixels | None:
    """Mirror the half with the larger opening, if `mask` is asymmetric.

    Tracing averages a mask with its mirror image, which would erase the thin lines of a freehand sketch.
    """
    if cv2.countNonZero(mask & mask[:, ::-1]) >= _MIN_SYMMETRY_IOU * cv2.countNonZero(mask | mask[:, ::-1]):
        return mask
    (left, _, width, _), (right, *_) = map(cv2.boundingRect, openings)
    centre_x = (left + width + right) // 2
    is_left_larger = cv2.countNonZero(openings[0]) > cv2.countNonZero(openings[1])
    half = mask[:, centre_x::-1] if is_left_larger else mask[:, centre_x:]
    return extract_silhouette(np.hstack([half[:, ::-1], half]), 127)


def _add_minimal_rims(mask: Pixels, openings: list[Pixels]) -> Pixels:
    """Thicken rims that are too thin to trace; a highlight can reduce a wire rim to 1 px."""
    return mask | create_minimal_rims(openings)
