"""Measurements of an eye from its mask, in pixels. A mask is H x W uint8 class indices, and a region is H x W bool."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from eyeseg.labels import IRIS, PUPIL, SCLERA, Array

Point = tuple[float, float]

_MIN_AXIS_RATIO_FOR_ANGLE = 1.03  # the angle of a rounder ellipse is noise
# A second iris's minimum radius and distance, in radii of the largest iris.
_MIN_IRIS_RATIO = 0.3
_MIN_IRIS_DISTANCE = 3.0


@dataclass(frozen=True)
class Ellipse:
    """The ellipse with a region's centroid and second moments. The field names are keys of `manifest.json`."""

    centre: Point
    major: float  # full axis lengths
    minor: float
    angle_deg: float  # of the major axis, from +x toward +y


@dataclass(frozen=True)
class Geometry:
    """Measurements of the visible parts; None where the mask lacks the class. The names are keys of `manifest.json`."""

    pupil: Ellipse | None
    iris_centre: Point | None
    iris_diameter: float | None
    eye_centre: Point | None
    lid_opening: float | None


def measure(mask: Array) -> Geometry:
    """Measure the eye in an H x W uint8 mask of 0 (background), 1 (sclera), 2 (iris) and 3 (pupil), in pixels."""
    opening = mask >= SCLERA
    iris = find_enclosing_circle(mask >= IRIS)
    eye = fit_ellipse(opening)
    return Geometry(
        pupil=fit_ellipse(mask == PUPIL),
        iris_centre=iris[0] if iris else None,
        iris_diameter=iris[1] if iris else None,
        eye_centre=eye.centre if eye else None,
        lid_opening=_measure_thickness(opening, eye.angle_deg if (mask == SCLERA).any() else 0) if eye else None,
    )


def tabulate_geometry(geometry: Geometry) -> dict[str, float | None]:
    """Return the measurements keyed by their display labels."""
    pupil = geometry.pupil
    return {
        "Pupil centre x (px)": pupil.centre[0] if pupil else None,
        "Pupil centre y (px)": pupil.centre[1] if pupil else None,
        "Pupil major axis (px)": pupil.major if pupil else None,
        "Pupil minor axis (px)": pupil.minor if pupil else None,
        "Pupil angle (°)": pupil.angle_deg if pupil and pupil.major > _MIN_AXIS_RATIO_FOR_ANGLE * pupil.minor else None,
        "Iris diameter (px)": geometry.iris_diameter,
        "Lid opening (px)": geometry.lid_opening,
    }


def fit_ellipse(region: Array) -> Ellipse | None:
    """Return the ellipse with the moments of `region`, or None if it is empty."""
    moments = cv2.moments(region.view(np.uint8), binaryImage=True)
    area = moments["m00"]
    if not area:
        return None
    xx, xy, yy = (moments[name] / area for name in ("mu20", "mu11", "mu02"))
    eigenvalue_mean = (xx + yy) / 2
    eigenvalue_offset = float(np.hypot((xx - yy) / 2, xy))
    return Ellipse(
        centre=(moments["m10"] / area, moments["m01"] / area),
        major=4 * (eigenvalue_mean + eigenvalue_offset) ** 0.5,
        minor=4 * max(eigenvalue_mean - eigenvalue_offset, 0) ** 0.5,
        angle_deg=float(np.degrees(np.arctan2(2 * xy, xx - yy) / 2)),
    )


def find_outline_points(region: Array) -> Array | None:
    """Return the N x 2 (x, y) contour points of `region`, ignoring components under a tenth of the largest's area."""
    contours = _find_contours(region)
    if not contours:
        return None
    areas = [cv2.contourArea(contour) for contour in contours]
    min_area = max(areas) / 10
    return np.concatenate([contour[:, 0] for contour, area in zip(contours, areas, strict=True) if area >= min_area])


def find_enclosing_circle(region: Array) -> tuple[Point, float] | None:
    """Return the centre and the diameter. This measure of an iris is the least sensitive to eyelids and gaze."""
    points = find_outline_points(region)
    if points is None:
        return None
    (x, y), radius = cv2.minEnclosingCircle(points)
    return (x, y), 2 * radius + 1


def compute_fraction_in_hull(region: Array, outer_region: Array) -> float:
    """Return the fraction of `region` that lies in the convex hull of `outer_region`, or 0 if either is empty."""
    if not outer_region.any() or not region.any():
        return 0.0
    return np.count_nonzero(fill_convex_hull(outer_region) & region) / np.count_nonzero(region)


def count_irises(mask: Array) -> int:
    """Count the separate irises in `mask`. Small components are ignored, and an iris split by a lash counts once."""
    circles = sorted(map(cv2.minEnclosingCircle, _find_contours(mask >= IRIS)), key=lambda circle: -circle[1])
    centres: list[Sequence[float]] = []
    for centre, radius in circles:
        max_radius = circles[0][1]
        if radius >= _MIN_IRIS_RATIO * max_radius and all(
            math.dist(centre, other_centre) > _MIN_IRIS_DISTANCE * max_radius for other_centre in centres
        ):
            centres.append(centre)
    return len(centres)


def compute_solidity(region: Array) -> float:
    """Return the area of a non-empty `region` divided by the area of its convex hull."""
    return np.count_nonzero(region) / np.count_nonzero(fill_convex_hull(region))


def fill_largest_region(region: Array) -> Array:
    """Return H x W uint8: 1 in the largest connected component of `region` and in its holes."""
    filled = np.zeros(region.shape, np.uint8)
    contours = _find_contours(region)
    return cv2.drawContours(filled, [max(contours, key=cv2.contourArea)], 0, (1,), cv2.FILLED) if contours else filled


def split_eyes(mask: Array, min_ratio: float) -> list[Array]:
    """Return a mask for each connected component of `mask` that has an iris, by descending iris area.

    A component is omitted if its iris area, pupil included, is under `min_ratio` of the largest.
    """
    component_count, components = cv2.connectedComponents(mask, connectivity=4)
    areas = np.bincount(components[mask >= IRIS].astype(int), minlength=component_count)
    indices = np.flatnonzero(areas >= max(1, min_ratio * areas.max()))
    return [mask * (components == index) for index in indices[np.argsort(-areas[indices], kind="stable")]]


def fill_convex_hull(region: Array) -> Array:
    """Return the convex hull of a non-empty `region`, as a region."""
    hull = cv2.convexHull(np.concatenate(_find_contours(region)))
    return cv2.fillConvexPoly(np.zeros(region.shape, np.uint8), hull, (1,)).view(bool)


def _find_contours(region: Array) -> Sequence[Array]:
    return cv2.findContours(region.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _measure_thickness(region: Array, angle_deg: float) -> float:
    """Return the extent of `region` perpendicular to the direction `angle_deg`."""
    angle = np.radians(angle_deg)
    return float(np.ptp(np.asarray(find_outline_points(region)) @ [-np.sin(angle), np.cos(angle)]) + 1)
