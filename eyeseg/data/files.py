"""Lists and reads the files of a directory or a ZIP file. A ZIP file is never extracted to disk."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from eyebase.errors import InputError, LimitError
from eyebase.images.image_files import MAX_BYTES

MAX_ZIP_FILES = 20_000
MAX_ZIP_BYTES = 2_000_000_000


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file in a directory or a ZIP file. `name` is relative to `root`, so it is safe to show in a message."""

    root: Path | zipfile.ZipFile
    name: str  # with forward slashes

    @property
    def path(self) -> Path:
        """The path on disk of this file, or of the ZIP file that contains it."""
        return self.root / self.name if isinstance(self.root, Path) else Path(self.root.filename or "")

    def read_bytes(self) -> bytes:
        try:
            if self.get_stamp()[0] > MAX_BYTES:
                raise LimitError(f"{self.name} is over {MAX_BYTES // 10**6} MB; scale it down.")
            return (self.root / self.name).read_bytes() if isinstance(self.root, Path) else self.root.read(self.name)
        except RuntimeError as error:
            raise InputError(
                f"{self.name} is encrypted or uses an unsupported compression method; extract the ZIP first."
            ) from error
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{self.name} cannot be read or is damaged; copy it again.") from error

    def get_stamp(self) -> tuple[int, int]:
        """Return the size in bytes, and the CRC-32 of a ZIP member or the modification time of a file."""
        if isinstance(self.root, zipfile.ZipFile):
            member = self.root.getinfo(self.name)
            return member.file_size, member.CRC
        try:
            status = (self.root / self.name).stat()
        except OSError:  # `read_bytes` reports the error
            return 0, 0
        return status.st_size, status.st_mtime_ns


def list_files(source: Path, excluded_directory: Path | None = None) -> list[SourceFile]:
    """Return the files in a directory or a ZIP file, sorted by name and without hidden files, or else `source`."""
    if source.is_dir():
        return sorted(_walk_directory(source, excluded_directory), key=lambda file: file.name)
    if not source.is_file():
        raise InputError(f"There is no file or directory {source}; check the path.")
    if source.suffix.lower() != ".zip":
        return [SourceFile(source.parent, source.name)]
    archive = _open_zip(source)
    names = {member.filename for member in _list_members(archive)}
    return [SourceFile(archive, name) for name in sorted(names) if not any(map(_is_hidden, split_path(name)))]


def split_path(name: str) -> list[str]:
    """Split `name` at forward slashes and backslashes, and drop the components "", "." and ".."."""
    return [component for component in name.replace("\\", "/").split("/") if component not in ("", ".", "..")]


def _is_hidden(component: str) -> bool:
    return component.startswith(".") or component == "__MACOSX"


def _walk_directory(root: Path, excluded_directory: Path | None) -> Iterator[SourceFile]:
    """Follow symbolic links, which data sets often use, except to an ancestor directory, which would be a cycle."""
    resolved_exclusion = excluded_directory.resolve() if excluded_directory else None
    for directory_name, children, file_names in os.walk(root, followlinks=True):
        directory = Path(directory_name)
        excluded = {resolved_exclusion, *(ancestor.resolve() for ancestor in (directory, *directory.parents))}
        children[:] = [
            child for child in children if not _is_hidden(child) and (directory / child).resolve() not in excluded
        ]
        prefix = "" if directory == root else f"{directory.relative_to(root).as_posix()}/"
        yield from (SourceFile(root, prefix + name) for name in file_names if not _is_hidden(name))


def _list_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the members that are files. `is_dir` raises on an empty name, so that is tested first."""
    return [member for member in archive.infolist() if member.filename and not member.is_dir()]


def _open_zip(path: Path) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"{path.name} is not a ZIP file or is truncated; create it again.") from error
    members = _list_members(archive)
    # zipfile stops reading a member at its declared size, so an understated size cannot exceed the limit.
    if len(members) > MAX_ZIP_FILES or sum(member.file_size for member in members) > MAX_ZIP_BYTES:
        archive.close()
        raise LimitError(
            f"{path.name} has over {MAX_ZIP_FILES:,} files or {MAX_ZIP_BYTES // 10**9} GB unpacked; "
            "split it, or extract it and pass the directory on the command line."
        )
    return archive
