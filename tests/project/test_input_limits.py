"""Input past a stated limit is rejected before it is unpacked, in a process with memory and CPU time limits."""

import base64
import io
import os
import resource
import struct
import zipfile
import zlib

import numpy as np
import psutil
import pytest
from PIL import Image

import glasses
from eyebase.errors import EyeforgeError
from eyebase.images.image_files import decode_to_srgb
from eyeseg import Dataset
from eyeseg.data.decoding import decode_mask
from glasses.design.links import LINK_FRAGMENT

MAX_EXTRA_BYTES = 50_000_000
MAX_CPU_SECONDS = 5


def capture_error_under_limits(function):
    read_descriptor, write_descriptor = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MAX_EXTRA_BYTES,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS,) * 2)
            function()
        except EyeforgeError as error:
            os.write(write_descriptor, str(error).encode())
        finally:
            os._exit(0)
    os.close(write_descriptor)
    os.waitpid(child, 0)
    with os.fdopen(read_descriptor) as pipe:
        return pipe.read()


def create_sparse_file(path, size, header=b""):
    path.write_bytes(header)
    os.truncate(path, size)
    return path


def create_oversized_image(directory):
    Image.new("1", (11_000, 11_000)).save(directory / "a.png")
    return lambda: decode_to_srgb(directory / "a.png", "a.png")


def create_oversized_photo_file(directory):
    path = create_sparse_file(directory / "a.jpg", 10**10)
    return lambda: glasses.TryOn().prepare(path)


def create_oversized_design(directory):
    path = create_sparse_file(directory / "a.json", 10**10)
    return lambda: glasses.Design.load(path)


def create_decompression_bomb_link(directory):
    link = LINK_FRAGMENT + base64.urlsafe_b64encode(zlib.compress(b" " * 10**8)).decode()
    return lambda: glasses.from_link(link)


def create_oversized_subspace(directory):
    header = b'{"__metadata__":{"eyeforge.subspace":"{\\"version\\":1}"},'
    header += b'"mean":{"dtype":"U8","shape":[4000000000],"data_offsets":[0,4000000000]}}'
    path = create_sparse_file(
        directory / "a.safetensors", 8 + len(header) + 4 * 10**9, struct.pack("<Q", len(header)) + header
    )
    return lambda: glasses.Subspace.load(path)


def create_oversized_array(directory):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (10**5, 10**5)})
    return lambda: decode_mask(file.getvalue(), "a.npy")


def write_archive(path, count, size):
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(count):
            archive.writestr(f"{index}.png", b"")
            archive.filelist[-1].file_size = size
    return path


def create_archive_over_file_limit(directory):
    path = write_archive(directory / "a.zip", 20_001, 0)
    return lambda: Dataset.open(path)


def create_archive_over_size_limit(directory):
    path = write_archive(directory / "a.zip", 41, 50_000_000)
    return lambda: Dataset.open(path)


def create_oversized_archive_member(directory):
    data = Dataset.open(write_archive(directory / "a.zip", 1, 10**9))
    return lambda: data.read_item(data.items[0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("create_case", "expected_message"),
    [
        (create_oversized_image, "over 120 megapixels"),
        (create_oversized_photo_file, "over 60 MB"),
        (create_oversized_design, "over 100 kB"),
        (create_decompression_bomb_link, "damaged"),
        (create_oversized_subspace, "over 100 MB"),
        (create_oversized_array, "damaged"),
        (create_archive_over_file_limit, "over 20,000 files"),
        (create_archive_over_size_limit, "2 GB unpacked"),
        (create_oversized_archive_member, "over 60 MB"),
    ],
)
def test_oversized_input_is_rejected(fitting, tmp_path, create_case, expected_message):
    assert expected_message in capture_error_under_limits(create_case(tmp_path))
