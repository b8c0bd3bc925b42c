"""Rendering of a dataset of random eyes."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import batched, chain
from pathlib import Path

from eyebase.errors import InputError, OutputError
from eyebase.files import write_file
from eyebase.images.image_files import write_image
from eyebase.progress import Progress, ProgressCallback, ignore_update
from eyeseg.camera import Size
from eyeseg.renderer.rendering import DEFAULT_SIZE, render_eye, validate_render_size
from eyeseg.renderer.scene import Eye

_MAX_COUNT = 1_000_000
_MAX_THREAD_COUNT = 8
_BATCH_SIZE = 32  # limits the number of pending futures


def render_folder(
    folder: str | Path,
    count: int,
    size: Size = DEFAULT_SIZE,
    seed: int = 0,
    on_progress: ProgressCallback = ignore_update,
) -> None:
    """Write `count` random eyes to images/ and masks/ in `folder`, and their `Eye` parameters to eyes.json."""
    output_directory = Path(folder)
    start_time = time.monotonic()
    validate_render_size(size)
    if not 1 <= count <= _MAX_COUNT:
        raise InputError(f"count must be from 1 to {_MAX_COUNT:,}, got {count}.")
    if seed < 0:
        raise InputError(f"seed must be 0 or greater, got {seed}.")
    if any((output_directory / name).exists() for name in ("images", "masks", "eyes.json")):
        raise OutputError(f"{output_directory} already contains images, masks or eyes.json; choose a new directory.")

    def write_sample(index: int) -> dict[str, float | str]:
        eye = Eye.random(seed, index)
        name = f"{index:06}"
        for subdirectory, pixels in zip(("images", "masks"), render_eye(eye, size), strict=True):
            write_image(output_directory / subdirectory / f"{name}.png", pixels)
        return {"name": name, **asdict(eye)}

    records = []
    with ThreadPoolExecutor(min(_MAX_THREAD_COUNT, os.cpu_count() or 1)) as pool:
        batches = (pool.map(write_sample, indices) for indices in batched(range(count), _BATCH_SIZE))
        for record in chain.from_iterable(batches):
            records.append(record)
            on_progress(Progress(len(records), count, (time.monotonic() - start_time) * (count / len(records) - 1)))
    write_file(output_directory / "eyes.json", json.dumps({"version": 1, "eyes": records}, indent=1).encode())
