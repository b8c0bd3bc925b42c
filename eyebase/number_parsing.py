"""Parse typed numbers with a decimal point or comma, and with or without thousands separators."""

import math
import re
import unicodedata

from eyebase.errors import InputError

MAX_ECHO_LENGTH = 40  # characters of rejected text that an error message repeats
_SUBSTITUTIONS = str.maketrans(
    dict.fromkeys(map(chr, [*range(0x2010, 0x2016), 0x2212]), "-")
    | {"\N{MIDDLE DOT}": ".", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "½": ".5", "¼": ".25", "¾": ".75"}
)
_UNGROUPED = re.compile(r"(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?")
_GROUPED = re.compile(r"(?!0)(\d{1,3}([,. '_])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d*))?")


def normalize_text(text: str) -> str:
    """Return `text` in lower case, with single spaces, and ASCII for typographic dashes and full-width characters."""
    return " ".join(unicodedata.normalize("NFKC", text.translate(_SUBSTITUTIONS)).lower().split())


def parse_number(text: str, max_magnitude: float = math.inf) -> float:
    """Return the finite value of text such as `0,5`, `-2.25`, `3,000`, `1.234,5` or `1e-3`.

    A single point is a decimal point. `1,500` is 1500 unless that exceeds `max_magnitude`, and then 1.5.
    """
    ungrouped, grouped = _parse_candidates(text)
    if grouped is not None and (ungrouped is None or ("," in text and abs(grouped) <= max_magnitude)):
        return grouped
    if ungrouped is None:
        raise InputError(f"{text[:MAX_ECHO_LENGTH]!r} is not a number; write one such as 0.5.")
    return ungrouped


def parse_integer(text: str) -> int:
    """Return the value of text such as `3000`, `3,000`, `3.000` or `3 000`."""
    ungrouped, grouped = _parse_candidates(text)
    value = ungrouped if grouped is None else grouped
    if value is None or not value.is_integer():
        raise InputError(f"{text[:MAX_ECHO_LENGTH]!r} is not an integer; write one such as 3000.")
    return int(value)


def _parse_candidates(text: str) -> tuple[float | None, float | None]:
    """Return the values of `text` without and with thousands separators; each is None if it does not apply."""
    text = normalize_text(text)
    sign, digits = (text[0], text[1:].lstrip()) if text.startswith(("+", "-")) else ("", text)
    ungrouped = grouped = math.nan
    if _UNGROUPED.fullmatch(digits):
        ungrouped = float(sign + digits.replace(",", "."))
    if match := _GROUPED.fullmatch(digits):
        grouped = float(f"{sign}{match[1].replace(match[2], '')}.{match[3] or 0}")
    return ungrouped if math.isfinite(ungrouped) else None, grouped if math.isfinite(grouped) else None
