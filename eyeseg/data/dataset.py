"""`Dataset`: an index of eye images and their masks, which are decoded on demand."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Self
from zipfile import ZipFile

import numpy as np

from eyebase.errors import InputError
from eyebase.progress import MessageCallback
from eyeseg.data import unityeyes
from eyeseg.data.bit_depth import BitDepthReader
from eyeseg.data.class_inference import infer_class_map
from eyeseg.data.classmap import ClassMap
from eyeseg.data.decoding import decode_mask
from eyeseg.data.files import SourceFile, split_path
from eyeseg.data.pairing import DatasetItem, find_items, parse_mask_class
from eyeseg.labels import CLASSES, IRIS, PUPIL, SCLERA, Array


class _MaskFormat(Enum):
    NONE = auto()
    LABEL_MAP = auto()  # one file with every class
    PER_CLASS = auto()
    PER_CLASS_AND_JSON = auto()
    JSON = auto()


_MASK_SAMPLE_COUNT = 12  # per directory, to infer its class mapping
# Completion logs store these strings. Changing one makes every affected item translate again.
_FORMAT_DESCRIPTIONS = {
    _MaskFormat.NONE: "no mask",
    _MaskFormat.PER_CLASS: "one file a class, named after it, with black outside it",
    _MaskFormat.PER_CLASS_AND_JSON: "one file a class, and UnityEyes JSON for the classes that have none",
    _MaskFormat.JSON: "UnityEyes JSON: lids and iris from its points, the pupil estimated from its size",
}

DirectoryKey = tuple[Path | ZipFile, str]  # a `SourceFile.root`, and a directory name relative to it


@dataclass(frozen=True)
class Dataset:
    """The items of a directory, a ZIP file or one image, with a class mapping for each directory of masks."""

    source: Path
    items: list[DatasetItem]
    class_maps: dict[DirectoryKey, ClassMap]
    has_explicit_classes: bool
    # These fields describe the whole source, also in a copy that has a subset of `items`.
    image_reader: BitDepthReader = field(compare=False)
    source_names: frozenset[str]
    unmatched_masks: list[SourceFile]

    @classmethod
    def open(
        cls,
        source: str | Path,
        masks: str | Path | None = None,
        classes: str | None = None,
        excluded_directory: Path | None = None,
    ) -> Self:
        """Index `source`, and `masks` if the masks are stored separately.

        `classes` is a convention's name or a mapping such as "1=iris,2=pupil". By default it is inferred.
        """
        source = Path(source)
        explicit_class_map = ClassMap.parse(classes) if classes else None
        items, unmatched_masks = find_items(source, Path(masks) if masks else None, excluded_directory)
        masks_by_directory: dict[DirectoryKey, list[SourceFile]] = defaultdict(list)
        for item in items:
            if _get_mask_format(item) is _MaskFormat.LABEL_MAP:
                masks_by_directory[_get_directory_key(item.masks[0])].append(item.masks[0])
        class_maps = {
            key: explicit_class_map
            or infer_class_map(_sample_masks(files), files[0].name if len(files) == 1 else key[1])
            for key, files in masks_by_directory.items()
        }
        return cls(source, items, class_maps, explicit_class_map is not None, *_index_source(items), unmatched_masks)

    @classmethod
    def open_images(cls, source: str | Path, excluded_directory: Path | None = None) -> Self:
        """Index the images in `source`, and ignore their masks."""
        items = [replace(item, masks=()) for item in find_items(Path(source), None, excluded_directory)[0]]
        return cls(Path(source), items, {}, False, *_index_source(items), [])

    def list_paths(self) -> Iterator[Path]:
        """Yield every file on disk that the items are read from."""
        return (file.path for item in self.items for file in (item.image, *item.masks))

    def split_by_mask_presence(self) -> tuple[Self, Self]:
        """Return the subset with masks and the subset without."""
        labelled_items = [item for item in self.items if item.masks]
        unlabelled_items = [item for item in self.items if not item.masks]
        return replace(self, items=labelled_items), replace(self, items=unlabelled_items)

    def describe(self) -> list[str]:
        """Return lines of text with the item counts, the class mappings and the mask formats."""
        formats = [_get_mask_format(item) for item in self.items]
        origin = "as given" if self.has_explicit_classes else "inferred from how the regions nest"
        source_name = self.source.name or self.source
        lines = [f"{source_name}: {len(formats):,} images, {formats.count(_MaskFormat.NONE):,} without a mask"]
        for class_map in dict.fromkeys(self.class_maps.values()):
            directories = [name for (_, name), value in self.class_maps.items() if value == class_map]
            location = directories[0] + (f" and {len(directories) - 1} more" if directories[1:] else "")
            lines.append(f"Masks in {location}: {class_map} ({origin})")
        lines += [
            f"Masks as {description}"
            for mask_format, description in _FORMAT_DESCRIPTIONS.items()
            if mask_format is not _MaskFormat.NONE and mask_format in formats
        ]
        if unmatched := self.unmatched_masks:
            lines.append(f"Unused masks that match no image: {len(unmatched):,}, such as {unmatched[0].name}")
        return lines

    def describe_mask_format(self, item: DatasetItem) -> str:
        """Return the manifest's `read_as`: the class mapping of a label map, or a description of another format."""
        mask_format = _get_mask_format(item)
        if mask_format is _MaskFormat.LABEL_MAP:
            return str(self.class_maps[_get_directory_key(item.masks[0])])
        return _FORMAT_DESCRIPTIONS[mask_format]

    def read_item(self, item: DatasetItem) -> tuple[Array, Array | None]:
        """Return the H x W uint8 grey image, and the H x W uint8 mask of classes 0 to 3 or None."""
        if item.error_message:
            raise InputError(item.error_message)
        image = self.image_reader.read_grey_image(item.image)
        mask_format = _get_mask_format(item)
        if mask_format is _MaskFormat.NONE:
            return image, None
        if mask_format in (_MaskFormat.PER_CLASS, _MaskFormat.PER_CLASS_AND_JSON):
            return image, _merge_class_masks(item, image.shape)
        file, *duplicates = item.masks
        if duplicates:
            raise InputError(f"{item.image.name} has two masks, {file.name} and {duplicates[0].name}; remove one.")
        if mask_format is _MaskFormat.JSON:
            return image, unityeyes.draw_mask(file.read_bytes(), file.name, image.shape)
        class_map = self.class_maps[_get_directory_key(file)]
        return image, class_map.apply(_read_mask_values(file, item, image.shape, class_map), file.name)

    def read_images(self, on_error: MessageCallback) -> Iterator[Array]:
        """Yield each image as H x W uint8 grey. An unreadable image is skipped and reported to `on_error`."""
        for item in self.items:
            try:
                yield self.image_reader.read_grey_image(item.image)
            except InputError as error:
                on_error(str(error))

    def read_pairs(self, on_error: MessageCallback) -> Iterator[tuple[DatasetItem, Array, Array]]:
        """Yield (item, image, mask), as in `read_item`. An unreadable or unlabelled item is reported to `on_error`."""
        for item in self.items:
            try:
                image, mask = self.read_item(item)
                if mask is None:
                    raise InputError(f"{item.image.name} has no mask; add one with the same name.")
            except InputError as error:
                on_error(str(error))
            else:
                yield item, image, mask


