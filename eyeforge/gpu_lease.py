"""Lets several forward passes share one ZeroGPU call. On any other host, a lease never has a worker."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass
class GpuLease:
    worker: Generator[Any, Any, None] | None = (
        None  # started by the first forward pass; it holds the GPU until it is closed
    )


_current_lease: ContextVar[GpuLease | None] = ContextVar("gpu_lease", default=None)


@contextmanager
def share_gpu_lease() -> Iterator[GpuLease]:
    """Yield the enclosing block's lease, or a new one that is released when this block ends."""
    if lease := _current_lease.get():
        yield lease
        return
    lease = GpuLease()
    token = _current_lease.set(lease)
    try:
        yield lease
    finally:
        _current_lease.reset(token)
        if lease.worker:
            lease.worker.close()
