"""Parsing and validation of designs."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyebase.errors import InputError
from eyebase.images.image_files import encode_image
from glasses import Design
from tests.support.strategies import deterministic_settings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_accepts_unicode_encodings_and_crlf(tmp_path, encoding):
    path = tmp_path / "design.json"
    path.write_text('{\r\n"version": 1, "controls": {"size": 0.4}}\r\n', encoding)
    assert Design.load(path) == Design({"size": 0.4})


def test_with_settings_normalizes_names_and_numbers():
    design = Design().with_settings(
        ["Size = 0,5", "cat-eye=\N{MINUS SIGN}1", "axis2=1", "color=Navy", "rim=double-bridge"]
    )
    assert design == Design({"size": 0.5, "cat_eye": -1}, [0, 1], colour="navy", rim="double_bridge")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"controls": {"sise": 1}}, "no control called 'sise'; choose from size"),
        ({"controls": {"size": 2}}, "from -1 to 1"),
        ({"controls": {"size": float("nan")}}, "from -1 to 1"),
        ({"controls": {"size": "0.4"}}, "give a number"),
        ({"material": "wood"}, "choose from gloss"),
        ({"colour": "sparkly"}, "not a colour"),
        ({"size": 0.4}, "no design setting"),
        ({"version": 2}, "upgrade"),
        ({"shape": {"millimetres": [1]}}, "damaged"),
        ([], "JSON object"),
    ],
)
def test_from_json_reports_invalid_value(value, message):
    with pytest.raises(InputError, match=message):
        Design.from_json(value)


@pytest.mark.parametrize("text", ['{"controls": {"size": 1, "size": -1}}', '{"controls": ', "[" * 5000])
def test_load_rejects_invalid_json(tmp_path, text):
    (tmp_path / "design.json").write_text(text)
    with pytest.raises(InputError, match="not valid JSON"):
        Design.load(tmp_path / "design.json")


DESIGN_KEYS = st.sampled_from([*Design().to_json(), "colour", "shape", "subspace", "size", "millimetres", "gold"])
DESIGN_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | DESIGN_KEYS | st.text(max_size=4),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(DESIGN_KEYS, children, max_size=3),
    max_leaves=6,
)


@settings(deterministic_settings, max_examples=300)
@given(st.dictionaries(DESIGN_KEYS, DESIGN_VALUES, max_size=2))
def test_arbitrary_json_is_rejected_or_round_trips(value):
    try:
        design = Design.from_json(value)
    except InputError:
        return
    assert Design.from_json(json.loads(json.dumps(design.to_json()))) == design


@pytest.mark.parametrize("transform_name", [str.upper, str.title, " {} ".format, lambda name: name.replace("_", "-")])
def test_load_ignores_case_and_surrounding_whitespace(tmp_path, transform_name):
    names = {"material": "tortoise", "rim": "double_bridge", "lens": "tinted", "colour": "navy", "tint": "#8a2f3b"}
    contents = {transform_name(key): transform_name(value) for key, value in names.items()} | {
        "controls": {transform_name("cat_eye"): 0.5}
    }
    (tmp_path / "design.json").write_text(json.dumps(contents))
    assert Design.load(tmp_path / "design.json").to_json() == Design({"cat_eye": 0.5}, **names).to_json()


def test_from_json_rejects_two_spellings_of_one_key():
    with pytest.raises(InputError, match="'colour' twice"):
        Design.from_json({"colour": "red", "Color": "blue"})


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_from_bytes_rejects_image_without_codec_error(portrait, suffix):
    with pytest.raises(InputError, match=rf"^me\{suffix} is not a design; choose a \.json file"):
        Design.from_bytes(encode_image(portrait[:64, :64], suffix), f"me{suffix}")