def get_mask_origin(item: DatasetItem) -> str:
    """Return "given", "predicted", or "estimated" if the pupil is derived from a UnityEyes JSON file's `pupil_size`."""
    if not item.masks:
        return "predicted"
    *class_files, last_file = item.masks
    if unityeyes.is_json(last_file) and not any(parse_mask_class(file, item.image) == PUPIL for file in class_files):
        return "estimated"
    return "given"


def _index_source(items: list[DatasetItem]) -> tuple[BitDepthReader, frozenset[str]]:
    return BitDepthReader([item.image for item in items]), frozenset(item.name for item in items)


def _get_mask_format(item: DatasetItem) -> _MaskFormat:
    if not item.masks:
        return _MaskFormat.NONE
    if unityeyes.is_json(item.masks[0]):
        return _MaskFormat.JSON
    if unityeyes.is_json(item.masks[-1]):
        return _MaskFormat.PER_CLASS_AND_JSON
    return _MaskFormat.LABEL_MAP if parse_mask_class(item.masks[0], item.image) is None else _MaskFormat.PER_CLASS


def _get_directory_key(file: SourceFile) -> DirectoryKey:
    return file.root, "/".join(split_path(file.name)[:-1]) or "the top directory"


def _sample_masks(files: list[SourceFile]) -> Iterator[Array]:
    stride = -(-len(files) // _MASK_SAMPLE_COUNT)
    for file in files[::stride]:
        with suppress(InputError):  # reported when the item is read
            yield decode_mask(file.read_bytes(), file.name)


def _read_mask_values(
    file: SourceFile, item: DatasetItem, shape: tuple[int, ...], class_map: ClassMap | None = None
) -> Array:
    values = decode_mask(file.read_bytes(), file.name, class_map)
    if values.shape[:2] != shape:
        raise InputError(
            f"{file.name} is {values.shape[1]} x {values.shape[0]} but {item.image.name} is {shape[1]} x {shape[0]}; "
            "a mask must have its image's size."
        )
    return values


def _merge_class_masks(item: DatasetItem, shape: tuple[int, ...]) -> Array:
    """Merge binary per-class files. Inner classes are drawn last, so the iris file may be an annulus or a disc."""
    mask = np.zeros(shape, np.uint8)
    last_file = item.masks[-1]
    has_json = unityeyes.is_json(last_file)
    json_mask = unityeyes.draw_mask(last_file.read_bytes(), last_file.name, shape) if has_json else None
    for index in (SCLERA, IRIS, PUPIL):
        files = [
            file for file in item.masks if not unityeyes.is_json(file) and parse_mask_class(file, item.image) == index
        ]
        if not files and json_mask is not None:
            mask[json_mask >= index] = index
        for file in files:
            values = np.atleast_3d(_read_mask_values(file, item, shape)).max(axis=2)
            max_value = int(values.max())
            class_map = ClassMap.from_entries({(max_value, max_value, max_value): index, (0, 0, 0): 0})
            region = class_map.apply(values, file.name) > 0
            if region[[0, 0, -1, -1], [0, -1, 0, -1]].all():
                raise InputError(f"{file.name} labels all four corners as {CLASSES[index]}; make the background black.")
            mask[region] = index
    return mask
