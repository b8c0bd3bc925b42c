"""Locations of bundled and user data, atomic writes, and overwrite checks."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eyebase.errors import OutputError

_PACKAGE_DIRECTORY = Path(__file__).parent
# A wheel has `assets` and `weights` inside this package; a checkout has them at the repository root.
_DATA_ROOT = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "assets").is_dir() else _PACKAGE_DIRECTORY.parent
ASSETS_DIRECTORY = _DATA_ROOT / "assets"
WEIGHTS_DIRECTORY = _DATA_ROOT / "weights"
HOME_VARIABLE = "EYEFORGE_HOME"


def get_home_directory() -> Path:
    """Return EYEFORGE_HOME, the directory of jobs and of the stylegan engine's subspace."""
    data_directory = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(os.environ.get(HOME_VARIABLE) or data_directory / "eyeforge").expanduser().absolute()


def get_cache_directory() -> Path:
    """Return the directory of downloaded files, which may be deleted at any time."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "eyeforge").expanduser().absolute()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename it to `path` if the block succeeds."""
    temporary_path = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise OutputError(f"Cannot write {path} ({error.strerror or error}); choose another path.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_file(path: Path, data: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def check_no_overwrite(inputs: Iterable[str | Path | None], outputs: Iterable[str | Path | None]) -> None:
    """Raise `OutputError` if a path in `outputs` is the same file or directory as a path in `inputs`.

    Paths are compared by device and inode, which covers symbolic links, hard links and case-insensitive file systems.
    Directories are not expanded: pass the files that will be read and written. `None` and names that do not exist,
    such as a Hub id or a URL, are ignored.
    """
    inputs_by_id = {file_id: path for path in inputs if (file_id := _get_file_id(path))}
    for output in outputs:
        if (file_id := _get_file_id(output)) and file_id in inputs_by_id:
            raise OutputError(
                f"The output {output} would overwrite the input {inputs_by_id[file_id]}; choose another output path."
            )


def _get_file_id(path: str | Path | None) -> tuple[int, int] | None:
    if path is None:
        return None
    try:
        # `missing/../photo.jpg` fails `stat` now, but names `photo.jpg` once `write_atomically` has created `missing`.
        status = Path(path).resolve().stat()
    except (OSError, RuntimeError, ValueError):  # RuntimeError: a symbolic link loop, on Python 3.12
        return None
    return status.st_dev, status.st_ino
