"""Writes an item's image and mask to an output directory, and moves them away when they are outdated."""

import zlib
from collections.abc import Iterable
from pathlib import Path

from eyebase.errors import OutputError
from eyebase.files import write_file
from eyebase.images.image_files import encode_image
from eyeseg.data.output_layout import OUTPUT_SUBDIRECTORIES, REMOVED_DIRECTORY
from eyeseg.inference.completion_log import CompletionLog
from eyeseg.labels import Array

_CREATOR_TAG = b'xmp:CreatorTool="Eyeforge"'  # in the metadata of every image that `encode_image` writes


def get_output_paths(output_directory: Path, name: str) -> list[Path]:
    return [output_directory / subdirectory / f"{name}.png" for subdirectory in OUTPUT_SUBDIRECTORIES]


def write_outputs(output_directory: Path, name: str, arrays: Iterable[Array]) -> list[int]:
    """Write `arrays`, an H x W uint8 image and its mask, and return the CRC-32 of each file."""
    contents = [encode_image(pixels, ".png") for pixels in arrays]
    for path, data in zip(get_output_paths(output_directory, name), contents, strict=True):
        write_file(path, data)
    return [zlib.crc32(data) for data in contents]


def move_outputs(log: CompletionLog, name: str) -> bool:
    """Move an item's files to `REMOVED_DIRECTORY`, and return whether there were any.

    They are not deleted, because they cannot be regenerated from a missing or damaged input.
    """
    paths = _list_unmodified_outputs(log, name)
    for path in paths:
        destination = log.output_directory / REMOVED_DIRECTORY / path.relative_to(log.output_directory)
        try:
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.replace(destination)
        except FileNotFoundError:  # another process has moved it
            continue
        except OSError as error:
            raise OutputError(f"Cannot move the outdated {path} ({error.strerror}); delete it.") from error
    return bool(paths)


def _list_unmodified_outputs(log: CompletionLog, name: str) -> list[Path]:
    """Return the item's files that a run wrote to this directory and that have not changed since."""
    record = log.get_output_record(name)
    if record is None:
        return []
    checksums = record.get("checksums", [None] * len(OUTPUT_SUBDIRECTORIES))
    paths = get_output_paths(log.output_directory, name)
    return [path for path, checksum in zip(paths, checksums, strict=True) if _is_unmodified(path, checksum)]


def _is_unmodified(path: Path, checksum: int | None) -> bool:
    """Compare with `checksum`. For a legacy record, which has none, look for `_CREATOR_TAG` instead."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    return _CREATOR_TAG in data if checksum is None else zlib.crc32(data) == checksum
