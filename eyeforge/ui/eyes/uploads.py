"""The Eyes tab's uploads: their lifetime in Gradio's cache, and opening them as a `Dataset` without PyTorch."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gradio.utils import get_upload_folder

from eyebase.errors import EyeforgeError, InputError, LimitError
from eyeseg.data.dataset import Dataset
from eyeseg.data.files import MAX_ZIP_FILES

MISSING_UPLOAD_MESSAGE = "An upload is no longer on the server; add the files again."
_RENEWAL_INTERVAL_SECONDS = 60


class UploadLease:
    """Keeps uploads in Gradio's cache, which deletes files by their modification time, while they are in use."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = paths
        self._next_renewal_time = 0.0

    def renew(self) -> None:
        if time.monotonic() < self._next_renewal_time:
            return
        self._next_renewal_time = time.monotonic() + _RENEWAL_INTERVAL_SECONDS
        for path in filter(is_in_cache, self._paths):
            with suppress(OSError):  # reading the file reports the error
                os.utime(path)


def is_in_cache(path: object) -> bool:
    """Return whether `path`, which comes from the browser, names a file in this process's upload directory."""
    if not isinstance(path, str):
        return False
    try:
        file = Path(os.path.normpath(path))
        return file.is_relative_to(Path(get_upload_folder()).resolve()) and file.is_file()
    except OSError:
        return False


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    Path(get_upload_folder()).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=get_upload_folder()) as directory:
        yield Path(directory)


def describe_uploads(render_paths: list[str], mask_paths: list[str], classes: str | None) -> str:
    try:
        with create_temporary_directory() as temporary_directory:
            return "\n".join(open_dataset(render_paths, mask_paths, classes, temporary_directory).describe())
    except EyeforgeError as error:
        return str(error)


def open_dataset(
    render_paths: list[str], mask_paths: list[str], classes: str | None, temporary_directory: Path
) -> Dataset:
    is_single_pair = len(render_paths) == len(mask_paths) == 1  # then their names need not match
    source = _collect_files(render_paths, temporary_directory / "upload", is_single_pair)
    masks = _collect_files(mask_paths, temporary_directory / "mask files", is_single_pair) if mask_paths else None
    return Dataset.open(source, masks, (classes or "").strip())


def _collect_files(uploads: list[str], directory: Path, is_single_pair: bool) -> Path:
    """Return a single ZIP file's path, or link `uploads` into `directory`: Gradio stores each in a separate one."""
    paths = [Path(upload) for upload in uploads]
    if len(paths) > MAX_ZIP_FILES:
        raise LimitError(f"An upload may have {MAX_ZIP_FILES:,} files, got {len(paths):,}; send fewer at a time.")
    if not all(path.is_file() for path in paths):  # a cache directory could contain other users' files
        raise InputError(MISSING_UPLOAD_MESSAGE)
    if any(path.suffix.lower() == ".zip" for path in paths):
        if len(paths) > 1:
            raise InputError("Upload one ZIP or several images, but not a ZIP with other files.")
        return paths[0]
    directory.mkdir()
    for path in paths:
        try:
            (directory / path.name).symlink_to(path)
        except FileExistsError as error:
            raise InputError(f"Two files are named {path.name}; put masks under Masks, or use a ZIP.") from error
    return directory / paths[0].name if is_single_pair else directory
