"""Captures a worker's standard error: the traceback of an exception, a failed import or a fatal signal."""

import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

from eyebase.files import get_home_directory
from eyeforge.jobs.storage import strip_directory_prefixes

_MAX_TAIL_BYTES = 10_000  # less than the tail of a job's log that the page displays
_DRAIN_TIMEOUT_SECONDS = 2
# The directory part of an absolute path. A quoted path may contain spaces.
_DIRECTORY_PATTERN = re.compile(r"""(?<=["'])/[^"'\n]*/|(?<![\w./:])/(?:[^\s/"']+/)+""")
_MODULE_LIST_PATTERN = re.compile(rb"^Extension modules: .*\n", re.MULTILINE)  # several kB of faulthandler's output


class StderrReader:
    """Reads a pipe to its end, copies it to the app's standard error, and keeps its tail."""

    def __init__(self, descriptor: int) -> None:
        self._tail = b""
        self._reader = threading.Thread(target=self._read_pipe, args=(descriptor,), daemon=True)
        self._reader.start()

    def read_lines(self) -> list[str]:
        """Return the tail without the server's directories. Call this once the worker has exited."""
        self._reader.join(_DRAIN_TIMEOUT_SECONDS)
        return [line for line in remove_directories(self._tail.decode(errors="replace")).splitlines() if line.strip()]

    def _read_pipe(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, _MAX_TAIL_BYTES):
            with suppress(OSError):
                os.write(2, chunk)
            output = _MODULE_LIST_PATTERN.sub(b"", self._tail + chunk)
            # A truncated line could start in the middle of a path, which `remove_directories` would miss.
            self._tail = output if len(output) <= _MAX_TAIL_BYTES else output[-_MAX_TAIL_BYTES:].partition(b"\n")[2]


def remove_directories(text: str) -> str:
    """Make a module's path relative to its `sys.path` entry, and reduce any other absolute path to its file name."""
    roots = {Path(entry).absolute() for entry in (*sys.path, str(get_home_directory()))} - {Path("/")}
    return _DIRECTORY_PATTERN.sub("", strip_directory_prefixes(text, *sorted(roots, key=lambda root: -len(root.parts))))
