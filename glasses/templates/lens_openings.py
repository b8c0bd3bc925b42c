"""Finds the two lens openings in a frame mask. All masks are H x W uint8, with values 0 and 255."""

import functools
import itertools

import cv2
import numpy as np

from eyebase.images.image_files import Pixels

_MIN_LENS_AREA = 0.02  # as a fraction of the mask's width squared
_MIN_FRAGMENT_AREA = 0.0003  # likewise
_MIN_LENS_AREA_RATIO = 0.7  # the smaller opening over the larger
_MAX_FRAGMENT_COUNT = 6  # for each lens
_MAX_FRAGMENT_ELONGATION = 8  # length over thickness
_CLOSING_RADIUS_PX = 24  # closes an opening over a temple or a nose pad that is visible through it
_LOG_AREA_WEIGHT = 0.08  # 10% more area offsets a roundness that is lower by 0.008


def find_lens_openings(mask: Pixels) -> list[Pixels]:
    """Return masks of the two largest holes, left first, or [] if they are too small or too unequal to be lenses."""
    return list(_find_largest_holes(mask.tobytes(), mask.shape[1]))


@functools.lru_cache(maxsize=4)  # consecutive variants of a template share one mask
def _find_largest_holes(mask_bytes: bytes, width: int) -> tuple[Pixels, ...]:
    label_map, hole_labels, stats = _label_holes(np.frombuffer(mask_bytes, np.uint8).reshape(-1, width))
    hole_labels = sorted(hole_labels[:2], key=lambda label: stats[label, cv2.CC_STAT_LEFT])
    if not _is_lens_pair(stats[hole_labels, cv2.CC_STAT_AREA].tolist(), width):
        return ()
    return tuple((label_map == label).view(np.uint8) * 255 for label in hole_labels)


def reconstruct_lens_openings(mask: Pixels) -> list[Pixels]:
    """Like `find_lens_openings`, but merge the fragments of an opening that a temple behind it divides."""
    label_map, hole_labels, stats = _label_holes(mask)
    exterior = (label_map == label_map[0, 0]).view(np.uint8)
    centre_x = mask.shape[1] // 2
    fragments_by_side: tuple[list[Pixels], ...] = [], []
    for label in hole_labels[: 4 * _MAX_FRAGMENT_COUNT]:
        left, _, width, _, area = stats[label]
        if area > _MIN_FRAGMENT_AREA * mask.shape[1] ** 2 and not left <= centre_x <= left + width:
            fragment = (label_map == label).view(np.uint8) * 255
            if not _is_elongated(fragment):
                fragments_by_side[int(left > centre_x)].append(fragment)
    lenses = [
        _fill_concavities(_merge_fragments(fragments[:_MAX_FRAGMENT_COUNT], exterior))
        for fragments in fragments_by_side
        if fragments
    ]
    return lenses if _is_lens_pair([cv2.countNonZero(lens) for lens in lenses], mask.shape[1]) else []


def create_minimal_rims(openings: list[Pixels]) -> Pixels:
    """Return a mask of 2 px rims around the two `openings`, the thinnest that can be traced."""
    lenses = openings[0] | openings[1]
    return np.asarray(cv2.dilate(lenses, np.ones((5, 5), np.uint8)), np.uint8) & ~lenses


def find_largest_contour(mask: Pixels) -> np.ndarray:
    """Return the largest external contour, as N x 1 x 2 int32 (x, y) points."""
    return max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)


def fill_contour(contour: np.ndarray, reference_mask: Pixels) -> Pixels:
    """Return a mask of the interior of `contour`, with the shape of `reference_mask`."""
    return np.asarray(cv2.fillPoly(np.zeros_like(reference_mask), [contour], 255))


def _label_holes(mask: Pixels) -> tuple[np.ndarray, list[int], np.ndarray]:
    """Return the background's label map, the labels of the enclosed components (largest first), and OpenCV's stats."""
    _, label_map, stats, _ = cv2.connectedComponentsWithStats(255 - mask, connectivity=4)
    hole_labels = [label for label in np.argsort(-stats[:, cv2.CC_STAT_AREA]) if label not in (0, label_map[0, 0])]
    return label_map, hole_labels, stats


def _is_lens_pair(areas: list[int], mask_width: int) -> bool:
    return len(areas) == 2 and min(areas) > max(_MIN_LENS_AREA_RATIO * max(areas), _MIN_LENS_AREA * mask_width**2)


def _is_elongated(fragment: Pixels) -> bool:
    """Detect a thin strip, such as a highlight along a rim or the space between a sketch's double lines."""
    left, top, width, height = cv2.boundingRect(fragment)
    crop = np.pad(fragment[top : top + height, left : left + width], 1)
    inscribed_radius = cv2.distanceTransform(crop, cv2.DIST_L2, 5).max()
    return cv2.countNonZero(fragment) > _MAX_FRAGMENT_ELONGATION * (2 * float(inscribed_radius)) ** 2


def _merge_fragments(fragments: list[Pixels], exterior: Pixels) -> Pixels:
    """Merge the first fragment with the subset of the others that gives the roundest hull clear of `exterior`.

    A hull has corners if a temple cuts part of the lens off, or if it includes a gap above the rim.
    """
    first, *rest = map(find_largest_contour, fragments)
    subsets = (subset for count in range(1, len(fragments)) for subset in itertools.combinations(rest, count))
    hulls = [cv2.convexHull(np.vstack([first, *subset])) for subset in subsets]
    hulls = [hull for hull in hulls if not (fill_contour(hull, exterior) & exterior).any()]
    first_hull = cv2.convexHull(first)
    best_hull = max(
        [first_hull, *hulls],
        key=lambda hull: _compute_roundness(hull) + _LOG_AREA_WEIGHT * np.log(cv2.contourArea(hull)),
    )
    return fragments[0] if best_hull is first_hull else fill_contour(best_hull, exterior)


def _compute_roundness(hull: np.ndarray) -> float:
    """Return the area over that of the ellipse with the same moments: 1 for any ellipse, 0.95 for any rectangle."""
    moments = cv2.moments(hull)
    determinant = moments["mu20"] * moments["mu02"] - moments["mu11"] ** 2
    return moments["m00"] ** 2 / (4 * np.pi * max(determinant, 1) ** 0.5)


def _fill_concavities(opening: Pixels) -> Pixels:
    """Fill the narrow or shallow concavities of `opening`. A deep one, as in a heart shape, is kept."""
    if _compute_solidity(opening) > 0.985:
        return fill_contour(find_largest_contour(opening), opening)
    radius = _CLOSING_RADIUS_PX
    dilated = cv2.distanceTransform(np.pad(255 - opening, radius, constant_values=255), cv2.DIST_L2, 5) <= radius
    eroded = cv2.distanceTransform(dilated.view(np.uint8), cv2.DIST_L2, 5)[radius:-radius, radius:-radius] > radius
    closed = opening | eroded.view(np.uint8) * 255
    contour = find_largest_contour(closed)
    return fill_contour(cv2.convexHull(contour) if _compute_solidity(closed) > 0.97 else contour, opening)


def _compute_solidity(mask: Pixels) -> float:
    """Return the largest contour's area over the area of its convex hull."""
    contour = find_largest_contour(mask)
    return cv2.contourArea(contour) / max(cv2.contourArea(cv2.convexHull(contour)), 1)
