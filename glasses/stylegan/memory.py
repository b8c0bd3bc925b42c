"""Report insufficient memory as a `ModelError`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from eyebase.errors import ModelError

_WORKING_BYTES = 600_000_000
_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
_REMEDY = "close other programs, or use the render engine"


def get_available_bytes() -> int:
    available_bytes = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # there is no such file outside Linux, and it reads "max" without a limit
        available_bytes = min(available_bytes, int(_CGROUP_LIMIT_PATH.read_text()) - psutil.Process().memory_info().rss)
    return int(available_bytes)


def check_available_memory(weight_bytes: int) -> None:
    """Raise `ModelError` unless `weight_bytes` and the working memory are available. The OOM killer gives no error."""
    required_bytes = weight_bytes + _WORKING_BYTES
    available_bytes = get_available_bytes()
    if available_bytes < required_bytes:
        raise ModelError(
            f"The stylegan engine needs {required_bytes / 1e9:.1f} GB of memory "
            f"and {available_bytes / 1e9:.1f} GB is free; {_REMEDY}."
        )


def is_out_of_memory(error: Exception) -> bool:
    """PyTorch's CPU allocator raises a plain RuntimeError, identifiable only by its message."""
    phrases = "out of memory", "allocate memory", "not enough memory"
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


@contextmanager
def handle_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError(f"The stylegan engine ran out of memory; {_REMEDY}.") from error
