"""Hypothesis strategies and file encoders for the property tests of the file readers."""

import contextlib
import io

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from PIL import Image

from eyebase.errors import EyeforgeError

deterministic_settings = settings(derandomize=True, max_examples=150, deadline=None, database=None)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
EYE_MASK = np.pad(np.pad(np.pad(np.full((4, 4), 3, np.uint8), 3, constant_values=2), 3, constant_values=1), 4)


@contextlib.contextmanager
def allow_eyeforge_error():
    """Suppress an `EyeforgeError`, after asserting that its message is a short, complete sentence."""
    try:
        yield
    except EyeforgeError as error:
        assert str(error).endswith((".", "?")) and len(str(error)) < 600


@st.composite
def corrupt_bytes(draw, data):
    """Change up to 3 bytes of `data`, mostly in the first or last 130 (the headers), and sometimes truncate it."""
    data = bytearray(data)
    header_indices = st.integers(0, min(len(data), 130) - 1) | st.integers(-min(len(data), 130), -1)
    for index in draw(st.lists(header_indices | st.integers(0, len(data) - 1), max_size=3)):
        data[index] = draw(st.integers(0, 255))
    return bytes(data[: draw(st.none() | st.none() | st.integers(0, len(data)))])


def encode_array(pixels, suffix):
    file = io.BytesIO()
    if suffix == ".npy":
        np.save(file, pixels)
    else:
        Image.fromarray(pixels).save(file, Image.registered_extensions()[suffix])
    return file.getvalue()
