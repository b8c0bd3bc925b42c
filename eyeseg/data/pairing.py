"""Classifies files as images or masks by their paths, and pairs each image with its masks."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from eyebase.errors import InputError
from eyebase.images.image_files import INPUT_SUFFIXES
from eyeseg.data.files import SourceFile, list_files, split_path
from eyeseg.data.output_layout import STATE_DIRECTORY
from eyeseg.data.unityeyes import has_outlines, is_json
from eyeseg.labels import CLASSES

_CLASS = "|".join(CLASSES[1:])
_MASK = r"masks?|labels?|annotations?|segmentations?|segs?|gt|ground[-_ ]?truth"
_IMAGE = r"images?|imgs?|synthetic|renders?"
# A "role" directory is one whose name only says that it contains images or masks.
_IMAGE_DIRECTORY = re.compile(_IMAGE)
_MASK_DIRECTORY = re.compile(rf"{_MASK}|mask[-_]?withskin|(?:(?:{_MASK})[-_ ])?(?:{_CLASS})(?:[-_ ](?:{_MASK}))?")
# RIT-Eyes also writes masks of the eyeball without its eyelids, and depth maps.
_IGNORED_DIRECTORY = re.compile(r"mask[-_]?withoutskin.*|depth")
_MASK_SUFFIX = re.compile(rf"(?:[-_. ](?:{_MASK}|{_CLASS}))+$")
_MASK_PREFIX = re.compile(rf"(?:{_MASK}|{_CLASS})(?:[-_. ]|(?=\d))")
_IMAGE_AFFIX = re.compile(rf"^(?:{_IMAGE}|frames?)(?:[-_. ]|(?=\d))|[-_. ](?:{_IMAGE})$")
_IMAGE_EXTENSIONS = INPUT_SUFFIXES | {".gif"}

PairingKey = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class DatasetItem:
    """One image with its label files."""

    name: str  # unique in the data set, and valid as a file name
    image: SourceFile
    masks: tuple[SourceFile, ...] = ()
    error_message: str | None = None  # set if the item cannot be read


@dataclass(frozen=True, slots=True)
class _ParsedPath:
    """A file's path without its role directories, mask suffix and extension."""

    directories: tuple[str, ...]
    stem: str
    is_mask: bool

    @property
    def key(self) -> PairingKey:
        """Equal for an image and its masks."""
        return tuple(map(_normalize_name, (*self.directories, self.stem)))


Entries = list[tuple[_ParsedPath, SourceFile]]
MasksByImage = dict[SourceFile, list[SourceFile]]


def find_items(
    source: Path, mask_source: Path | None = None, excluded_directory: Path | None = None
) -> tuple[list[DatasetItem], list[SourceFile]]:
    """Return the items in a directory, a ZIP file or one image, and the masks that match no image.

    `mask_source` is searched first. An image that has no mask there uses the label files in its own directory.
    """
    files = list_files(source, excluded_directory)
    is_single_image = _is_single_file(source)
    if is_single_image and mask_source and _is_single_file(mask_source):
        return [DatasetItem(_sanitize_name(source.stem), files[0], tuple(list_files(mask_source)))], []
    if is_single_image:  # even if its name is like a mask's
        images = [(_ParsedPath((), source.stem, is_mask=False), files[0])]
        masks = []
    else:
        entries = _parse_paths(files)
        entries = _mark_prefixed_masks(entries, entries)
        entries = entries if mask_source else _mark_png_sidecars(entries)
        images = [(path, file) for path, file in entries if not path.is_mask]
        masks = [(path, file) for path, file in entries if path.is_mask]
    if not images:
        raise InputError(f"{source.name or source} contains no eye images; use PNG, JPEG or TIFF files.")
    masks += _find_sibling_masks(source, is_single_image, excluded_directory, images)
    matches = _match_masks(images, masks)
    if mask_source:
        source_matches = matches
        masks = _parse_paths(list_files(mask_source, excluded_directory))
        matches = _match_masks(images, masks)
        matches = {image: _add_sidecar_labels(image, matches[image], source_matches[image]) for _, image in images}
    items = _build_items(images, matches)
    matched = set(chain.from_iterable(matches.values()))
    unmatched = [file for _, file in masks if file not in matched and not is_json(file)]
    if (mask_source or (unmatched and not is_single_image)) and not any(item.masks for item in items):
        example = f" such as {unmatched[0].name}" if unmatched else ""
        raise InputError(f"No mask{example} has the name of an image; name each mask after its image.")
    return items, [] if is_single_image else unmatched


