"""Installs PyTorch on first use. `./run` starts the app without it, since a `render` try-on does not use it."""

import importlib
import os
import subprocess
import threading

from eyebase.errors import ModelError

INSTALLER_VARIABLE = "EYEFORGE_INSTALLER"  # the path of ./run, which sets it only while PyTorch is not installed
INSTALLING_MESSAGE = "Installing PyTorch, which this needs. It happens once and may take a few minutes."
_lock = threading.Lock()


def is_pytorch_pending() -> bool:
    """Return whether `require_pytorch` will run the installer, so that the caller can show `INSTALLING_MESSAGE`."""
    return INSTALLER_VARIABLE in os.environ


def require_pytorch() -> None:
    """Block until PyTorch can be imported. Call this from a worker thread, before any import of `torch`."""
    with _lock:
        if not is_pytorch_pending():
            return
        if subprocess.run([os.environ[INSTALLER_VARIABLE], "install"], stdin=subprocess.DEVNULL).returncode:
            raise ModelError("PyTorch could not be installed; check the connection, then run `./run install`.")
        del os.environ[INSTALLER_VARIABLE]
        importlib.invalidate_caches()
