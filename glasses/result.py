"""A rendered try-on: a photo, and the patch of it that the glasses change."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from eyebase.files import check_no_overwrite
from eyebase.images.image_files import Pixels, write_image
from glasses.engines import Patch
from glasses.imaging.photo import Photo


@dataclass(frozen=True)
class Result:
    """A rendered try-on. The full-size arrays are built on first access."""

    photo: Photo
    patch: Patch

    @cached_property
    def image(self) -> Pixels:
        """H x W x 3 uint8 RGB: the whole upright photo at its original resolution."""
        image = self.photo.get_pixels().copy()
        image[self.patch.window] = self.patch.pixels
        return image

    @cached_property
    def labels(self) -> Pixels:
        """H x W uint8: 0 background, 1 frame, 2 lens."""
        labels = np.zeros(self.photo.size[::-1], np.uint8)
        labels[self.patch.window] = self.patch.labels
        return labels

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JPEG, PNG or WebP file. `path` must not be the input photo."""
        check_no_overwrite([self.photo.path], [Path(path)])
        write_image(Path(path), self.image)


def merge_patches(photo: Photo, patches: Sequence[Patch]) -> Patch:
    """Return one patch with the pixels that each of `patches` changes in `photo`. Earlier patches are in front."""
    if len(patches) == 1:
        return patches[0]
    top, left = (min(patch.window[axis].start for patch in patches) for axis in (0, 1))
    bottom, right = (max(patch.window[axis].stop for patch in patches) for axis in (0, 1))
    original = photo.get_pixels()
    pixels = original[top:bottom, left:right].copy()
    labels = np.zeros(pixels.shape[:2], np.uint8)
    for patch in reversed(patches):
        window = replace(patch, left=patch.left - left, top=patch.top - top).window
        is_changed = (patch.pixels != original[patch.window]).any(2)
        np.copyto(pixels[window], patch.pixels, where=is_changed[..., None])
        np.copyto(labels[window], patch.labels, where=patch.labels > 0)
    return Patch(left, top, pixels, labels)
