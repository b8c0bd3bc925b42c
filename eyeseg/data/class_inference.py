"""Infers a `ClassMap` from how the regions of a data set's masks are nested."""

from collections import Counter
from collections.abc import Iterable
from itertools import permutations

import numpy as np

from eyebase.errors import InputError
from eyeseg.data.classmap import (
    CLASS_MAP_HINT,
    COLOUR_TOLERANCE,
    CONVENTIONS,
    ClassMap,
    Colour,
    count_colours,
    format_colour,
)
from eyeseg.geometry import compute_fraction_in_hull
from eyeseg.labels import BACKGROUND, CLASSES, IRIS, PUPIL, SCLERA, Array

_MAX_SIDE_PX = 400  # larger masks are subsampled
_MIN_REGION_AREA_PX = 9
_MAX_COLOUR_COUNT = 16
# Thresholds on the fraction of one region that lies in the convex hull of another.
_INSIDE_THRESHOLD = 0.6
_OUTSIDE_THRESHOLD = 0.25
_STANDARD_CLASS_MAPS = [ClassMap.parse(name) for name in CONVENTIONS]
_STANDARD_LEVELS = (0, 85, 170, 255)

Regions = dict[Colour, Array]  # an H x W bool array for each colour


class AmbiguousClassesError(InputError):
    """The masks do not determine a class mapping, so the caller must pass `classes`."""


def infer_class_map(masks: Iterable[Array], source_name: str) -> ClassMap:
    """Return the unique mapping that puts the pupil inside the iris and the sclera outside it.

    `masks` are arrays from `decode_mask`. `source_name` identifies them in an `AmbiguousClassesError`.
    """
    mask_regions = [regions for regions in map(_find_regions, masks) if len(regions) > 1]
    if not mask_regions:  # blank or invalid masks, each of which is reported when it is read
        return _STANDARD_CLASS_MAPS[0]
    votes = Counter(
        class_map
        for regions in mask_regions
        if (class_map := _infer_from_nesting(regions) or _infer_from_convention(regions))
    )
    candidates = [class_map for class_map, _ in votes.most_common()]
    if not candidates:
        colours = sorted({colour for regions in mask_regions for colour in regions})
        values = ", ".join(map(format_colour, colours[:8]))
        raise AmbiguousClassesError(
            f"Cannot infer the class mapping of {source_name} (values {values}); {CLASS_MAP_HINT}."
        )
    best = candidates[0]
    if conflicting := next((candidate for candidate in candidates[1:] if _has_conflict(best, candidate)), None):
        raise AmbiguousClassesError(f"The masks in {source_name} mix '{best}' with '{conflicting}'; {CLASS_MAP_HINT}.")
    return best


def _find_regions(values: Array) -> Regions:
    """Return the region of each colour that fills an area. Colours of anti-aliased edges and noise are omitted."""
    stride = -(-max(values.shape[:2]) // _MAX_SIDE_PX)
    # 3 x H x W, because a reduction over a short last axis is slow.
    pixels = np.moveaxis(np.atleast_3d(values[::stride, ::stride]), 2, 0).astype(np.int16, order="C")
    pixels = np.broadcast_to(pixels, (3, *pixels.shape[1:]))
    tolerance = COLOUR_TOLERANCE if pixels.max() > COLOUR_TOLERANCE else 0
    interior = pixels[:, 1:-1, 1:-1]
    neighbours = (pixels[:, :-2, 1:-1], pixels[:, 2:, 1:-1], pixels[:, 1:-1, :-2], pixels[:, 1:-1, 2:])
    is_uniform = np.logical_and.reduce(
        [np.abs(neighbour - interior).max(axis=0) <= tolerance // 2 for neighbour in neighbours]
    )
    regions: Regions = {}
    for _ in range(_MAX_COLOUR_COUNT):
        if np.count_nonzero(is_uniform) < _MIN_REGION_AREA_PX:
            break
        colour = count_colours(interior[:, is_uniform].T)[0][0]
        colour = _snap_colour(colour) if tolerance else colour
        distance = np.abs(pixels - np.array(colour, np.int16)[:, None, None]).max(axis=0)
        region = distance <= tolerance
        if np.count_nonzero(is_uniform & region[1:-1, 1:-1]) >= _MIN_REGION_AREA_PX:
            regions[colour] = region
        is_uniform &= distance[1:-1, 1:-1] > 1.25 * tolerance
    return regions


def _snap_colour(colour: Colour) -> Colour:
    """Round each channel to a nearby standard level, which removes JPEG quantization error."""
    red, green, blue = (
        next((level for level in _STANDARD_LEVELS if abs(level - channel) <= COLOUR_TOLERANCE // 2), channel)
        for channel in colour
    )
    return red, green, blue


def _infer_from_nesting(regions: Regions) -> ClassMap | None:
    if len(regions) != len(CLASSES):
        return None
    background = max(regions, key=lambda colour: _count_border_pixels(regions[colour]))
    candidates = [
        ClassMap.from_entries({background: BACKGROUND, sclera: SCLERA, iris: IRIS, pupil: PUPIL})
        for sclera, iris, pupil in permutations(regions.keys() - {background})
        if compute_fraction_in_hull(regions[pupil], regions[iris]) > _INSIDE_THRESHOLD
        and compute_fraction_in_hull(regions[sclera], regions[iris]) < _OUTSIDE_THRESHOLD
        and compute_fraction_in_hull(regions[iris], regions[pupil]) < _OUTSIDE_THRESHOLD
    ]
    return candidates[0] if len(candidates) == 1 else None


def _infer_from_convention(regions: Regions) -> ClassMap | None:
    """Return the only one of `CONVENTIONS` that is consistent with `regions`, or None."""
    candidates = [class_map for class_map in _STANDARD_CLASS_MAPS if _is_consistent(regions, dict(class_map.entries))]
    return candidates[0] if len(candidates) == 1 else None


def _is_consistent(regions: Regions, class_by_colour: dict[Colour, int]) -> bool:
    if not regions.keys() <= class_by_colour.keys():
        return False
    region_by_class = {class_by_colour[colour]: region for colour, region in regions.items()}
    if IRIS not in region_by_class:
        return False
    if PUPIL in region_by_class:
        return compute_fraction_in_hull(region_by_class[PUPIL], region_by_class[IRIS]) > _INSIDE_THRESHOLD
    # Value 1 around value 2 could also be an iris around a pupil, but green is the iris in every convention.
    return (
        (0, 255, 0) in regions
        and SCLERA in region_by_class
        and compute_fraction_in_hull(region_by_class[SCLERA], region_by_class[IRIS]) < _OUTSIDE_THRESHOLD
    )


def _count_border_pixels(region: Array) -> int:
    return int(region[[0, -1]].sum() + region[:, [0, -1]].sum())


def _has_conflict(first: ClassMap, second: ClassMap) -> bool:
    """Return whether the two mappings assign different classes to the same colour."""
    class_by_colour = dict(first.entries)
    return any(class_by_colour.get(colour, index) != index for colour, index in second.entries)
