"""Garbage collector settings for the entry points. A collection during a large import finds almost nothing to free."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_BATCH_THRESHOLD = 100_000  # new objects between collections; Python's default is at most 2,000


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def reduce_garbage_collection() -> None:
    """Collect less often from now on. Not for the server, which must free visitors' photos promptly."""
    gc.set_threshold(_BATCH_THRESHOLD)
