"""Each reader round-trips valid input. For any other input it returns a valid value or raises a one-line error."""

import base64
import json
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import glasses
from eyebase.files import WEIGHTS_DIRECTORY
from eyebase.images.image_files import decode_to_srgb
from glasses.design.controls import CONTROLS
from glasses.design.design import LENSES, MATERIALS, RIMS
from glasses.design.links import LINK_FRAGMENT
from tests.support.strategies import (
    EYE_MASK,
    JSON_VALUES,
    allow_eyeforge_error,
    corrupt_bytes,
    deterministic_settings,
    encode_array,
)

SUBSPACE_PATH = WEIGHTS_DIRECTORY / "subspace-render.safetensors"


@pytest.fixture(scope="module")
def temp_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


RESOLVED_DESIGN = glasses.TryOn().resolve(glasses.Design({"size": 0.4}, material="gold", arm_mm=140))


def assert_design_is_usable(models, design):
    assert np.isfinite(models.compute_latent(design)).all()
    assert glasses.from_link(glasses.to_link(design)).controls == design.controls


COLOURS = st.integers(0, 2**24 - 1).map("#{:06x}".format)
DESIGN_FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "controls": st.dictionaries(st.sampled_from(list(CONTROLS)), st.floats(-1, 1)),
        "axes": st.lists(st.floats(-6, 6), max_size=16).map(tuple),
        "material": st.sampled_from(MATERIALS),
        "rim": st.sampled_from(RIMS),
        "lens": st.sampled_from(LENSES),
        "colour": COLOURS,
        "tint": COLOURS,
        "darkness": st.floats(0, 1),
        "arm_mm": st.floats(110, 165),
        "shape": st.just(RESOLVED_DESIGN.shape),
    },
)


@deterministic_settings
@given(DESIGN_FIELDS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_valid_design_file_and_link_keep_every_field(fields, encoding):
    text = json.dumps(fields, default=vars)
    link = LINK_FRAGMENT + base64.urlsafe_b64encode(zlib.compress(text.encode())).decode()
    for design in (glasses.Design.from_bytes(text.encode(encoding), "design.json"), glasses.from_link(link)):
        assert vars(design) == vars(glasses.Design()) | fields
        assert glasses.from_link(glasses.to_link(design)) == design


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
@deterministic_settings
@given(arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))))
def test_lossless_photo_keeps_its_pixels(suffix, pixels):
    np.testing.assert_array_equal(decode_to_srgb(encode_array(pixels, suffix), f"photo{suffix}"), pixels)


@deterministic_settings
@given(st.floats(0.9, 1.1))
def test_valid_subspace_keeps_its_arrays(models, temp_directory, scale):
    expected = replace(models.subspace, mean=models.subspace.mean * scale)
    expected.save(temp_directory / "valid.safetensors")
    loaded = glasses.Subspace.load(temp_directory / "valid.safetensors")
    for name in ("mean", "basis", "spread", "control_paths", "template_coordinates"):
        np.testing.assert_equal(getattr(loaded, name), getattr(expected, name))


@deterministic_settings
@given(corrupt_bytes(RESOLVED_DESIGN.to_bytes()))
def test_corrupt_design_is_usable_or_rejected(models, data):
    with allow_eyeforge_error():
        assert_design_is_usable(models, glasses.Design.from_bytes(data, "design.json"))


@deterministic_settings
@given(st.sampled_from([*RESOLVED_DESIGN.to_json(), "prescription", "colour"]), JSON_VALUES)
def test_link_with_arbitrary_value_is_usable_or_rejected(models, name, value):
    payload = base64.urlsafe_b64encode(zlib.compress(json.dumps(RESOLVED_DESIGN.to_json() | {name: value}).encode()))
    with allow_eyeforge_error():
        assert_design_is_usable(models, glasses.from_link(LINK_FRAGMENT + payload.decode()))


@deterministic_settings
@given(corrupt_bytes(glasses.to_link(RESOLVED_DESIGN).encode()))
def test_corrupt_link_never_decodes_to_another_design(data):
    with allow_eyeforge_error():
        assert glasses.from_link(data.decode(errors="surrogateescape")) == RESOLVED_DESIGN


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".jpg", ".npy"])
@deterministic_settings
@given(st.data())
def test_corrupt_photo_is_decoded_or_rejected(suffix, data):
    contents = data.draw(corrupt_bytes(encode_array(EYE_MASK, suffix)))
    with allow_eyeforge_error():
        values = decode_to_srgb(contents, f"mask{suffix}")
        assert values.dtype == np.uint8 and values.shape[2:] in ((), (3,)) and values.size


def assert_subspace_is_usable_or_rejected(path):
    with allow_eyeforge_error():
        models = glasses.TryOn(subspace=path)
        design = glasses.Design(dict.fromkeys(models.subspace.control_paths, 0.5))
        assert np.isfinite(models.compute_latent(design)).all()
        assert models.product_shot(glasses.Design(), 64).shape[1] == 64


@pytest.mark.filterwarnings("ignore")
@deterministic_settings
@given(corrupt_bytes(SUBSPACE_PATH.read_bytes()))
def test_corrupt_subspace_is_usable_or_rejected(temp_directory, data):
    (temp_directory / "corrupt.safetensors").write_bytes(data)
    assert_subspace_is_usable_or_rejected(temp_directory / "corrupt.safetensors")


TENSOR_TRANSFORMS = [
    lambda x: x[..., :-1],
    lambda x: x[None],
    lambda x: x * 0,
    lambda x: x * 1e30,
    lambda x: -x,
    lambda x: x.astype(np.int8),
    lambda x: x.astype(np.float16),
    lambda x: x > 0,
]


@pytest.mark.filterwarnings("ignore")
@deterministic_settings
@given(
    st.sets(st.sampled_from(["mean", "basis", "spread", "variance", "control/size", "template/oval"]), max_size=2),
    st.sampled_from(TENSOR_TRANSFORMS),
    st.just({}) | st.dictionaries(st.sampled_from(["version", "engine", "labels", "model"]), JSON_VALUES, max_size=1),
)
def test_subspace_with_modified_contents_is_usable_or_rejected(temp_directory, names, transform, metadata_overrides):
    tensors = {
        name: np.ascontiguousarray(transform(x) if name in names else x) for name, x in load_file(SUBSPACE_PATH).items()
    }
    with safe_open(SUBSPACE_PATH, "numpy") as file:
        metadata = json.loads(file.metadata()["eyeforge.subspace"]) | metadata_overrides
    save_file(tensors, temp_directory / "modified.safetensors", {"eyeforge.subspace": json.dumps(metadata)})
    assert_subspace_is_usable_or_rejected(temp_directory / "modified.safetensors")
