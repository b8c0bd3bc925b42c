"""Translates a data set into an output directory, one item at a time."""

import hashlib
import os
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, override

from eyebase.errors import InputError, OutputError
from eyebase.files import check_no_overwrite
from eyebase.progress import MessageCallback, Progress, ProgressCallback, ignore_update
from eyeseg.data.dataset import Dataset, get_mask_origin
from eyeseg.data.output_layout import MANIFEST_FILE, OUTPUT_SUBDIRECTORIES, REMOVED_DIRECTORY
from eyeseg.data.pairing import DatasetItem
from eyeseg.inference.completion_log import CompletionLog, get_implied_geometry
from eyeseg.inference.manifest import Record, build_header, build_record
from eyeseg.inference.output_files import get_output_paths, move_outputs, write_outputs
from eyeseg.inference.thread_pool import create_thread_pool
from eyeseg.inference.translator import Translation, Translator
from eyeseg.labeling.segmenter import Segmenter
from eyeseg.labels import Array
from eyeseg.settings import GeometryMode, validate_geometry_mode

_CHUNK_SIZE = 64  # items per lock file
_MAX_NAME_BYTES = 250


class TranslatedItem(NamedTuple):
    item: DatasetItem
    input_image: Array  # H x W uint8 grey
    translation: Translation


class _ItemResult(NamedTuple):
    """`record` is None if the item was already done. `translated_item` is None unless this call translated it."""

    record: Record | None = None
    translated_item: TranslatedItem | None = None


@dataclass
class TranslationSummary:
    """Item counts of one `translate_all` call."""

    translated: int = 0
    predicted: int = 0  # translated with a mask from the segmenter
    already_done: int = 0  # by an earlier run or another process
    skipped: int = 0

    @override
    def __str__(self) -> str:
        counts = {"with a predicted mask": self.predicted, "already done": self.already_done, "skipped": self.skipped}
        details = [f"{count:,} {label}" for label, count in counts.items() if count]
        return ", ".join([f"{self.translated:,} translated", *details])


@dataclass
class DatasetTranslator:
    """A data set, a translator and every option that affects the outputs."""

    dataset: Dataset
    translator: Translator
    crop: bool = False
    seed: int = 0
    predict_missing: bool = False
    geometry: GeometryMode = "keep"
    _has_masks: bool = field(init=False)

    def __post_init__(self) -> None:
        validate_geometry_mode(self.geometry)
        self._has_masks = any(item.masks for item in self.dataset.items)

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter.load(device=str(self.translator.device))

    def translate_item(self, item: DatasetItem, had_mask: bool) -> TranslatedItem:
        """Read and translate `item`, predicting its mask if necessary. An `InputError` names the file.

        `had_mask` is whether the item had a mask file in an earlier run into the same directory.
        """
        image, mask = self.dataset.read_item(item)
        # If no item has a mask, all are predicted. If some do, a missing mask is more likely a mistake.
        if mask is None and (self._has_masks or had_mask) and not self.predict_missing:
            raise InputError(f"{item.image.name} has no mask; add one with the same name, or predict missing masks.")
        try:
            mask = self._segmenter.segment(image) if mask is None else mask
            translation = self.translator.translate_fully(
                image, mask, crop=self.crop, seed=self.seed, geometry=self.geometry
            )
        except InputError as error:
            raise type(error)(f"{item.image.name}: {error}") from error
        return TranslatedItem(item, image, translation)


def translate_all(
    dataset: Dataset,
    translator: Translator,
    folder: str | Path,
    *,
    crop: bool = False,
    seed: int = 0,
    predict_missing: bool = False,
    geometry: GeometryMode | None = None,
    on_progress: ProgressCallback = ignore_update,
    on_message: MessageCallback = ignore_update,
    on_notice: MessageCallback | None = None,
    on_translation: Callable[[TranslatedItem], object] = ignore_update,
) -> TranslationSummary:
    """Write images/, masks/ and manifest.json to `folder`.

    A repeated call resumes an interrupted run, and concurrent processes share the work. `geometry` defaults to "keep",
    or to "adapt" if `folder` has a run with no recorded geometry.

    `on_message` receives the error of each skipped item. `on_notice` receives messages about the whole run, and
    defaults to `on_message`. `on_translation` receives each item that this call translates.
    """
    output_directory = Path(folder)
    on_notice = on_notice or on_message
    implied_geometry = None if geometry else get_implied_geometry(output_directory)
    task = DatasetTranslator(dataset, translator, crop, seed, predict_missing, geometry or implied_geometry or "keep")
    log = _open_log(task, output_directory)
    summary = TranslationSummary()
    start_time = time.monotonic()
    if implied_geometry:
        on_notice(
            f"Continuing with geometry {implied_geometry}, which {output_directory} was started with; "
            "use a new directory for keep."
        )
    try:
        _remove_orphaned_outputs(dataset, log, on_notice)
        with closing(_process_chunks(task, log)) as results:
            for done_count, result in enumerate(results, start=1):
                _update_summary(summary, result.record, on_message)
                if result.translated_item:
                    on_translation(result.translated_item)
                seconds_per_item = (time.monotonic() - start_time) / max(1, done_count - summary.already_done)
                seconds_left = seconds_per_item * (len(dataset.items) - done_count)
                on_progress(Progress(done_count, len(dataset.items), seconds_left))
    finally:
        log.write_manifest()
    return summary


