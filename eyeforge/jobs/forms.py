"""The fields of a job's form, their validation, and the submitted request."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from eyebase.errors import InputError
from eyebase.number_parsing import MAX_ECHO_LENGTH, parse_integer, parse_number

_MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True)
class OptionField:
    """A choice if it has `choices`, a number if it has `bounds`, and otherwise free text.

    A number is a float if `default` is a float, and otherwise an integer. It is optional if `default` is empty.
    """

    name: str
    label: str
    default: str | int | float = ""
    choices: Mapping[str, str] = field(default_factory=dict)  # value -> label
    bounds: tuple[float, float] | None = None  # inclusive
    hint: str = ""

    def parse(self, value: object) -> str | int | float:
        """Return the validated `value`, or the default for None. Raise `InputError` if it is invalid."""
        text = str(self.default if value is None else value).strip()
        if self.bounds and (text or self.default != ""):
            return self._parse_bounded_number(text, *self.bounds)
        if self.choices and text not in self.choices:
            raise self._create_error(text, f"choose from {', '.join(self.choices)}")
        if len(text) > _MAX_TEXT_LENGTH or not text.isprintable():
            raise InputError(
                f"'{self.label}' must be at most {_MAX_TEXT_LENGTH:,} printable characters; type it again."
            )
        return text

    def _parse_bounded_number(self, text: str, min_value: float, max_value: float) -> int | float:
        is_integer = not isinstance(self.default, float)
        try:
            value = parse_integer(text) if is_integer else parse_number(text, max(-min_value, max_value))
        except InputError:
            value = math.nan
        if not min_value <= value <= max_value:
            type_name = "whole number" if is_integer else "number"
            raise self._create_error(text, f"give a {type_name} from {min_value:g} to {max_value:g}")
        return value

    def _create_error(self, text: str, remedy: str) -> InputError:
        return InputError(f"'{self.label}' cannot be '{text[:MAX_ECHO_LENGTH]}'; {remedy}.")


@dataclass(frozen=True)
class UploadField:
    name: str
    label: str
    hint: str = ""
    accepts: Literal["files", "file", "photos", "frames"] = "files"  # "frames" are traced on upload
    path_placeholder: str = ""  # if set, the app's owner may type a path or Hub id instead of uploading
    max_bytes: float = math.inf  # per file, for a format whose reader accepts less than `JobLimits` does


@dataclass(frozen=True)
class JobRequest:
    """A submitted form. Under each upload field's name, `options` holds the typed path or Hub id, if any."""

    input_directory: Path
    options: Mapping[str, Any]
    public: bool = False  # whether a public visitor submitted it

    def list_files(self, field_name: str) -> list[Path]:
        return sorted(path for path in (self.input_directory / field_name).rglob("*") if path.is_file())

    def get_dataset_source(self, field_name: str) -> Path | None:
        """Return the field's directory or ZIP file, or None if the field is empty."""
        files, typed_source = self._get_field_values(field_name)
        if not any(path.suffix.lower() == ".zip" for path in files):
            return self.input_directory / field_name if files else Path(typed_source) if typed_source else None
        if len(files) > 1:
            raise InputError(f"The {field_name} are a ZIP and other files; give one ZIP, or the files themselves.")
        return files[0]

    def get_model_source(self, field_name: str) -> Path | str | None:
        """Return the field's uploaded file, its typed path or Hub id, or None if the field is empty."""
        files, typed_source = self._get_field_values(field_name)
        return files[0] if files else typed_source or None

    def _get_field_values(self, field_name: str) -> tuple[list[Path], str]:
        """Return the uploaded files and the typed text, which are mutually exclusive."""
        files = self.list_files(field_name)
        typed_source = self.options.get(field_name, "")
        if files and typed_source:
            raise InputError(f"There is both an upload and a typed name for the {field_name}; remove one of them.")
        return files, typed_source
