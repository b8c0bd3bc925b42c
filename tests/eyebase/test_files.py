"""`check_no_overwrite` recognizes an input under each of its names."""

import pytest

from eyebase.errors import OutputError
from eyebase.files import check_no_overwrite


@pytest.fixture
def input_path(tmp_path):
    path = tmp_path / "frame.jpg"
    path.write_bytes(b"input")
    (tmp_path / "symlink.jpg").symlink_to(path)
    (tmp_path / "hardlink.jpg").hardlink_to(path)
    (tmp_path / "linked_directory").symlink_to(tmp_path)
    return path


@pytest.mark.parametrize(
    "name", ["frame.jpg", "symlink.jpg", "hardlink.jpg", "linked_directory/frame.jpg", "missing/../frame.jpg"]
)
def test_rejects_each_name_of_an_input(input_path, name):
    with pytest.raises(OutputError, match=r"would overwrite the input .*frame\.jpg"):
        check_no_overwrite([None, str(input_path)], [input_path.with_name("new.jpg"), input_path.parent / name])


def test_accepts_other_outputs_and_ignores_names_that_are_not_files(input_path):
    previous_output = input_path.with_name("previous.jpg")
    previous_output.write_bytes(b"input")
    inputs = [input_path, None, "owner/repository", "https://example.org/#" + "a" * 5000, "null\0byte"]
    assert check_no_overwrite(inputs, [previous_output, input_path.with_name("new.jpg"), None]) is None
