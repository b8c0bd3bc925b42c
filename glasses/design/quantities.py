"""Parses and validates pupillary distances, sphere powers and frame sizes, in the notations that opticians use."""

import re
from numbers import Real
from typing import Any, NamedTuple, cast

from eyebase.errors import InputError
from eyebase.number_parsing import MAX_ECHO_LENGTH, normalize_text, parse_number

PD_RANGE_MM = 45.0, 80.0
MONOCULAR_PD_RANGE_MM = 20.0, 45.0
LENS_WIDTH_RANGE_MM = 36.0, 66.0
BRIDGE_RANGE_MM = 12.0, 28.0
TEMPLE_LENGTH_RANGE_MM = 110.0, 165.0
_MAX_NEAR_PD_DIFFERENCE_MM = 6.0  # a prescription's "63/60" gives the distance PD and the near PD
_MAX_QUANTITY = 999  # no quantity of a frame reaches 1000, so the comma in "1,586" is a decimal comma
_DIGITS = r"(?:\d{1,4}(?:[.,]\d{0,8})?|[.,]\d{1,8})"
_EYE_LABELS = {"right": r"(?:right|r\.?e|o\.?d|r)\.?", "left": r"(?:left|l\.?e|o\.?[sg]|l)\.?"}
_SPHERE_AFFIXES = re.compile(r"^(sphere|sph|s)\.? ?[:=]? ?| ?(d\.? ?s|dpt|diopt(er|re)s?|d|sphere|sph)\.?$")
_PLANO = re.compile(r"((pl|plan|plano|∞|(±|\+/?-) ?0+([.,]0*)?)\.?)?")
_PD_AFFIXES = re.compile(r"\b(i?p\.?d|o\.?u)(?![a-z])\.?|(?<![a-z])[mc]m\b\.?|[:=()]")
_PD_SEPARATOR = r"(?: ?[/+;|-] ?|,? )"


class SizeMarking(NamedTuple):
    """The sizes printed inside a frame's temple, in millimetres."""

    lens_width: float
    bridge: float
    temple_length: float | None = None


class PupillaryDistance(NamedTuple):
    """The monocular distances: from the middle of the bridge to the wearer's right and left pupil."""

    right_mm: float
    left_mm: float

    @classmethod
    def from_total(cls, total_mm: float) -> "PupillaryDistance":
        return cls(total_mm / 2, total_mm / 2)

    @property
    def total_mm(self) -> float:
        return self.right_mm + self.left_mm


PdInput = float | str | PupillaryDistance


def validate_range(name: str, value: Any, low: float, high: float, unit: str = "") -> float:
    """Return `value` as a float. Raise `InputError`, naming it `name`, unless it is a number in [`low`, `high`]."""
    if isinstance(value, bool) or not isinstance(value, float | Real) or not low <= cast(float, value) <= high:
        value_text = f"{value:g}" if isinstance(value, float) else repr(value)[:MAX_ECHO_LENGTH]
        raise InputError(f"{name} cannot be {value_text}; give a number from {low:g} to {high:g}{unit}.")
    return float(value)


def parse_quantity(text: str) -> float:
    return parse_number(text, _MAX_QUANTITY)


def parse_sphere_power(text: str, eye: str | None = None) -> float:
    """Return the sphere power in dioptres of text such as `-2,25`, `+1.50 DS`, `-175`, `Pl.` or `∞`.

    Only zero may omit its sign. If `eye` is "right" or "left", the text may start with that eye's label, such as `OD`.
    """
    value = normalize_text(text)
    if eye:
        value = re.sub(rf"^{_EYE_LABELS[eye]} ?[:=]? ?", "", value)
    value = _SPHERE_AFFIXES.sub("", value)
    if _PLANO.fullmatch(value):
        return 0.0
    match = re.fullmatch(rf"([+-]?) ?({_DIGITS}) ?([+-]?)", value)
    if not match or (match[1] and match[3]):
        raise InputError(f"{text[:MAX_ECHO_LENGTH]!r} is not a sphere power; write one from -12 to +8, such as -2.25.")
    sign = match[1] or match[3]
    digits = match[2]
    dioptres = parse_quantity(digits)
    if digits.isdecimal() and (len(digits) > 2 or dioptres in (25, 50, 75)):  # hundredths, with the point omitted
        dioptres /= 100
    if dioptres and not sign:
        raise InputError(
            f"The power {digits} has no sign; write -{digits} for short sight or +{digits} for long sight."
        )
    return -dioptres if sign == "-" and dioptres else dioptres


