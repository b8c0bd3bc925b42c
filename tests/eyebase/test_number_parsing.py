"""Typed numbers in a job's form and in a design's settings."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import eyeseg
from eyebase.errors import InputError
from eyeforge.cli import app
from eyeforge.jobs.forms import OptionField
from eyeseg.settings import parse_overrides
from glasses import Design
from tests.support.strategies import deterministic_settings

STEPS = OptionField("steps", "Steps", 10, bounds=(1, 10**7))
MINUTES = OptionField("minutes", "Minutes", 10.0, bounds=(0.01, 10_000))
THOUSANDS_SEPARATORS = st.sampled_from(["", ",", ".", " ", "\N{NARROW NO-BREAK SPACE}", "'", "_"])


@pytest.mark.parametrize(
    ("option", "text", "expected"),
    [
        *((STEPS, text, 3000) for text in ("3,000", "3.000", "3 000", "3000.0", "3,000.00", "3e3", " +3000 ")),
        *((MINUTES, text, 1.5) for text in ("1.5", "1,5", "1,50", "1.500")),
        *((MINUTES, text, 1234.5) for text in ("1,234.5", "1.234,5", "1 234,5")),
        (MINUTES, "3,000", 3000.0),
        (MINUTES, "0,500", 0.5),
        (MINUTES, "12,500", 12.5),  # 12500 is out of range
    ],
)
def test_a_form_parses_separators(option, text, expected):
    value = option.parse(text)
    assert value == expected and type(value) is type(expected)


@pytest.mark.parametrize("text", ["3,000", "3.000", "2,5", "1,2,3", "1 2", "nan", "1e999", "-", "five"])
def test_a_form_rejects_text_that_is_not_an_integer_in_range(text):
    with pytest.raises(InputError, match="whole number from 1 to 20"):
        OptionField("seeds", "Seeds", 3, bounds=(1, 20)).parse(text)


@deterministic_settings
@given(st.integers(1, 10**7), THOUSANDS_SEPARATORS)
def test_every_valid_integer_is_parsed(value, separator):
    assert STEPS.parse(f"{value:,}".replace(",", separator)) == value


@deterministic_settings
@given(st.integers(-6000, 6000), st.sampled_from(".,"), st.sampled_from("-\N{MINUS SIGN}\N{EN DASH}"))
def test_every_valid_design_setting_is_parsed(thousandths, separator, minus):
    text = f"{thousandths / 1000:.3f}".replace(".", separator).replace("-", minus)
    assert Design().with_settings([f"axis1={text}"]).axes == (thousandths / 1000,)


def test_counts_on_the_command_line_take_thousands_separators(monkeypatch, tmp_path):
    counts = []
    monkeypatch.setattr(eyeseg, "render_folder", lambda directory, count, *_: counts.append(count), raising=False)
    exit_codes = [
        CliRunner().invoke(app, ["render-eyes", "-o", str(tmp_path), "-n", n]).exit_code for n in ("3,000", "0", "1,5")
    ]
    assert exit_codes == [0, 2, 2] and counts == [3000]
    assert parse_overrides(["steps=3,000", "gradient=0.500"]) == {"steps": 3000, "gradient": 0.5}
