"""The `Design` value, its validation and its JSON format."""

import itertools
import json
import math
import os
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from PIL import ImageColor

from eyebase.errors import InputError, LimitError, OutputError
from eyebase.files import write_file
from glasses.design.controls import CONTROLS
from glasses.design.prescription import Prescription
from glasses.design.quantities import parse_quantity, parse_sphere_power, validate_range, validate_temple_length
from glasses.design.shape import SHAPE_VECTOR_LENGTH

FORMAT_VERSION = 1
MAX_BYTES = 100_000
MAX_AXIS_VALUE = 6.0
MATERIALS = ("gloss", "matte", "tortoise", "crystal", "gold", "silver", "gunmetal")
COLOURED_MATERIALS = {"gloss": "#141315", "matte": "#1c1c1f", "crystal": "#e9d5c6"}  # with their default colours
RIMS = ("full", "half", "rimless", "browline", "double_bridge")
LENSES = ("clear", "tinted", "gradient", "mirror")
# The appearances that an engine can learn from coloured templates are TINTED and the keys of BASIS_COLOURS. Those
# colours are the corners of the RGB cube, inset because frames in photos never reach 0 or 255.
DEFAULT_APPEARANCE = "black"
TINTED = "tinted"
_BASIS_COLOUR_LEVELS = 20, 225
BASIS_COLOURS = dict(
    zip(
        (DEFAULT_APPEARANCE, "blue", "green", "cyan", "red", "magenta", "yellow", "white"),
        itertools.product(_BASIS_COLOUR_LEVELS, repeat=3),
        strict=True,
    )
)
MAX_COORDINATE_MM = 200
SOURCE_FRAME_SIZE = "frame_size"
SOURCE_PD = "pupillary_distance"
SIZE_SOURCES = SOURCE_FRAME_SIZE, SOURCE_PD
_TEXT_SETTINGS = "material", "colour", "rim", "lens", "tint"
# Maps each setting to the `Prescription` fields that it sets.
_PRESCRIPTION_SETTINGS = {
    "power": ["right", "left"],
    "power_right": ["right"],
    "power_left": ["left"],
    "index": ["index"],
}


@dataclass(frozen=True)
class SavedShape:
    """A shape vector in millimetres, and the slider values that produced it."""

    millimetres: Sequence[float]
    controls: Mapping[str, float]
    axes: Sequence[float]
    size_source: str | None = None  # one of SIZE_SOURCES; None if the millimetres are an estimate

    def __post_init__(self) -> None:
        if self.size_source is not None:
            _set_fields(self, size_source=_parse_choice("size_source", self.size_source, SIZE_SOURCES))
        _set_fields(self, millimetres=_validate_numbers("shape", self.millimetres, MAX_COORDINATE_MM))
        _set_fields(self, controls=_validate_controls(self.controls))
        _set_fields(self, axes=_validate_numbers("axes", self.axes, MAX_AXIS_VALUE))
        if (length := len(self.millimetres)) != SHAPE_VECTOR_LENGTH:
            raise InputError(
                f"shape.millimetres must have {SHAPE_VECTOR_LENGTH} numbers, got {length}; save the design again."
            )


_NESTED_FIELD_TYPES: dict[str, type] = {"shape": SavedShape, "prescription": Prescription}


