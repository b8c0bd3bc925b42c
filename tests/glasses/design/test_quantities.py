"""Parsing of pupillary distances, sphere powers and frame sizes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyebase.errors import InputError
from glasses import Design, Prescription
from glasses.design.quantities import parse_frame_size, parse_pupillary_distance, parse_sphere_power
from tests.support.strategies import deterministic_settings


@pytest.mark.parametrize(
    ("text", "millimetres"),
    [
        *((text, 63) for text in ("63", " 63mm ", "31/32", "31,5 / 31,5 mm", "6.3 cm", "63/60", "\uff16\uff13", 63)),
        *((text, 63.5) for text in ("63,5", "63½", "PD: 63.5", "P.D. = 63.5 OU", "IPD63.5", "63.5 mm", "63.5\u00a0MM")),
    ],
)
def test_parse_pupillary_distance_accepts_common_notations(text, millimetres):
    assert parse_pupillary_distance(text).total_mm == pytest.approx(millimetres)


@pytest.mark.parametrize(
    "text", ["6.3", "630", "31", "-63", "sixty", "", "nan", "31/32/33", "63/20", True, float("nan")]
)
def test_invalid_pupillary_distance_reports_range(text):
    with pytest.raises(InputError, match="45 to 80"):
        parse_pupillary_distance(text)


@pytest.mark.parametrize(("text", "message"), [("10/53", "right eye's.*20 to 45"), ("R31 R32", "not a pupillary")])
def test_invalid_monocular_distances_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_pupillary_distance(text)


PROPERTY_SETTINGS = settings(deterministic_settings, max_examples=300)
DECIMAL_SEPARATORS = st.sampled_from(".,")
MONOCULAR_MM = st.integers(50, 78).map(lambda half_mm: half_mm / 2)
MONOCULAR_FORMATS = [
    *("{r}/{l}", "{r} / {l} mm", "{r} {l}", "{r}, {l}", "{r}-{l}", "{r}mm+{l}mm", "PD {r}/{l}", "R/L: {r}/{l}"),
    *("R{r} L{l}", "L{l} R{r}", "R: {r}, L: {l}", "r{r}/l{l}", "R{r}L{l}", "{r}R {l}L", "{l} (L) {r} (R)"),
    *("OD {r} OS {l}", "O.S. {l} O.D. {r}", "RE {r} mm LE {l} mm", "Right {r}; left {l}", "OD {r} OG {l}"),
]


@pytest.mark.parametrize("text_format", MONOCULAR_FORMATS)
@settings(PROPERTY_SETTINGS, max_examples=25)
@given(MONOCULAR_MM, MONOCULAR_MM, DECIMAL_SEPARATORS)
def test_valid_monocular_distances_are_parsed_for_each_eye(text_format, right_mm, left_mm, separator):
    right, left = (f"{value:g}".replace(".", separator) for value in (right_mm, left_mm))
    assert parse_pupillary_distance(text_format.format(r=right, l=left)) == (right_mm, left_mm)


@PROPERTY_SETTINGS
@given(st.integers(-48, 32), st.sampled_from([".", ",", ""]), st.sampled_from(["{}", "{} D", "SPH {}", "OD: {} DS"]))
def test_every_valid_power_is_parsed(quarter_dioptres, separator, text_format):
    text = text_format.format(f"{quarter_dioptres / 4:+.2f}".replace(".", separator))
    assert Prescription.parse(text) == Prescription(right=quarter_dioptres / 4)


@PROPERTY_SETTINGS
@given(st.integers(36, 66), st.integers(12, 28), st.integers(110, 165), st.sampled_from(["-", " ", "□", " / ", "[]"]))
def test_every_valid_frame_size_is_parsed(lens_width, bridge, temple_length, separator):
    assert parse_frame_size(f"{lens_width}{separator}{bridge}-{temple_length}") == (lens_width, bridge, temple_length)


@pytest.mark.parametrize(
    ("text", "dioptres"),
    [
        *((text, -2.25) for text in ("-2,25", "\u22122.25", "\u2013 2.25", "-2.25 D", "SPH -2.25", "-2,25 dpt")),
        *((text, 0) for text in ("", "0", "0.00", "Plano", "PL", "Pl.", "∞", "000", "±0.00", "plano DS")),
        *((text, -1.75) for text in ("-175", "-175 DS", "1.75-", "-1·75", "S-1.75", "-1,750", "-1.75 sphere")),
        ("+050", 0.5),
        ("-75", -0.75),
        ("-1000", -10),
        ("-10", -10),
        ("+.75", 0.75),
    ],
)
def test_parse_sphere_power_accepts_common_notations(text, dioptres):
    assert parse_sphere_power(text) == dioptres


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2.25", "no sign"),
        ("175", "no sign"),
        ("-22", "-12 to 8"),
        ("-2250", "-12 to 8"),
        ("OS -2", "not a sphere"),
        ("+2-", "not a sphere"),
        ("+9", "-12 to 8"),
        ("-2 -0.5 x90", "-12 to"),
    ],
)
def test_ambiguous_or_out_of_range_power_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        Prescription.parse(text)


@pytest.mark.parametrize("text", ["52-18-140", "52□18 140", "52 18 140", "52[]18-140mm", "52o18 140", "52,18,140"])
def test_parse_frame_size_accepts_common_separators(text):
    assert parse_frame_size(text) == (52, 18, 140)


def test_parse_frame_size_accepts_missing_temple_length():
    assert parse_frame_size("52.5/18") == (52.5, 18, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [("18-52-140", "36 to 66"), ("52-08-140", "12 to 28"), ("52-18-240", "110 to 165"), ("52", "36 to")],
)
def test_invalid_frame_size_reports_range(text, message):
    with pytest.raises(InputError, match=message):
        parse_frame_size(text)


@PROPERTY_SETTINGS
@given(
    st.text("0123456789.,/+-\u2212□ mcd\u0663²e", max_size=12),
    st.sampled_from([parse_pupillary_distance, parse_sphere_power, parse_frame_size]),
)
def test_arbitrary_text_is_parsed_or_raises_one_line_error(text, parse):
    try:
        assert parse(text) == parse(f" {text} ")
    except InputError as error:
        assert "\n" not in str(error)


def test_prescription_settings_round_trip_through_json():
    design = Design().with_settings(["power=-2,25", "power_left=+1", "index=1,670"])
    assert design.prescription == Prescription(-2.25, 1, 1.67)
    assert Design.from_json(design.to_json()) == design
