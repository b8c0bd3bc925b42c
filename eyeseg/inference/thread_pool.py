"""A thread pool that parallelizes over items instead of within PyTorch operations."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

_MAX_WORKERS = 8


@contextmanager
def create_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield a pool of up to `_MAX_WORKERS` threads, which divide PyTorch's intra-op thread count among themselves.

    One item is too small to split efficiently across cores, and much of its time is file decoding and encoding.
    """
    torch_thread_count = torch.get_num_threads()
    worker_count = min(torch_thread_count, _MAX_WORKERS)
    barrier = threading.Barrier(worker_count)

    def initialize_worker(_: int) -> None:
        torch.get_num_threads()  # a thread's first call loads PyTorch's default, which would override the next line
        torch.set_num_threads(torch_thread_count // worker_count)
        barrier.wait()

    pool = ThreadPoolExecutor(worker_count)
    try:
        list(pool.map(initialize_worker, range(worker_count)))
        # The count is per thread, but the last value set is also the default for new threads.
        torch.set_num_threads(torch_thread_count)
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
