"""Property tests of the eye data readers. The examples are seeded."""

import io
import json
import math
import zipfile

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from eyeseg import Dataset
from eyeseg.data import unityeyes
from eyeseg.data.classmap import ClassMap
from eyeseg.data.decoding import decode_image, decode_mask
from tests.support.strategies import (
    EYE_MASK,
    JSON_VALUES,
    allow_eyeforge_error,
    corrupt_bytes,
    deterministic_settings,
    encode_array,
)


def create_zip(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


@pytest.fixture(scope="module")
def zip_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".jpg", ".npy"])
@deterministic_settings
@given(st.data())
def test_corrupt_mask_is_decoded_or_rejected(suffix, data):
    file = data.draw(corrupt_bytes(encode_array(EYE_MASK, suffix)))
    with allow_eyeforge_error():
        values = decode_mask(file, f"mask{suffix}")
        assert values.dtype == np.uint8 and values.shape[2:] in ((), (3,)) and values.size


@pytest.mark.filterwarnings("ignore")
@deterministic_settings
@given(arrays.arrays(arrays.scalar_dtypes(), st.sampled_from([(6, 5), (6, 5, 3), (6, 5, 1), (5, 6), (6,), ()])))
def test_arbitrary_array_gives_a_valid_mask_or_is_rejected(zip_directory, values):
    (zip_directory / "any.zip").write_bytes(
        create_zip(
            {"images/a.png": encode_array(EYE_MASK[:6, :5], ".png"), "labels/a.npy": encode_array(values, ".npy")}
        )
    )
    with allow_eyeforge_error():
        for _, image, mask in Dataset.open(zip_directory / "any.zip").read_pairs(print):
            assert mask.shape == image.shape and mask.max() <= 3


CIRCLE_POINTS = [
    f"({12 + 8 * np.cos(angle):.2f}, {12 + 8 * np.sin(angle):.2f}, 9.0)" for angle in np.arange(8) * np.pi / 4
]
ARBITRARY_POINTS = st.lists(st.tuples(st.floats(), st.floats(0, 24), st.floats()).map(str), max_size=4)


@deterministic_settings
@given(
    st.just(CIRCLE_POINTS) | ARBITRARY_POINTS | JSON_VALUES,
    st.just(CIRCLE_POINTS) | ARBITRARY_POINTS | JSON_VALUES,
    st.just("0.1") | JSON_VALUES,
)
def test_arbitrary_unityeyes_record_gives_a_valid_mask_or_is_rejected(eyelids, iris, pupil_size):
    record = {"interior_margin_2d": eyelids, "iris_2d": iris, "eye_details": {"pupil_size": pupil_size}}
    with allow_eyeforge_error():
        mask = unityeyes.draw_mask(json.dumps(record).encode(), "1.json", EYE_MASK.shape)
        assert mask.shape == EYE_MASK.shape and mask.max() <= 3


@deterministic_settings
@given(
    corrupt_bytes(
        create_zip({"images/a.png": encode_array(EYE_MASK * 60, ".png"), "masks/a.png": encode_array(EYE_MASK, ".png")})
    )
)
def test_corrupt_archive_never_gives_a_different_mask(zip_directory, data):
    (zip_directory / "damaged.zip").write_bytes(data)
    with allow_eyeforge_error():
        for _, _, mask in Dataset.open(zip_directory / "damaged.zip").read_pairs(print):
            assert np.array_equal(mask, EYE_MASK)


@deterministic_settings
@given(
    st.lists(
        st.lists(
            st.sampled_from(["..", "/", "\\", "masks", "images", "a", "_mask", ".png", " "]), min_size=1, max_size=6
        ),
        max_size=4,
    )
)
def test_item_names_are_unique_and_have_no_path_separator(zip_directory, names):
    (zip_directory / "names.zip").write_bytes(
        create_zip({"".join(name) + ".png": encode_array(EYE_MASK, ".png") for name in names})
    )
    with allow_eyeforge_error():
        item_names = [item.name for item in Dataset.open(zip_directory / "names.zip").items]
        assert len(set(item_names)) == len(item_names) and not any(set(name) & set("/\\") for name in item_names)


SHAPES = st.tuples(st.integers(2, 9), st.integers(2, 9))
LABEL_MAPS = arrays.arrays(np.uint8, SHAPES, elements=st.integers(0, 3))


