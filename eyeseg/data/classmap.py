"""The mapping from the values or colours in a mask file to class indices."""

import re
from dataclasses import dataclass
from typing import Self, override

import cv2
import numpy as np
from PIL import ImageColor

from eyebase.errors import InputError
from eyeseg.labels import CLASSES, Array

Colour = tuple[int, int, int]

# The largest per-channel error that anti-aliasing or JPEG may cause. Class indices must match exactly.
COLOUR_TOLERANCE = 24
_UNKNOWN_CLASS = 255
_MAX_UNKNOWN_FRACTION = 0.1
_MAX_UNKNOWN_INTERIOR_PIXELS = 8  # unknown pixels that remain after erosion, and so are not edge pixels
_PRIMARY_COLOURS: dict[str, Colour] = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
CONVENTIONS = {
    "indices": "0=background, 1=sclera, 2=iris, 3=pupil",
    "grey": "0=background, 85=sclera, 170=iris, 255=pupil",
    "rit-eyes": "0=background, blue=sclera, green=iris, red=pupil",
    "mobius": "0=background, red=sclera, green=iris, blue=pupil",
}
CLASS_MAP_HINT = f"set classes to one of {', '.join(CONVENTIONS)}, or to a mapping like '0=background,1=iris,2=pupil'"


@dataclass(frozen=True)
class ClassMap:
    """(colour, class index) entries. An index or grey level v is stored as the colour (v, v, v)."""

    entries: tuple[tuple[Colour, int], ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a key of `CONVENTIONS`, or comma-separated `value=class` entries. Black defaults to background."""
        text = text.strip().lower()
        entries: dict[Colour, int] = {}
        for entry in filter(str.strip, re.split("[,;\n]", CONVENTIONS.get(text, text))):
            colour, index = _parse_entry(entry.strip())
            if entries.setdefault(colour, index) != index:
                raise InputError(f"The class mapping assigns two classes to {format_colour(colour)}; remove one.")
        if not any(entries.values()):
            raise InputError(f"The class mapping has no sclera, iris or pupil entry; {CLASS_MAP_HINT}.")
        return cls.from_entries({(0, 0, 0): 0} | entries)

    @classmethod
    def from_entries(cls, entries: dict[Colour, int]) -> Self:
        return cls(tuple(sorted(entries.items(), key=lambda entry: (entry[1], entry[0]))))

    @override
    def __str__(self) -> str:
        return ", ".join(f"{format_colour(colour)}={CLASSES[index]}" for colour, index in self.entries)

    @property
    def has_index_values(self) -> bool:
        return all(max(colour) <= COLOUR_TOLERANCE for colour, _ in self.entries)

    def apply(self, values: Array, file_name: str) -> Array:
        """Convert H x W or H x W x 3 uint8 `values` to H x W uint8 class indices.

        Anti-aliased edges and isolated pixels take the nearest known pixel's class. An unknown region is an error.
        """
        mask = self._classify_pixels(values)
        is_unknown = mask == _UNKNOWN_CLASS
        if not is_unknown.any():
            if not self.has_index_values and not mask.any() and values.any():  # indices are within tolerance of black
                raise InputError(f"{file_name} has values up to {values.max()}, and none is a class in '{self}'.")
            return mask
        kernel = np.ones((3, 3) if self.has_index_values else (5, 5), np.uint8)
        interior = cv2.erode(is_unknown.view(np.uint8), kernel)
        if np.count_nonzero(interior) > _MAX_UNKNOWN_INTERIOR_PIXELS or is_unknown.mean() > _MAX_UNKNOWN_FRACTION:
            colour = count_colours(values[interior.view(bool) if interior.any() else is_unknown])[0][0]
            raise InputError(
                f"{file_name} has the unknown colour or value {format_colour(colour)}, which is not in '{self}'."
            )
        _, nearest_labels = cv2.distanceTransformWithLabels(
            is_unknown.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        return mask[~is_unknown][nearest_labels - 1]  # OpenCV numbers the known pixels from 1, in row-major order

    def _classify_pixels(self, values: Array) -> Array:
        # For grey `values`, classify the 256 levels once and use the result as a lookup table.
        pixels = values if values.ndim == 3 else np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(256, 1, 3)
        colours = np.array([colour for colour, _ in self.entries])
        distances = np.abs(colours[:, None] - colours).max(axis=2)
        min_distance = distances[distances > 0].min(initial=255)
        tolerance = 0 if self.has_index_values else min(COLOUR_TOLERANCE, (min_distance - 1) // 2)
        classes = np.full(pixels.shape[:2], _UNKNOWN_CLASS, np.uint8)
        for colour, (_, index) in zip(colours, self.entries, strict=True):
            classes[cv2.inRange(pixels, colour - tolerance, colour + tolerance) > 0] = index
        return classes if values.ndim == 3 else cv2.LUT(values, classes)


def count_colours(values: Array) -> list[tuple[Colour, int]]:
    """Return each colour in N or N x 3 `values` (0 to 255) with its count, by descending count."""
    codes = values.astype(np.int64) * 0x010101 if values.ndim == 1 else values @ np.array([65536, 256, 1])
    code_counts = zip(*(column.tolist() for column in np.unique(codes, return_counts=True)), strict=True)
    return [
        ((code >> 16, code >> 8 & 255, code & 255), count)
        for code, count in sorted(code_counts, key=lambda entry: -entry[1])
    ]


def format_colour(colour: Colour) -> str:
    """Return a grey level, a primary colour's name, or `#rrggbb`."""
    if len(set(colour)) == 1:
        return str(colour[0])
    return next((name for name, primary in _PRIMARY_COLOURS.items() if primary == colour), "#" + bytes(colour).hex())


def _parse_entry(entry: str) -> tuple[Colour, int]:
    """Parse `value=class` or `class=value`."""
    tokens = [token.strip() for token in re.split("[=:]", entry)]
    value, class_name = sorted(tokens, key=CLASSES.__contains__) if len(tokens) == 2 else ("", "")
    if class_name in CLASSES:
        if value.isdecimal() and int(value[:9]) <= 255:
            return (int(value),) * 3, CLASSES.index(class_name)
        if value in _PRIMARY_COLOURS or value in ImageColor.colormap or re.fullmatch("#[0-9a-f]{6}", value):
            return _PRIMARY_COLOURS.get(value) or ImageColor.getrgb(value)[:3], CLASSES.index(class_name)
    raise InputError(f"Cannot parse '{entry[:40]}' in the class mapping; {CLASS_MAP_HINT}.")