@dataclass(frozen=True)
class Design:
    """A pair of glasses, independent of any photo. The constructor validates and normalizes every field."""

    controls: Mapping[str, float] = field(default_factory=dict)  # keys of CONTROLS, with values in [-1, 1]
    axes: Sequence[float] = ()  # standard deviations along the eigen-axes
    material: str = "gloss"
    colour: str | None = None  # None is the material's default
    rim: str = "full"
    lens: str = "clear"
    tint: str = "#4a4640"
    darkness: float = 0.75
    subspace: str | None = None  # the hash of the subspace that `axes` refer to
    shape: SavedShape | None = None  # None sizes the frame for each face
    arm_mm: float | None = None  # the temple length; None fits it to the face
    prescription: Prescription | None = None  # None is plano

    def __post_init__(self) -> None:
        _set_fields(self, controls=_validate_controls(self.controls))
        _set_fields(self, axes=_validate_numbers("axes", self.axes, MAX_AXIS_VALUE))
        _set_fields(self, darkness=validate_range("darkness", self.darkness, 0, 1))
        if self.arm_mm is not None:
            _set_fields(self, arm_mm=validate_temple_length(self.arm_mm))
        for name, field_type in _NESTED_FIELD_TYPES.items():
            if not isinstance(value := getattr(self, name), field_type | None):
                raise InputError(f"{name} must be a {field_type.__name__} or None, got {reprlib.repr(value)}.")
        for name, choices in (("material", MATERIALS), ("rim", RIMS), ("lens", LENSES)):
            _set_fields(self, **{name: _parse_choice(name, getattr(self, name), choices)})
        if not isinstance(self.subspace, str | None):
            raise InputError(f"subspace must be a hash string, got {reprlib.repr(self.subspace)}.")
        _set_fields(self, tint=_normalize_colour(self.tint))
        if self.colour is not None:
            _set_fields(self, colour=_normalize_colour(self.colour))

    @classmethod
    def from_json(cls, value: object) -> "Design":
        """Build a design from parsed JSON. A missing or null key takes its default; an unknown key is an error."""
        if not isinstance(value, dict):
            raise InputError(
                f'A design must be a JSON object such as {{"controls": {{"size": 0.4}}}}, got {reprlib.repr(value)}.'
            )
        settings = _omit_none(_normalize_keys(value).items())
        version = settings.pop("version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            is_newer = isinstance(version, int) and version > FORMAT_VERSION
            remedy = "upgrade Eyeforge" if is_newer else f"set version to {FORMAT_VERSION}"
            raise InputError(
                f"This design has version {reprlib.repr(version)}, but only {FORMAT_VERSION} is supported; {remedy}."
            )
        for name in settings:
            _parse_choice("design setting", name, [item.name for item in fields(cls)])
        for name in _NESTED_FIELD_TYPES.keys() & settings.keys():
            try:
                settings[name] = _NESTED_FIELD_TYPES[name](**_normalize_keys(settings[name]))
            except (TypeError, AttributeError) as error:
                raise InputError(f"The design's saved {name} is damaged; save the design again.") from error
        return cls(**settings)

    def to_json(self) -> dict[str, Any]:
        return {"version": FORMAT_VERSION} | asdict(self, dict_factory=_omit_none)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Design":
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_BYTES + 1), str(path))
        except OSError as error:
            raise InputError(f"Cannot open the design {path} ({error.strerror}); check the path.") from error

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "Design":
        """Parse JSON in UTF-8, UTF-16 or UTF-32. `name` identifies `data` in error messages."""
        if len(data) > MAX_BYTES:
            raise LimitError(f"{name} is over {MAX_BYTES // 1000} kB, so it is not a design; choose another file.")
        try:
            return cls.from_json(json.loads(data, object_pairs_hook=_reject_duplicate_keys))
        except UnicodeDecodeError as error:
            raise InputError(f"{name} is not a design; choose a .json file that Eyeforge saved.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON ({error}); correct it or save the design again.") from error

    def to_bytes(self) -> bytes:
        return json.dumps(self.to_json(), separators=(",", ":")).encode() + b"\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".json":  # also stops a mistyped path from overwriting a photo
            raise OutputError(f"A design's file name must end in .json, got {path}.")
        write_file(Path(path), self.to_bytes())

    @property
    def size_source(self) -> str | None:
        """One of `SIZE_SOURCES`, or None for estimated sizes. A slider change invalidates `SOURCE_FRAME_SIZE`."""
        shape = self.shape
        if shape is None or shape.size_source != SOURCE_FRAME_SIZE:
            return shape.size_source if shape else None
        is_unedited = _get_nonzero_sliders(self.controls, self.axes) == _get_nonzero_sliders(shape.controls, shape.axes)
        return SOURCE_FRAME_SIZE if is_unedited else None

    def get_requested_options(self) -> dict[str, str]:
        """Map the name of each option or control that differs from its default to the text `name=value`."""
        default = Design()
        names = *_TEXT_SETTINGS, "darkness", "prescription"
        values = {name: getattr(self, name) for name in names if getattr(self, name) != getattr(default, name)}
        values |= {name: value for name, value in self.controls.items() if value}
        return {name: f"{name}={value}" for name, value in values.items()}

    def compute_colour_weights(self) -> dict[str, float]:
        """Return the trilinear interpolation weights of the frame's colour over `BASIS_COLOURS`."""
        low, high = _BASIS_COLOUR_LEVELS
        rgb = parse_colour(self.colour or DEFAULT_APPEARANCE)
        fractions = [min(max((level - low) / (high - low), 0), 1) for level in rgb]
        return {
            name: math.prod(t if level == high else 1 - t for level, t in zip(corner, fractions, strict=True))
            for name, corner in BASIS_COLOURS.items()
        }

    def with_settings(self, settings: Sequence[str]) -> "Design":
        """Return a copy with `settings` such as `size=0.5`, `axis3=-1`, `material=gold` or `power=-2.25` applied."""
        values = self.to_json()
        controls = dict(self.controls)
        axes = list(self.axes)
        for setting in settings:
            name, equals, text = (part.strip() for part in setting.partition("="))
            if not equals:
                raise InputError(f"'{setting}' has no value; write a setting as size=0.5.")
            name = _normalize_name(name)
            if name in _TEXT_SETTINGS:
                values[name] = text
            elif name == "darkness":
                values[name] = parse_quantity(text)
            elif name in _PRESCRIPTION_SETTINGS:
                eye = name.partition("_")[2] or None
                number = parse_quantity(text) if name == "index" else parse_sphere_power(text, eye)
                changes = dict.fromkeys(_PRESCRIPTION_SETTINGS[name], number)
                values["prescription"] = values.get("prescription", {}) | changes
            elif name.startswith("axis") and name[4:].isdecimal() and 0 < int(name[4:]) < 1000:
                axes += [0.0] * (int(name[4:]) - len(axes))
                axes[int(name[4:]) - 1] = parse_quantity(text)
            else:
                valid_names = [*CONTROLS, "axisN", *_TEXT_SETTINGS, "darkness", *_PRESCRIPTION_SETTINGS]
                _parse_choice("control", name, valid_names)
                controls[name] = parse_quantity(text)
        return Design.from_json(values | {"controls": controls, "axes": axes})


