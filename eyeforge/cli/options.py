"""Option types that several commands share."""

from typing import Any

import typer

from eyebase.errors import InputError
from eyebase.number_parsing import parse_integer


def create_count_option(*names: str, help: str) -> Any:
    """Return an option for an integer of 1 or more, which may have thousands separators."""
    return typer.Option(*names, help=help, metavar="N", parser=_parse_count)


def _parse_count(value: str | int) -> int:
    try:
        count = parse_integer(str(value))
    except InputError as error:
        raise typer.BadParameter(str(error)) from error
    if count < 1:
        raise typer.BadParameter(f"it must be 1 or more, got {count}.")
    return count
