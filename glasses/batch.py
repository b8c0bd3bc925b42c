"""Renders one design on many photos. An error in one photo does not stop the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from eyebase.errors import EyeforgeError, InputError, OutputError
from eyebase.files import check_no_overwrite
from eyebase.images.image_files import INPUT_SUFFIXES, OUTPUT_SUFFIXES, list_images
from glasses.design.design import Design
from glasses.design.quantities import PdInput
from glasses.face.detection.litert import load_face_models
from glasses.tryon import ExistingGlasses, FaceChoice, TryOn

_WORKER_COUNT = 2  # overlaps one photo's decoding and encoding with another's rendering; more only adds memory


class BatchResult(NamedTuple):
    input_path: Path
    output_path: Path
    error: EyeforgeError | None = None
    own_glasses: ExistingGlasses = ExistingGlasses.NONE


def try_on_files(
    models: TryOn,
    sources: Sequence[Path],
    output_path: Path,
    design: Design,
    face: FaceChoice = 0,
    pd_mm: PdInput | None = None,
    keep_glasses: bool = False,
    other_inputs: Sequence[str | Path | None] = (),
) -> Iterator[BatchResult]:
    """Write one output image for each photo, and yield the results in input order.

    `sources` are photos and directories of photos. `output_path` is a directory, or an image file if there is one
    photo. No output may overwrite a photo or one of `other_inputs`, such as the design's file.
    """
    photo_paths = list(dict.fromkeys(path for source in sources for path in _list_photos(source)))
    output_paths = _assign_output_paths(photo_paths, output_path)
    check_no_overwrite([*photo_paths, *other_inputs], output_paths)
    # Raise the errors that do not depend on the photo once, before the loop.
    models.validate_face_choice(face, pd_mm)
    models.compute_latent(design)
    load_face_models()

    def process_photo(photo_path: Path, result_path: Path) -> BatchResult:
        try:
            fitting = models.prepare(photo_path, face, pd_mm, keep_glasses)
            fitting.render(design).save(result_path)
        except EyeforgeError as error:
            return BatchResult(photo_path, result_path, error.with_traceback(None))
        return BatchResult(photo_path, result_path, own_glasses=fitting.own_glasses)

    with ThreadPoolExecutor(_WORKER_COUNT) as pool:
        yield from pool.map(process_photo, photo_paths, output_paths)


def _list_photos(source: Path) -> list[Path]:
    paths = list_images(source) if source.is_dir() else [source]
    if not paths:
        raise InputError(f"{source} contains no images; subdirectories are not searched.")
    return paths


def _assign_output_paths(photo_paths: list[Path], output_path: Path) -> list[Path]:
    """Return one path for each photo. Names that collide, ignoring case, get the suffixes -2, -3 and so on."""
    if output_path.suffix.lower() in INPUT_SUFFIXES and not output_path.is_dir():
        if len(photo_paths) > 1:
            raise OutputError(f"The output for {len(photo_paths)} photos must be a directory, got {output_path}.")
        return [output_path]
    output_paths = []
    name_counts = Counter[str]()
    for path in photo_paths:
        suffix = path.suffix if path.suffix.lower() in OUTPUT_SUFFIXES else ".jpg"
        base_name = path.stem + suffix
        name = base_name
        while name_counts[name.casefold()]:
            name_counts[base_name.casefold()] += 1
            name = f"{path.stem}-{name_counts[base_name.casefold()]}{suffix}"
        name_counts[name.casefold()] += 1
        output_paths.append(output_path / name)
    return output_paths
