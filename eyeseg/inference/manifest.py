"""The format of manifest.json, which docs/eyes.md describes."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from eyeseg.inference.translator import Translation, Translator
from eyeseg.labels import CLASSES
from eyeseg.settings import GeometryMode

FORMAT_VERSION = 1

Record = dict[str, Any]


def build_header(translator: Translator, crop: bool, seed: int, geometry: GeometryMode) -> Record:
    return {
        "version": FORMAT_VERSION,
        "model": translator.name,
        "model_sha256": translator.sha256,
        "crop": crop,
        "seed": seed,
        "geometry": geometry,
        "classes": list(CLASSES),
    }


def build_record(name: str, source_name: str, mask_origin: str, mask_format: str, translation: Translation) -> Record:
    """Return the entry of a translated item."""
    return {
        "name": name,
        "source": source_name,
        "mask": mask_origin,
        "read_as": mask_format,
        "size": translation.image.shape[::-1],
        "transform": translation.transform.round(6).tolist(),
        "before": _round_values(asdict(translation.before)),
        "after": _round_values(asdict(translation.after)),
    }


def serialize_manifest(header: Record, records: Iterable[Record]) -> Iterator[str]:
    """Yield the JSON text in chunks, one line per record, so that `records` need not fit in memory."""
    yield json.dumps(header)[:-1] + ', "eyes": ['
    for index, record in enumerate(records):
        yield f"{',' if index else ''}\n{json.dumps(record)}"
    yield "\n]}\n"


def _round_values(value: Any) -> Any:
    """Round the numbers in nested dicts and tuples to 2 decimals. None is preserved."""
    if isinstance(value, dict):
        return {key: _round_values(element) for key, element in value.items()}
    return [_round_values(element) for element in value] if isinstance(value, tuple) else value and round(value, 2)
