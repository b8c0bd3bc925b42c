"""What the fork server imports. Nothing here may start a thread, which would not survive the fork."""

import gc
import importlib
from unittest import mock

from eyeforge.garbage_collection import pause_garbage_collection

MODULES = (
    "eyeforge.cli",
    "eyeforge.ui.app",
    "eyeforge.ui.eyes.actions",
    "eyeforge.ui.server",
    "eyeforge.ui.train.routes",
    "eyeforge.ui.tryon.routes",
    "glasses.render.engine",
    "glasses.tryon",
    "matplotlib",
    "tests.support.fork_server",
)

with pause_garbage_collection():
    for name in MODULES:
        importlib.import_module(name)
    with mock.patch("glasses.jit._WORKER_COUNT", 0):
        importlib.import_module("eyeforge.tryon_service").TryOnService().warm_up()  # loads the kernels and the models
    gc.freeze()
