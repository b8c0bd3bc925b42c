"""Injects one fault into a job's worker process. Python imports this module at start-up.

The file named by `FAULT_FILE` holds an action and a target: a file name that the worker renames a file to, or a module.
"""

import errno
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path


def _trigger_fault(action):
    if action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "segfault":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    if action == "hang":
        time.sleep(600)
    if action == "disk-full":
        raise OSError(errno.ENOSPC, "No space left on device")
    raise ZeroDivisionError("a fault")


def _install_audit_hook(fault_path):
    action, target_name = fault_path.read_text().split()

    def on_audit_event(event, arguments):
        if event == "import" and (action, arguments[0]) == ("import-error", target_name):
            raise ImportError(f"/opt/server/lib/libexample.so: cannot open '/srv/a b/{target_name}.so'")
        if event == "os.rename" and Path(arguments[1]).name == target_name and fault_path.exists():
            child = subprocess.Popen(["sleep", "600"])  # the tests assert that it does not outlive the worker
            fault_path.write_text(f"{os.getpid()} {child.pid}")
            fault_path.rename(fault_path.with_name("triggered"))
            _trigger_fault(action)

    sys.addaudithook(on_audit_event)


if "eyeforge.jobs.worker" in sys.orig_argv and Path(os.environ["FAULT_FILE"]).exists():
    _install_audit_hook(Path(os.environ["FAULT_FILE"]))
