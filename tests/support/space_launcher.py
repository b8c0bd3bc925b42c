"""Runs app.py as a Space does. Any host but loopback is blocked, and appended to the file in BLOCKED_HOSTS_LOG."""

import gc
import os
import runpy
import sys
from pathlib import Path


def block_external_hosts(event, arguments):
    host = arguments[0] if event == "socket.getaddrinfo" else None
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in (None, "127.0.0.1", "localhost"):
        with Path(os.environ["BLOCKED_HOSTS_LOG"]).open("a") as log:
            print(host, file=log)
        raise OSError(f"host must be loopback, got {host}.")


gc.disable()  # for the imports below; the app enables it again once it has started
sys.addaudithook(block_external_hosts)
if "SPACES_ZERO_GPU" in os.environ:
    import spaces.zero.torch as zerogpu_torch

    # The worker is forked and called as on ZeroGPU, but has no GPU to attach.
    zerogpu_torch.init = zerogpu_torch.move = lambda *args, **kwargs: None
elif os.environ.get("SYSTEM") == "spaces":
    import gradio.http_server

    gradio.http_server.watchfn_spaces = lambda *args: None  # the platform's hot-reload server is not part of the app
runpy.run_path("app.py", run_name="__main__")
