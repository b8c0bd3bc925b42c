"""The command line and the environment of worker processes."""

import os
import sys

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


def build_python_command(module: str, *arguments: str) -> list[str]:
    """Return the command that runs `module`.

    `-P` stops a directory such as ./glasses from shadowing a package. faulthandler prints a fatal signal's traceback.
    """
    return [sys.executable, "-P", "-X", "faulthandler", "-m", module, *arguments]


def build_worker_environment() -> dict[str, str]:
    """Return an environment with the app's `sys.path`, and thread limits that leave one core for interactive use."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    thread_limits = dict.fromkeys(_THREAD_VARIABLES, str(max(1, core_count - 1)))
    return thread_limits | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
