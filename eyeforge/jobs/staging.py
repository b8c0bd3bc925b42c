"""Stores and validates a form's uploads until the form is submitted."""

import filecmp
import itertools
import math
import os
import re
import shutil
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np

from eyebase.errors import InputError, LimitError
from eyebase.files import write_file
from eyebase.images import image_files
from eyeforge.jobs.forms import JobRequest, UploadField
from eyeforge.jobs.limits import JobLimits
from eyeforge.jobs.storage import JobNotFoundError, get_expiry_time
from glasses.templates.template import read_template, read_template_mask

_MAX_NAME_BYTES = 200
_MAX_PATH_DEPTH = 8
_PREVIEW_SCALE = 0.4
_PREVIEW_PALETTE = np.array([(244, 242, 238), (28, 25, 23), (186, 220, 245)], np.uint8)  # background, frame, lens


@dataclass(frozen=True)
class UploadStagingArea:
    """The files in one upload field of one user's form."""

    form_directory: Path
    upload_field: UploadField
    limits: JobLimits

    @property
    def directory(self) -> Path:
        return self.form_directory / self.upload_field.name

    @property
    def max_file_bytes(self) -> int:
        format_limit = image_files.MAX_BYTES if self._accepts_images else self.upload_field.max_bytes
        return int(min(self.limits.max_file_bytes, format_limit))

    @property
    def expiry_time(self) -> datetime | None:
        """When the form's uploads are deleted, unless another upload arrives or the form is submitted first."""
        return get_expiry_time(self.form_directory, self.limits.staging_ttl_seconds)

    @property
    def _accepts_images(self) -> bool:
        return self.upload_field.accepts in ("frames", "photos")

    def list_files(self) -> list[Path]:
        return JobRequest(self.form_directory, {}).list_files(self.upload_field.name)

    def describe_limits(self) -> str:
        """Return the field's limits as a sentence for its hint."""
        limits = self.limits
        file_size = _format_size(self.max_file_bytes)
        if self.upload_field.accepts == "file":
            return f"Up to {file_size}."
        # A frame is stored as its traced mask, of a few kB, so frames never reach `max_field_bytes`.
        total = "" if self.upload_field.accepts == "frames" else f" and {_format_size(limits.max_field_bytes)} in all"
        megapixels = limits.max_image_pixels // 10**6
        per_image = f", each up to {file_size} and {megapixels} megapixels" if self._accepts_images else ""
        return f"Up to {limits.max_file_count:,} files{total}{per_image}."

    def validate_size(self, name: str, byte_count: int) -> None:
        if byte_count > self.max_file_bytes:
            raise LimitError(f"{name} is over {_format_size(self.max_file_bytes)}; send a smaller file.")

    def preprocess_file(self, name: str, upload_path: Path) -> None:
        """Validate an image's pixel count, and overwrite a frame image with its traced mask."""
        name = sanitize_file_name(name).name
        max_pixels = self.limits.max_image_pixels
        if self._accepts_images and math.prod(image_files.read_upright_size(upload_path, name)) > max_pixels:
            raise LimitError(f"{name} has over {max_pixels // 10**6} megapixels; scale it down.")
        if self.upload_field.accepts == "frames":
            write_file(upload_path, image_files.encode_image(read_template(upload_path, name).mask, ".png"))

    def add_file(self, name: str, upload_path: Path) -> None:
        """Move the file at `upload_path` into the field as `name`, and postpone the form's expiry."""
        relative_path = sanitize_file_name(name)
        if self.upload_field.accepts == "file":
            self.remove_files()
        if self._accepts_images:
            target = self._find_unique_path(relative_path, upload_path)
        else:
            target = self.directory / relative_path
        if not target.exists():
            self._validate_capacity(relative_path.name, upload_path.stat().st_size)
        elif not filecmp.cmp(target, upload_path, shallow=False):
            raise InputError(
                f"Another file is already called {relative_path}; rename one, or add their folders instead."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        upload_path.replace(target)
        os.utime(self.form_directory)

    def remove_files(self, name: str | None = None) -> None:
        """Delete the file `name`, or every file if `name` is None."""
        if name is None:
            shutil.rmtree(self.directory, ignore_errors=True)
        else:
            self._find_file(name).unlink()

    def render_preview(self, name: str) -> bytes:
        """Return a PNG of the traced frame `name`, with its lenses highlighted."""
        template = read_template_mask(self._find_file(name), name)
        image = _PREVIEW_PALETTE[(template.mask > 0) + 2 * np.logical_or(*template.find_lens_masks())]
        preview = cv2.resize(image, None, fx=_PREVIEW_SCALE, fy=_PREVIEW_SCALE, interpolation=cv2.INTER_AREA)
        return image_files.encode_image(np.asarray(preview), ".png")

    def _find_file(self, name: str) -> Path:
        path = self.directory / sanitize_file_name(name)
        if not path.is_file():
            raise JobNotFoundError
        return path

    def _find_unique_path(self, relative_path: Path, upload_path: Path) -> Path:
        """Number different images with one name, such as a phone's image.jpg. An identical image reuses its path."""
        stem = relative_path.stem
        suffix = ".png" if self.upload_field.accepts == "frames" else relative_path.suffix
        candidates = (self.directory / (f"{stem} {n}{suffix}" if n > 1 else stem + suffix) for n in itertools.count(1))
        return next(path for path in candidates if not path.exists() or filecmp.cmp(path, upload_path, shallow=False))

    def _validate_capacity(self, name: str, byte_count: int) -> None:
        limits = self.limits
        file_sizes = list(_iterate_file_sizes(self.directory)) if self.directory.exists() else []
        if len(file_sizes) >= limits.max_file_count or byte_count + sum(file_sizes) > limits.max_field_bytes:
            capacity = f"{limits.max_file_count:,} files or {_format_size(limits.max_field_bytes)}"
            raise LimitError(f"{name} would take the {self.upload_field.name} past {capacity}; remove some first.")


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 10**9:g} GB" if byte_count >= 10**9 else f"{byte_count / 10**6:g} MB"


def _iterate_file_sizes(directory: str | Path) -> Iterator[int]:
    with os.scandir(directory) as entries:  # several times faster than pathlib, and this runs for every upload
        for entry in entries:
            yield from _iterate_file_sizes(entry.path) if entry.is_dir() else [entry.stat().st_size]


def sanitize_file_name(name: str) -> Path:
    """Convert a browser's file name to a relative path without `..`, hidden components or control characters."""
    text = "".join(character if character.isprintable() else "_" for character in unicodedata.normalize("NFC", name))
    parts = [part for part in (part.lstrip(". ") for part in re.split(r"[/\\]", text)) if part][-_MAX_PATH_DEPTH:]
    if not parts or any(len(part.encode()) > _MAX_NAME_BYTES for part in parts):
        raise InputError(f"The name '{text[:60]}' is empty or too long; rename the file.")
    return Path(*parts)
