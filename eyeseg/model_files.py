"""The model file format, safetensors with a JSON record in the metadata, and model lookup by name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from eyebase.errors import ModelError
from eyebase.files import WEIGHTS_DIRECTORY, write_file
from eyebase.models.hub import format_uri_hint
from eyebase.models.loader import fetch_named_model

VERSION = 1
MODEL_FILE = "model.safetensors"


def write_tensors(path: Path, kind: str, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
    """Write a model file atomically. `kind` is "translator", "segmenter" or "checkpoint"."""
    metadata = {"eyeforge": json.dumps({"kind": kind, "version": VERSION, **record})}
    write_file(path, save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata))


@contextmanager
def open_tensors(path: Path, kind: str) -> Iterator[tuple[dict[str, Tensor], dict[str, Any]]]:
    """Yield the file's tensors and record.

    Raises `ModelError` if the file is unreadable, newer or of another `kind`, or if the `with` block fails to build
    its objects from the contents.
    """
    try:
        with safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {})["eyeforge"])
            if record["version"] > VERSION:
                raise ModelError(f"{path.name} was saved by a newer Eyeforge (format {record['version']}); update it.")
            if record["kind"] != kind:
                raise ModelError(f"{path.name} is a {record['kind']}, not a {kind}; choose another file.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        yield tensors, record
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{path.name} is damaged or not an Eyeforge {kind}; copy or train it again.") from error


def restore_tuples(record: dict[str, Any]) -> dict[str, Any]:
    """Return `record` with its lists as tuples, which is how a frozen dataclass held them before JSON encoding."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in record.items()}


def find_model(name: str | Path, kind: str) -> Path:
    """Resolve `name` as a bundled model, a run directory, a model file or a Hub id, in that order."""
    bundled_paths = {
        path.stem.removeprefix(f"eye-{kind}-"): path for path in WEIGHTS_DIRECTORY.glob(f"eye-{kind}-*.safetensors")
    }
    if isinstance(name, str) and name in bundled_paths:
        return bundled_paths[name]
    path = Path(name) / MODEL_FILE if Path(name).is_dir() else Path(name)
    if path.is_file():
        return path
    if downloaded_path := fetch_named_model(name, MODEL_FILE):
        return downloaded_path
    choices = ", ".join([*sorted(bundled_paths), "a run directory"])
    raise ModelError(f"There is no {kind} '{name}'; use {choices} or a Hub id.{format_uri_hint(name)}")
