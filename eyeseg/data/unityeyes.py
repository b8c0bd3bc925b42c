"""Rasterizes a mask from the landmarks in a UnityEyes JSON file."""

import json

import cv2
import numpy as np

from eyebase.errors import InputError
from eyeseg.data.files import SourceFile
from eyeseg.labels import IRIS, PUPIL, SCLERA, Array

# UnityEyes has no pupil landmarks, only a `pupil_size` near 0. This linear fit to the visible pupils of six renders
# converts it to the ratio of the pupil's diameter to the iris's.
_PUPIL_RATIO_INTERCEPT = 0.525
_PUPIL_RATIO_SLOPE = 0.25
_SUBPIXEL_BITS = 4


def is_json(file: SourceFile) -> bool:
    return file.name.lower().endswith(".json")


def has_outlines(file: SourceFile) -> bool:
    """Return whether a JSON file is from UnityEyes, and not other metadata of its image."""
    try:
        return b'"interior_margin_2d"' in file.read_bytes()
    except InputError:
        return False


def draw_mask(data: bytes, name: str, shape: tuple[int, ...]) -> Array:
    """Return a uint8 mask of classes 0 to 3 and of `shape` (H, W), from the JSON file's contents `data`."""
    try:
        record = json.loads(data)
        eyelid_points, iris_points = (_parse_points(record[key], shape[0]) for key in ("interior_margin_2d", "iris_2d"))
        pupil_size = float(record["eye_details"]["pupil_size"])
        if not abs(pupil_size) < 10:
            raise ValueError(f"pupil_size must be between -10 and 10, got {pupil_size}")
    except KeyError as error:
        raise InputError(f"{name} has no {error}, so it is not a UnityEyes file.") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is damaged or not UnityEyes JSON ({str(error)[:80]}).") from error
    eye_centre = eyelid_points.mean(axis=0)
    if not (eye_centre >= 0).all() or not (eye_centre < shape[::-1]).all():
        raise InputError(f"The points in {name} lie outside its {shape[1]} x {shape[0]} image; was it resized?")
    pupil_ratio = np.clip(_PUPIL_RATIO_INTERCEPT + _PUPIL_RATIO_SLOPE * pupil_size, 0.1, 0.8)
    iris_centre = iris_points.mean(axis=0)
    mask = np.full(shape, SCLERA, np.uint8)
    _fill_polygon(mask, iris_points, IRIS)
    _fill_polygon(mask, iris_centre + pupil_ratio * (iris_points - iris_centre), PUPIL)
    return mask * _fill_polygon(np.zeros(shape, np.uint8), eyelid_points, 1)  # the eyelids occlude part of the iris


def _parse_points(point_strings: list[str], height: int) -> Array:
    """Return N x 2 (x, y) pixel coordinates from strings "(x, y, z)" whose y is measured from the bottom edge."""
    points = np.array([[float(value) for value in text.strip("() ").split(",")] for text in point_strings])
    if points.ndim != 2 or len(points) < 3 or points.shape[1] != 3 or not (np.abs(points) < 1e6).all():
        raise ValueError("an outline needs three or more points of three numbers each")
    return np.stack([points[:, 0], height - points[:, 1]], axis=1) - 0.5


def _fill_polygon(mask: Array, points: Array, value: int) -> Array:
    return cv2.fillPoly(mask, [np.rint(points * 2**_SUBPIXEL_BITS).astype(np.int32)], (value,), shift=_SUBPIXEL_BITS)
