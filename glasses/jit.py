"""Numba compilation options, and a thread pool that runs kernels in parallel.

Numba invalidates a cached kernel only when the kernel's own file changes, so a kernel must not call a kernel that is
defined in another file.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numba

# All fast-math flags except `nnan` and `ninf`: a degenerate triangle produces non-finite values, which must be tested.
_FAST_MATH_FLAGS = {"contract", "reassoc", "arcp", "nsz", "afn"}
_Decorator = Callable[[Callable[..., Any]], Any]
kernel: _Decorator = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH_FLAGS, error_model="numpy")
inline: _Decorator = numba.njit(forceinline=True, fastmath=_FAST_MATH_FLAGS, error_model="numpy")

_MAX_THREAD_COUNT = 8
_CPU_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORKER_COUNT = min(_CPU_COUNT, _MAX_THREAD_COUNT) - 1  # the calling thread also runs tasks


@functools.cache
def _get_thread_pool(_process_id: int) -> ThreadPoolExecutor:
    """The cache is keyed by process ID, because threads do not survive a fork."""
    return ThreadPoolExecutor(_WORKER_COUNT, "eyeforge-render")


def compute_once[Value](function: Callable[[], Value]) -> Callable[[], Value]:
    """Cache the result of `function`. The first thread computes it, and concurrent callers block until it is ready."""
    lock = threading.Lock()
    cached_function = functools.cache(function)

    def get_result() -> Value:
        with lock:
            return cached_function()

    return get_result


def run_in_parallel(tasks: Iterable[Callable[[], object]]) -> None:
    """Run `tasks` on the calling thread and on any idle workers. Unlike Numba's own pool, this is thread-safe."""
    task_queue = iter(list(tasks))

    def run_remaining_tasks() -> None:
        for task in task_queue:
            task()

    futures = []
    with suppress(RuntimeError):  # `submit` raises after the main thread has exited
        futures = [_get_thread_pool(os.getpid()).submit(run_remaining_tasks) for _ in range(_WORKER_COUNT)]
    run_remaining_tasks()
    for future in futures:
        if not future.cancel():
            future.result()


def compute_in_parallel(*tasks: Callable[[], Any]) -> list[Any]:
    """Return the results of `tasks`, in order. They run as in `run_in_parallel`."""
    results: list[Any] = [None] * len(tasks)

    def store_result(index: int) -> None:
        results[index] = tasks[index]()

    run_in_parallel(functools.partial(store_result, index) for index in range(len(tasks)))
    return results
