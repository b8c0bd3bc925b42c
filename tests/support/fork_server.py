"""Starts the app by forking a process that has already imported Gradio and PyTorch, which saves most of its start-up.

A test of the start-up, of imports, or of a variable that Gradio reads at import needs a new interpreter instead.
"""

import multiprocessing.forkserver
import os
import sys
from multiprocessing.context import ForkServerProcess

from benchmarks.harness import EYEFORGE_COMMAND

_PRELOADED_MODULE = "tests.support.preloaded_app"


def start_fork_server():
    """Return at once, while the server imports. Call this before a test has changed the environment."""
    multiprocessing.forkserver.set_forkserver_preload([_PRELOADED_MODULE])
    multiprocessing.forkserver.ensure_running()


class ForkedCommand(ForkServerProcess):
    """An `eyeforge` command, with the part of `subprocess.Popen`'s interface that `running_app` uses."""

    def __init__(self, arguments, cwd, env, **_):
        reader, writer = multiprocessing.Pipe(duplex=False)
        with reader, writer:
            super().__init__(target=_run_command, args=(arguments[len(EYEFORGE_COMMAND) :], cwd, env, writer))
            self.start()
            self.stdout = os.fdopen(os.dup(reader.fileno()))

    def wait(self):
        self.join()
        return self.exitcode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stdout.close()
        self.join()


def _run_command(arguments, cwd, environment, stdout):
    from eyeforge.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(stdout.fileno(), sys.stdout.fileno())
    sys.argv[1:] = arguments
    main()
