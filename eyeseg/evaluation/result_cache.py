"""An evaluation's partial results. Each is one JSON file, so an interruption loses only the result in progress."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eyebase.errors import OutputError
from eyebase.files import write_file

VERSION = 1
_CONFIGURATION_KEY = "plan"


@dataclass(frozen=True)
class ResultCache:
    output_directory: Path

    def check_directory(self) -> None:
        """Raise `OutputError` if `output_directory` has visible files and is not an evaluation's."""
        if not self._get_path(_CONFIGURATION_KEY).parent.is_dir() and any(self.output_directory.glob("[!.]*")):
            raise OutputError(f"{self.output_directory} holds other files; choose a new directory.")

    def bind_configuration(
        self, configuration: dict[str, object], compute_legacy_fingerprint: Callable[[], str]
    ) -> None:
        """Store `configuration` in a new cache. Raises `OutputError` if the cache already has a different one."""
        current = json.loads(json.dumps(configuration))
        stored = self.get_or_compute(_CONFIGURATION_KEY, lambda: current)
        if stored.get("data") != current["data"] and stored.get("data") == compute_legacy_fingerprint():
            stored["data"] = current["data"]
        if changed_keys := [key for key in current if stored.get(key) != current[key]]:
            description = changed_keys[0].replace("_", " ")
            raise OutputError(
                f"{self.output_directory} holds an evaluation with other {description}; choose a new directory."
            )

    def contains(self, key: str) -> bool:
        return self._get_path(key).is_file()

    def get_or_compute(self, key: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return the entry as read from disk, first storing the result of `compute` if there is none."""
        path = self._get_path(key)
        if not path.is_file():
            write_file(path, json.dumps({"version": VERSION, "values": compute()}, indent=1).encode())
        try:
            record = json.loads(path.read_bytes())
            if record["version"] != VERSION:
                raise OutputError(f"{path} was saved by another version of Eyeforge; choose a new directory.")
            return dict(record["values"])
        except (ValueError, KeyError, TypeError) as error:
            raise OutputError(f"{path} is damaged; delete it and run the evaluation again.") from error

    def _get_path(self, key: str) -> Path:
        return self.output_directory / "pieces" / f"{key}.json"