def parse_mask_class(file: SourceFile, image: SourceFile) -> int | None:
    """Return the class index in a per-class mask's prefix, suffix or directory name, or None for a full label map."""
    *directories, name = split_path(_normalize_name(file.name))
    stem = Path(name).stem
    image_name = split_path(_normalize_name(image.name))[-1]
    suffix = _MASK_SUFFIX.search(stem)
    # In masks/iris_1.png for images/iris_1.png, "iris" is part of the item's name and not a prefix.
    prefix = next((prefix for prefix, remainder in _split_prefixes(stem) if remainder in image_name), "")
    match = re.search(_CLASS, f"{prefix} {suffix[0] if suffix else ''} {_find_role_directory(directories)}")
    return CLASSES.index(match[0]) if match else None


def _is_single_file(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() != ".zip"


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _sanitize_name(name: str) -> str:
    return re.sub(r"[\x00-\x1f/\\:]", "_", name)


def _parse_paths(files: Iterable[SourceFile]) -> Entries:
    return [(path, file) for file in files if (path := _parse_path(file))]


def _parse_path(file: SourceFile) -> _ParsedPath | None:
    """Return None for a file that is neither an image nor a mask."""
    *directories, name = split_path(file.name) or [""]
    stem, dot, extension = name.rpartition(".")
    extension = dot + extension.lower()
    normalized_directories = [_normalize_name(directory) for directory in directories]
    is_ignored = any(map(_IGNORED_DIRECTORY.fullmatch, normalized_directories))
    if extension not in _IMAGE_EXTENSIONS | {".npy", ".json"} or is_ignored:
        return None
    role = _find_role_directory(normalized_directories)
    is_image = _IMAGE_DIRECTORY.fullmatch(role) and not re.search(_MASK, _normalize_name(stem))
    suffix = None if is_image else _find_mask_suffix(stem)
    is_mask = extension not in _IMAGE_EXTENSIONS or bool(suffix or _MASK_DIRECTORY.fullmatch(role))
    key_directories = tuple(name for name in directories if not _is_role_directory(_normalize_name(name)))
    return _ParsedPath(key_directories, stem[: -len(suffix)] if suffix else stem, is_mask)


def _find_mask_suffix(stem: str) -> str | None:
    match = _MASK_SUFFIX.search(_normalize_name(stem))
    return match[0] if match else None


def _find_role_directory(directories: list[str]) -> str:
    """Return the innermost role directory, so that iris/images/1.png is an image, or "" if there is none."""
    return next((directory for directory in reversed(directories) if _is_role_directory(directory)), "")


def _is_role_directory(name: str) -> bool:
    return bool(_IMAGE_DIRECTORY.fullmatch(name) or _MASK_DIRECTORY.fullmatch(name))


def _mark_png_sidecars(entries: Entries) -> Entries:
    """Mark 1.png as the mask of 1.jpg, unless `entries` has other masks."""
    if any(path.is_mask and not is_json(file) for path, file in entries):
        return entries
    jpeg_keys = {path.key for path, file in entries if file.name.lower().endswith((".jpg", ".jpeg"))}
    return [
        (replace(path, is_mask=True) if path.key in jpeg_keys and file.name.lower().endswith(".png") else path, file)
        for path, file in entries
    ]


def _split_prefixes(stem: str) -> Iterator[tuple[str, str]]:
    """Yield each split of `stem` into mask prefixes and the remainder, starting with the empty prefix."""
    end = 0
    yield "", stem
    while match := _MASK_PREFIX.match(stem, end):
        end = match.end()
        yield stem[:end], stem[end:]


def _strip_image_affix(key: PairingKey) -> PairingKey:
    return *key[:-1], _IMAGE_AFFIX.sub("", key[-1])


def _list_prefixed_keys(path: _ParsedPath) -> list[tuple[str, PairingKey]]:
    """Return each possible prefix of a mask, with the corresponding image key after `_strip_image_affix`."""
    *directories, stem = path.key
    return [(prefix, _strip_image_affix((*directories, remainder))) for prefix, remainder in _split_prefixes(stem)]


def _mark_prefixed_masks(entries: Entries, images: Entries) -> Entries:
    """Mark label_1.png as a mask if a file with that prefix matches one of `images`. Otherwise it is an image."""
    prefixes_by_file = {
        file: _list_prefixed_keys(path)[1:]
        for path, file in entries
        if not path.is_mask
        and _MASK_PREFIX.match(path.stem.lower())
        and not _IMAGE_DIRECTORY.fullmatch(_find_role_directory(split_path(_normalize_name(file.name))[:-1]))
    }
    if not prefixes_by_file:
        return entries
    image_keys = {_strip_image_affix(path.key) for path, _ in images if not path.is_mask}
    mask_prefixes = {prefix for prefix, key in chain.from_iterable(prefixes_by_file.values()) if key in image_keys}
    masks = {file for file, prefixes in prefixes_by_file.items() if mask_prefixes.intersection(dict(prefixes))}
    return [(replace(path, is_mask=True) if file in masks else path, file) for path, file in entries]


def _find_sibling_masks(
    source: Path, is_single_image: bool, excluded_directory: Path | None, images: Entries
) -> Entries:
    """Return masks outside `source`: in a single image's directory, or in a sibling of an `images` directory."""
    directory = (source.parent if is_single_image else source).absolute()
    files = [SourceFile(directory, path.name) for path in directory.iterdir()] if is_single_image else []
    if directory.is_dir() and _IMAGE_DIRECTORY.fullmatch(_normalize_name(directory.name)):
        for sibling in sorted(directory.parent.iterdir()):
            is_mask_directory = _MASK_DIRECTORY.fullmatch(_normalize_name(sibling.name)) and sibling.is_dir()
            if is_mask_directory and not _is_output(sibling, excluded_directory):
                files += [SourceFile(directory.parent, f"{sibling.name}/{file.name}") for file in list_files(sibling)]
    return [(path, file) for path, file in _mark_prefixed_masks(_parse_paths(files), images) if path.is_mask]


def _is_output(directory: Path, output_directory: Path | None) -> bool:
    """Return whether `directory` contains the masks that an earlier translation wrote to `output_directory`."""
    if output_directory is None or not (output_directory / STATE_DIRECTORY).is_dir():
        return False
    return directory.resolve() in (output_directory.resolve(), output_directory.resolve() / "masks")


def _match_masks(images: Entries, masks: Entries) -> MasksByImage:
    """Return each image's label files: those with the same key, or else those whose key differs by a prefix."""
    masks_by_key: dict[PairingKey, list[SourceFile]] = {path.key: [] for path, _ in images}
    unmatched = []
    for path, file in masks:
        # Some annotation tools name the mask of 1.jpg "1.jpg.png".
        if path.key not in masks_by_key and Path(path.stem).suffix.lower() in _IMAGE_EXTENSIONS:
            path = replace(path, stem=Path(path.stem).stem)
        if path.key in masks_by_key:
            masks_by_key[path.key].append(file)
        else:
            unmatched.append((path, file))
    unlabelled_keys: dict[PairingKey, list[PairingKey]] = defaultdict(list)
    for key in (key for key, files in masks_by_key.items() if unmatched and all(map(is_json, files))):
        unlabelled_keys[_strip_image_affix(key)].append(key)
    for path, file in unmatched:
        candidates = next((unlabelled_keys[key] for _, key in _list_prefixed_keys(path) if key in unlabelled_keys), [])
        if len(candidates) == 1:
            masks_by_key[candidates[0]].append(file)
    return {file: masks_by_key[path.key] for path, file in images}


def _add_sidecar_labels(
    image: SourceFile, explicit_masks: list[SourceFile], source_masks: list[SourceFile]
) -> list[SourceFile]:
    """Complete `explicit_masks`, which are from `mask_source`, with the `source_masks` in the image's directory."""
    sidecars = [file for file in source_masks if split_path(file.name)[:-1] == split_path(image.name)[:-1]]
    if not explicit_masks:
        return sidecars
    return explicit_masks if any(map(is_json, explicit_masks)) else explicit_masks + list(filter(is_json, sidecars))


def _build_items(images: Entries, matches: MasksByImage) -> list[DatasetItem]:
    # Item names include their directories only if the same stem occurs in more than one directory.
    needs_prefix = len({path.key[-1] for path, _ in images}) < len({path.key for path, _ in images})
    files_by_name: dict[str, SourceFile] = {}
    items = []
    for path, file in images:
        name = _sanitize_name("_".join((*path.directories, path.stem)) if needs_prefix else path.stem)
        first_file = files_by_name.setdefault(_normalize_name(name), file)
        if first_file is file:
            items.append(DatasetItem(name, file, _select_masks(matches[file], file)))
        else:
            message = f"{file.name} has the same name as {first_file.name}; rename one of them."
            items.append(DatasetItem(f"{name}~{len(items)}", file, error_message=message))
    return items


def _select_masks(masks: list[SourceFile], image: SourceFile) -> tuple[SourceFile, ...]:
    """Prefer a full label map (.npy first), then per-class files followed by UnityEyes JSON if a class is missing."""
    raster_masks = [file for file in masks if not is_json(file)]
    label_maps = [file for file in raster_masks if parse_mask_class(file, image) is None]
    if label_maps or not raster_masks:
        return tuple([file for file in label_maps if file.name.lower().endswith(".npy")] or label_maps or masks)
    is_complete = len({parse_mask_class(file, image) for file in raster_masks}) == len(CLASSES[1:])
    return *raster_masks, *(file for file in masks if not is_complete and is_json(file) and has_outlines(file))
