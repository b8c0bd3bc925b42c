"""An output directory's log of processed items, which lets a run resume and lets several processes share it."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eyebase.errors import OutputError
from eyebase.files import write_atomically, write_file
from eyeseg.data.output_layout import MANIFEST_FILE, OUTPUT_SUBDIRECTORIES, STATE_DIRECTORY
from eyeseg.inference.manifest import FORMAT_VERSION, Record, serialize_manifest
from eyeseg.settings import GeometryMode

_RUN_FILE = "run.json"
_PRIVATE_KEYS = ("stamp", "white_levels", "checksums")  # in the log, and not in the manifest
_LEGACY_GEOMETRY: GeometryMode = "adapt"  # of a run whose run.json has no "geometry" key


class CompletionLog:
    """One JSON line per attempt at an item. The last line with a name is current. Only offsets are kept in memory."""

    def __init__(self, output_directory: Path, header: Record, source_hash: str) -> None:
        """Raise `OutputError` if `output_directory` has a run with a different manifest `header` or `source_hash`."""
        self.output_directory = output_directory
        self._header = header
        self._state_directory = output_directory / STATE_DIRECTORY
        self._log_path = self._state_directory / "journal.jsonl"
        self._offsets: dict[str, int] = {}
        self._output_offsets: dict[str, int] = {}  # of the last record that wrote files, for each name
        self._read_offset = 0
        self._thread_lock = threading.Lock()  # avoids the file lock's slow polling between threads
        self._process_lock = FileLock(self._state_directory / "journal.lock", thread_local=False)
        resolved = output_directory.resolve()  # `missing/../data` does not exist until the lock has created `missing`
        # Check the outputs before the state directory: a concurrent process creates them in the opposite order.
        has_outputs = any((resolved / name).exists() for name in (*OUTPUT_SUBDIRECTORIES, MANIFEST_FILE))
        if has_outputs and not (resolved / STATE_DIRECTORY).is_dir():
            raise OutputError(f"{output_directory} already has images, masks or a manifest; choose a new directory.")
        with self._lock_for_writing():
            self._register_run({**header, "source": source_hash})
            self._log_path.touch()
            self._index_new_records()

    @property
    def names(self) -> list[str]:
        """The sorted names of the items that have a record."""
        return sorted(self._offsets)

    def acquire_chunk_lock(self, chunk_index: int, blocking: bool) -> FileLock | None:
        """Return the acquired lock, or None if another process has it. A lock is released when its process exits."""
        lock = FileLock(self._state_directory / f"{chunk_index}.lock", blocking=blocking)
        try:
            lock.acquire()
        except Timeout:
            return None
        self._index_new_records()
        return lock

    def get_last_record(self, name: str) -> Record | None:
        return self._read_record(self._offsets.get(name))

    def get_output_record(self, name: str) -> Record | None:
        """Return the last record for which files were written, even if a later attempt failed."""
        return self._read_record(self._output_offsets.get(name))

    def mark_removed(self, name: str) -> None:
        self.append_record({"name": name, "removed": True})

    def append_record(self, record: Record) -> None:
        with self._lock_for_writing(), self._log_path.open("ab") as file:
            # The leading newline terminates a partial line from a killed process.
            file.write(b"\n" + json.dumps(record).encode() + b"\n")

    def write_manifest(self) -> None:
        with (
            self._lock_for_writing(),
            write_atomically(self.output_directory / MANIFEST_FILE) as temporary_path,
            temporary_path.open("w") as file,
        ):
            self._index_new_records()
            records = (
                {key: value for key, value in (self.get_last_record(name) or {}).items() if key not in _PRIVATE_KEYS}
                for name in self.names
            )
            file.writelines(serialize_manifest(self._header, records))

    def _read_record(self, offset: int | None) -> Record | None:
        if offset is None:
            return None
        with self._log_path.open("rb") as file:
            file.seek(offset)
            return json.loads(file.readline())

    def _register_run(self, parameters: Record) -> None:
        """Save `parameters` for a new run, or check that they equal the saved ones. The model's name may differ."""
        path = self._state_directory / _RUN_FILE
        if not path.is_file():
            write_file(path, json.dumps(parameters).encode())
        saved = {"geometry": _LEGACY_GEOMETRY} | _read_run_parameters(self.output_directory)
        if changed_keys := [key for key in parameters if key != "model" and saved.get(key) != parameters[key]]:
            key = changed_keys[0]
            values = f" ({saved.get(key)}, not {parameters[key]})" if key in ("crop", "seed", "geometry") else ""
            raise OutputError(
                f"{self.output_directory} has a run whose {key.removesuffix('_sha256')} was different{values}; "
                "choose a new directory."
            )

    def _index_new_records(self) -> None:
        with self._log_path.open("rb") as file:
            file.seek(self._read_offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                if record := _parse_record(line):
                    self._index_record(record)
                self._read_offset += len(line)

    def _index_record(self, record: Record) -> None:
        name = record["name"]
        if record.get("removed"):
            self._offsets.pop(name, None)
            self._output_offsets.pop(name, None)
            return
        self._offsets[name] = self._read_offset
        if "error" not in record:
            self._output_offsets[name] = self._read_offset

    @contextmanager
    def _lock_for_writing(self) -> Iterator[None]:
        try:
            with self._thread_lock, self._process_lock:  # the file lock creates its directory
                yield
        except OSError as error:
            raise OutputError(
                f"Cannot write to {self.output_directory} ({error.strerror}); choose another directory."
            ) from error


def get_implied_geometry(output_directory: Path) -> GeometryMode | None:
    """Return the geometry of a run whose run.json does not record one, and None for any other directory."""
    has_run = (output_directory / STATE_DIRECTORY / _RUN_FILE).is_file()
    return _LEGACY_GEOMETRY if has_run and "geometry" not in _read_run_parameters(output_directory) else None


def _read_run_parameters(output_directory: Path) -> Record:
    path = output_directory / STATE_DIRECTORY / _RUN_FILE
    try:
        parameters = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise OutputError(f"{path} is damaged; choose a new directory.") from error
    if parameters.get("version") != FORMAT_VERSION:
        raise OutputError(f"{output_directory} was created by a newer Eyeforge; update it, or choose a new directory.")
    return parameters


def _parse_record(line: bytes) -> Record | None:
    try:
        record = json.loads(line) if line.strip() else None
        return record if record and record["name"] else None
    except (ValueError, KeyError, TypeError):
        return None