def parse_colour(colour: str) -> tuple[int, ...]:
    """Return the (red, green, blue) levels, from 0 to 255, of a CSS colour."""
    try:
        return ImageColor.getrgb(colour)[:3]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{reprlib.repr(colour)} is not a colour; give a CSS name or a code such as #8a2f3b."
        ) from error


def _get_nonzero_sliders(controls: Mapping[str, float], axes: Sequence[float]) -> dict[object, float]:
    return {key: value for key, value in [*controls.items(), *enumerate(axes)] if value}


def _set_fields(instance: object, **values: object) -> None:
    """Assign fields of a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("an object has a duplicate key")
    return dict(pairs)


def _omit_none(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in items if value is not None}


def _normalize_name(name: str) -> str:
    """Return the canonical spelling of a key or choice: ` Double-Bridge ` is `double_bridge`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower()).replace("color", "colour")


def _normalize_keys(values: Mapping[Any, Any]) -> dict[str, Any]:
    normalized = {}
    for key, value in values.items():
        if (name := _normalize_name(str(key))) in normalized:
            raise InputError(f"The design gives {reprlib.repr(name)} twice; remove one of them.")
        normalized[name] = value
    return normalized


def _normalize_colour(colour: str) -> str:
    colour = "".join(colour.lower().split()) if isinstance(colour, str) else colour
    parse_colour(colour)
    return colour


def _parse_choice(category: str, value: object, choices: Collection[str]) -> str:
    """Return the member of `choices` that `value` names."""
    if not isinstance(value, str) or (name := _normalize_name(value)) not in choices:
        raise InputError(f"There is no {category} called {reprlib.repr(value)}; choose from {', '.join(choices)}.")
    return name


def _validate_numbers(name: str, values: Any, max_magnitude: float) -> tuple[float, ...]:
    if isinstance(values, str | dict) or not isinstance(values, Collection):
        raise InputError(f"{name} cannot be {reprlib.repr(values)}; give a list of numbers.")
    return tuple(validate_range(f"A value of {name}", value, -max_magnitude, max_magnitude) for value in values)


def _validate_controls(values: object) -> dict[str, float]:
    if not isinstance(values, Mapping):
        raise InputError(f'controls cannot be {reprlib.repr(values)}; give names and numbers, such as {{"size": 0.4}}.')
    return {
        _parse_choice("control", name, CONTROLS): validate_range(name, value, -1, 1)
        for name, value in _normalize_keys(values).items()
    }