def parse_pupillary_distance(value: PdInput) -> PupillaryDistance:
    """Validate millimetres, or parse text such as `63,5`, `6.3 cm`, `31/32` (right eye first) or `L32 R31`."""
    distances = _parse_distances(value) if isinstance(value, str) else value
    total_mm = distances.total_mm if isinstance(distances, PupillaryDistance) else distances
    total_mm = validate_range("A pupillary distance", total_mm, *PD_RANGE_MM, " millimetres")
    if not isinstance(distances, PupillaryDistance):
        return PupillaryDistance.from_total(total_mm)
    for eye, distance_mm in zip(_EYE_LABELS, distances, strict=True):
        validate_range(f"The {eye} eye's pupillary distance", distance_mm, *MONOCULAR_PD_RANGE_MM, " millimetres")
    return distances


def _parse_distances(text: str) -> float | PupillaryDistance:
    normalized = normalize_text(text)
    mm_per_unit = 10 if "cm" in normalized else 1
    value = " ".join(_PD_AFFIXES.sub(" ", normalized).split())
    if re.fullmatch(_DIGITS, value):
        return parse_quantity(value) * mm_per_unit
    right = rf"(?P<right>{_DIGITS})"
    left = rf"(?P<left>{_DIGITS})"
    right_label, left_label = _EYE_LABELS.values()
    separator = rf"(?:{_PD_SEPARATOR}|,)?"
    for pattern in (
        rf"{right}{_PD_SEPARATOR}{left}",
        rf"{right_label} ?/ ?{left_label} ?{right}{_PD_SEPARATOR}{left}",
        rf"{right_label} ?{right}{separator}{left_label} ?{left}",
        rf"{left_label} ?{left}{separator}{right_label} ?{right}",
        rf"{right} ?{right_label}{separator}{left} ?{left_label}",
        rf"{left} ?{left_label}{separator}{right} ?{right_label}",
    ):
        if match := re.fullmatch(pattern, value):
            first, second = (parse_quantity(match[eye]) * mm_per_unit for eye in _EYE_LABELS)
            is_far_and_near = first >= PD_RANGE_MM[0] and 0 < first - second <= _MAX_NEAR_PD_DIFFERENCE_MM
            return first if is_far_and_near else PupillaryDistance(first, second)
    raise InputError(
        f"{text[:MAX_ECHO_LENGTH]!r} is not a pupillary distance; "
        f"give {PD_RANGE_MM[0]:g} to {PD_RANGE_MM[1]:g} millimetres, as 63, 31/32 or R31 L32."
    )


def parse_frame_size(text: str) -> SizeMarking:
    """Parse text such as `52-18-140` or `52□18 140`. Any non-digits separate the sizes; the third is optional."""
    size = r"(\d{2}(?:[.,]\d(?!\d))?)"
    separator = r"\D{1,5}"
    match = re.fullmatch(rf"{size}{separator}{size}(?:{separator}(\d{{3}}))? ?(?:mm)?", normalize_text(text))
    if not match:
        raise InputError(
            f"{text[:MAX_ECHO_LENGTH]!r} is not a frame's size; write lens width (36 to 66), bridge (12 to 28) "
            "and arm length (110 to 165), as 52-18-140."
        )
    lens_width = validate_range("A lens width", parse_quantity(match[1]), *LENS_WIDTH_RANGE_MM, " millimetres")
    bridge = validate_range("A bridge", parse_quantity(match[2]), *BRIDGE_RANGE_MM, " millimetres")
    return SizeMarking(lens_width, bridge, validate_temple_length(parse_quantity(match[3])) if match[3] else None)


def validate_temple_length(length_mm: float) -> float:
    return validate_range("An arm length", length_mm, *TEMPLE_LENGTH_RANGE_MM, " millimetres")