def read_zip_pairs(directory, files, classes=None):
    (directory / "valid.zip").write_bytes(create_zip(files))
    return list(Dataset.open(directory / "valid.zip", classes=classes).read_pairs(pytest.fail))


@deterministic_settings
@given(arrays.arrays(np.uint8, SHAPES), st.sampled_from([".png", ".tif", ".bmp", ".npy"]))
def test_valid_mask_file_keeps_its_values(values, suffix):
    assert np.array_equal(decode_mask(encode_array(values, suffix), f"mask{suffix}"), values)


@deterministic_settings
@given(arrays.arrays(np.uint16, SHAPES.map(lambda shape: (*shape, 3))), st.sampled_from([".png", ".tif"]))
def test_valid_16_bit_rgb_file_keeps_its_values(rgb, suffix):
    assert np.array_equal(decode_image(cv2.imencode(suffix, rgb[..., ::-1])[1].tobytes(), f"a{suffix}"), rgb)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".png", ".tif"])
@deterministic_settings
@given(st.data())
def test_corrupt_16_bit_rgb_mask_is_decoded_or_rejected(suffix, data):
    file = data.draw(corrupt_bytes(cv2.imencode(suffix, np.dstack([EYE_MASK.astype(np.uint16)] * 3))[1].tobytes()))
    with allow_eyeforge_error():
        values = decode_mask(file, f"mask{suffix}")
        assert values.dtype == np.uint8 and values.shape[2:] in ((), (3,)) and values.size


@deterministic_settings
@given(LABEL_MAPS, arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes())
def test_valid_array_is_accepted_as_a_mask(zip_directory, expected, dtype):
    files = {
        "images/a.png": encode_array(expected * 60, ".png"),
        "labels/a.npy": encode_array(expected.astype(dtype), ".npy"),
    }
    ((_, image, mask),) = read_zip_pairs(zip_directory, files, "indices")
    assert np.array_equal(image, expected * 60) and np.array_equal(mask, expected)


@deterministic_settings
@given(LABEL_MAPS, st.lists(st.integers(1, 2**24 - 1), min_size=3, max_size=3, unique=True))
def test_valid_colour_mapping_gives_its_classes(expected, codes):
    mapping = ClassMap.parse("#{:06x}=sclera, #{:06x}=iris, #{:06x}=pupil".format(*codes))
    colours = np.array([list(code.to_bytes(3)) for code in (0, *codes)], np.uint8)
    assert np.array_equal(mapping.apply(colours[expected], "a.png"), expected)


@deterministic_settings
@given(st.floats(40, 80), st.floats(35, 65), st.floats(15, 30), st.floats(-0.8, 0.8))
def test_valid_unityeyes_record_gives_its_iris_and_pupil(x, y, radius, pupil_size):
    iris = [
        str((x + radius * math.cos(n * math.pi / 16), y + radius * math.sin(n * math.pi / 16), 9)) for n in range(32)
    ]
    eyelids = ["(1, 1, 9)", "(119, 1, 9)", "(119, 99, 9)", "(1, 99, 9)"]
    record = {"interior_margin_2d": eyelids, "iris_2d": iris, "eye_details": {"pupil_size": str(pupil_size)}}
    mask = unityeyes.draw_mask(json.dumps(record).encode(), "1.json", (100, 120))
    for region, expected_radius in ((mask >= 2, radius), (mask == 3, radius * (0.525 + 0.25 * pupil_size))):
        assert np.argwhere(region).mean(axis=0) == pytest.approx((99.5 - y, x - 0.5), abs=0.6)
        assert math.sqrt(region.sum() / math.pi) == pytest.approx(expected_radius, abs=0.75)


@deterministic_settings
@given(st.sets(st.text("0123456789abé眼 ", min_size=1, max_size=6).map("e{}".format), min_size=1, max_size=4))
def test_valid_archive_gives_each_image_its_own_mask(zip_directory, names):
    expected = {name: np.roll(EYE_MASK, index, axis=1) for index, name in enumerate(names)}
    files = {f"images/{name}.png": encode_array(EYE_MASK * 60, ".png") for name in names}
    files |= {f"masks/{name}.png": encode_array(mask, ".png") for name, mask in expected.items()}
    masks = {item.name: mask.tolist() for item, _, mask in read_zip_pairs(zip_directory, files, "indices")}
    assert masks == {name: mask.tolist() for name, mask in expected.items()}