def _open_log(task: DatasetTranslator, output_directory: Path) -> CompletionLog:
    """Raise `OutputError` if writing to `output_directory` could overwrite an input or another run."""
    source = task.dataset.source.resolve()
    resolved = output_directory.resolve()
    if resolved == source or any(source.is_relative_to(resolved / name) for name in OUTPUT_SUBDIRECTORIES):
        raise OutputError(f"{output_directory} contains the input; choose another directory.")
    header = build_header(task.translator, task.crop, task.seed, task.geometry)
    log = CompletionLog(output_directory, header, hashlib.sha256(os.fsencode(source)).hexdigest())
    patterns = (MANIFEST_FILE, *(f"{name}/*.png" for name in OUTPUT_SUBDIRECTORIES))
    if existing_paths := [path for pattern in patterns for path in output_directory.glob(pattern)]:
        check_no_overwrite([task.translator.name, *task.dataset.list_paths()], existing_paths)
    return log


def _remove_orphaned_outputs(dataset: Dataset, log: CompletionLog, on_notice: MessageCallback) -> None:
    """Move the outputs of items that are no longer in the source, and remove those items from the manifest."""
    moved_count = 0
    for name in (name for name in log.names if name not in dataset.source_names):
        moved_count += move_outputs(log, name)
        log.mark_removed(name)
    if moved_count:
        destination = log.output_directory / REMOVED_DIRECTORY
        on_notice(f"Outputs whose input no longer exists were moved to {destination}: {moved_count:,}.")


def _process_chunks(task: DatasetTranslator, log: CompletionLog) -> Generator[_ItemResult, None, None]:
    """Yield a result for each item. A chunk that another process has locked is deferred, and then waited for."""
    items = task.dataset.items
    pending = deque((start, False) for start in range(0, len(items), _CHUNK_SIZE))
    # The pool exits first, so that no lock is released while a worker is still writing.
    with ExitStack() as locks, create_thread_pool() as pool:
        while pending:
            start, blocking = pending.popleft()
            if lock := log.acquire_chunk_lock(start // _CHUNK_SIZE, blocking):
                locks.callback(lock.release)
                yield from pool.map(partial(_process_item, task, log), items[start : start + _CHUNK_SIZE])
                locks.close()
            else:
                pending.append((start, True))


def _process_item(task: DatasetTranslator, log: CompletionLog, item: DatasetItem) -> _ItemResult:
    last_record = log.get_last_record(item.name)
    if last_record and _is_up_to_date(last_record, item, task.dataset, log.output_directory):
        if last_record["mask"] != get_mask_origin(item):  # legacy records have "given" for an estimated pupil
            log.append_record(last_record | {"mask": get_mask_origin(item)})
        return _ItemResult()
    record, translated_item = _translate_and_write(task, log, item)
    if "error" in record and move_outputs(log, item.name):
        record["error"] += f" Its earlier output was moved to {REMOVED_DIRECTORY}."
    log.append_record(record)
    return _ItemResult(record, translated_item)


def _compute_stamp(item: DatasetItem, dataset: Dataset) -> list[int | str]:
    """Return a value that changes with the item's files and with its mask format."""
    file_stamps = [value for file in (item.image, *item.masks) for value in file.get_stamp()]
    return [*file_stamps, dataset.describe_mask_format(item)]


def _is_up_to_date(record: Record, item: DatasetItem, dataset: Dataset, output_directory: Path) -> bool:
    white_levels = record.get("white_levels", {}).items()  # a new, brighter image can change them for every item
    return (
        record.get("stamp") == _compute_stamp(item, dataset)
        and all(path.is_file() for path in get_output_paths(output_directory, item.name))
        and all(dataset.image_reader.get_white_level(sample_type) == level for sample_type, level in white_levels)
    )


def _translate_and_write(
    task: DatasetTranslator, log: CompletionLog, item: DatasetItem
) -> tuple[Record, TranslatedItem | None]:
    """Return the log record and the translation, or a record with an "error" key and None."""
    stamp = _compute_stamp(item, task.dataset)  # before reading, so that a concurrent change is detected next time
    earlier_record = log.get_output_record(item.name)
    try:
        if len(os.fsencode(item.name)) > _MAX_NAME_BYTES:
            raise InputError(f"{item.image.name} has a name of over {_MAX_NAME_BYTES} bytes; shorten it.")
        had_mask = earlier_record is not None and earlier_record["mask"] != "predicted"
        translated_item = task.translate_item(item, had_mask)
    except InputError as error:
        return {"name": item.name, "source": item.image.name, "error": str(error)}, None
    translation = translated_item.translation
    checksums = write_outputs(log.output_directory, item.name, (translation.image, translation.mask))
    mask_format = task.dataset.describe_mask_format(item)
    record = build_record(item.name, item.image.name, get_mask_origin(item), mask_format, translation)
    record |= {"stamp": stamp, "white_levels": task.dataset.image_reader.white_levels, "checksums": checksums}
    return record, translated_item


def _update_summary(summary: TranslationSummary, record: Record | None, on_message: MessageCallback) -> None:
    if record is None:
        summary.already_done += 1
    elif "error" in record:
        summary.skipped += 1
        on_message(record["error"])
    else:
        summary.translated += 1
        summary.predicted += record["mask"] == "predicted"
