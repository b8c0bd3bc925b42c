"""Writes translations as a ZIP file with the layout of an output directory."""

import stat
import time
import zipfile
from pathlib import Path

from eyebase.files import write_atomically
from eyebase.images.image_files import encode_image
from eyeseg.data.classmap import CONVENTIONS
from eyeseg.data.output_layout import MANIFEST_FILE, OUTPUT_SUBDIRECTORIES
from eyeseg.inference.manifest import Record, build_record, serialize_manifest
from eyeseg.inference.translator import Translation


def write_translation_archive(translation: Translation, name: str, header: Record, archive_path: Path) -> None:
    """Write one in-memory translation as the item `name`. `header` is from `manifest.build_header`."""
    record = build_record(name, f"{name}.png", "given", CONVENTIONS["indices"], translation)
    with write_atomically(archive_path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(_create_member(MANIFEST_FILE), "".join(serialize_manifest(header, [record])))
        for subdirectory, pixels in zip(OUTPUT_SUBDIRECTORIES, (translation.image, translation.mask), strict=True):
            archive.writestr(_create_member(f"{subdirectory}/{name}.png"), encode_image(pixels, ".png"))


def write_directory_archive(output_directory: Path, archive_path: Path) -> None:
    """Write the manifest, images and masks of a `translate_all` run that translated at least one item."""
    paths = [path for name in OUTPUT_SUBDIRECTORIES for path in sorted((output_directory / name).iterdir())]
    with write_atomically(archive_path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for path in (output_directory / MANIFEST_FILE, *paths):
            archive.write(path, path.relative_to(output_directory))


def _create_member(name: str) -> zipfile.ZipInfo:
    """Return a ZIP entry with mode 644. Given only a name, `writestr` uses mode 600."""
    member = zipfile.ZipInfo(name, time.localtime()[:6])
    member.external_attr = (stat.S_IFREG | 0o644) << 16
    return member
