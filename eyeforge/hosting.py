"""The web app's hosting configuration, and the private temporary directory for visitors' files."""

import ctypes
import getpass
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from eyebase.errors import InputError

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_LOCK_FILE_NAME = "in-use"


def is_zero_gpu() -> bool:
    """Parse `SPACES_ZERO_GPU` as the `spaces` package does."""
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


@dataclass(frozen=True)
class HostingConfig:
    host: str
    port: int | None
    is_public: bool  # a public app has no owner, and applies the public limits to every visitor
    examples_directory: Path | None

    @classmethod
    def from_options(
        cls, host: str | None = None, port: int | None = None, public: bool = False, examples: Path | None = None
    ) -> Self:
        """Combine the options of `serve` with the environment. A Space or a non-loopback `host` implies `public`."""
        is_public = public or "SPACE_ID" in os.environ or host not in (None, *LOOPBACK_HOSTS)
        examples = examples or (Path(value) if (value := os.environ.get("EYEFORGE_EXAMPLES")) else None)
        if examples and not examples.is_dir():
            raise InputError(f"--examples or EYEFORGE_EXAMPLES must be a directory of photos, got {examples}.")
        default_host = os.environ.get("GRADIO_SERVER_NAME", "0.0.0.0") if is_public else "127.0.0.1"
        return cls(host or default_host, port, is_public, examples)


def trim_heap() -> None:
    """Return freed pages to the operating system. Otherwise glibc retains them, with deleted photos' pixels in them."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


@contextmanager
def create_private_directory() -> Iterator[Path]:
    """Yield a temporary directory with mode 0700. It is deleted on exit or, after a crash, by the next call."""
    prefix = f"eyeforge-app-{getpass.getuser()}-"
    for lock_path in Path(tempfile.gettempdir()).glob(f"{prefix}*/{_LOCK_FILE_NAME}"):
        with suppress(OSError), FileLock(lock_path, timeout=0):  # filelock's Timeout is an OSError
            shutil.rmtree(lock_path.parent)
    with tempfile.TemporaryDirectory(prefix=prefix) as directory, FileLock(Path(directory, _LOCK_FILE_NAME)):
        yield Path(directory)
