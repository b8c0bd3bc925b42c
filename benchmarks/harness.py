"""Starts the app on loopback and drives it in a browser, for benchmarks and browser tests."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from playwright.sync_api import Browser, Page, Playwright
from skimage import data

from eyebase.images.image_files import Pixels

ROOT = Path(__file__).parents[1]
EYEFORGE_COMMAND = sys.executable, "-m", "eyeforge"

_DRAG_SCRIPT = """async (seconds) => {
  const slider = document.querySelector("[data-control=size]");
  const canvas = document.querySelector(".tryon canvas");
  const start = performance.now();
  let frameCount = 0;
  const countFrame = () => frameCount++;
  canvas.addEventListener("painted", countFrame);
  while (performance.now() - start < seconds * 1000) {
    slider.value = Math.sin((performance.now() - start) / 400);
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await new Promise(requestAnimationFrame);
  }
  canvas.removeEventListener("painted", countFrame);
  return frameCount / seconds;
}"""


class RunningApp(NamedTuple):
    url: str
    printed_url: str  # with the owner's token, unless the app is public
    process: "subprocess.Popen[str]"


@contextmanager
def running_app(
    *options: str,
    program: Sequence[str | Path] = EYEFORGE_COMMAND,
    cwd: Path = ROOT,
    popen: "Callable[..., subprocess.Popen[str]]" = subprocess.Popen,
) -> Iterator[RunningApp]:
    """Run `program serve` on a free port. `app.py` ignores arguments, so the address is also set as Spaces set it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = [*program, "serve", "--host", "127.0.0.1", "--port", str(port), "--no-browser", *options]
    environment = os.environ | {"GRADIO_SERVER_NAME": "127.0.0.1", "GRADIO_SERVER_PORT": str(port)}
    with popen(arguments, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next((line for line in process.stdout or () if line.startswith("Eyeforge is at")), None)
            if line is None:
                raise RuntimeError(f"The app exited with code {process.wait()} before it printed its URL.")
            yield RunningApp(f"http://127.0.0.1:{port}", line.split()[-1], process)
        finally:
            process.terminate()


def run_command(*arguments: str | Path) -> None:
    """Run `eyeforge` with `arguments` in a new process."""
    subprocess.run([*EYEFORGE_COMMAND, *arguments], cwd=ROOT, check=True, capture_output=True)


def load_astronaut(side: int) -> Pixels:
    """Return the head in NASA's public-domain portrait, as `side` x `side` x 3 uint8 RGB."""
    return np.asarray(cv2.resize(data.astronaut()[:256, 96:352], (side, side), interpolation=cv2.INTER_CUBIC))


def launch_chromium(playwright: Playwright, *extra_arguments: str) -> Browser:
    """Prefer the headless shell, which loads the page with about 40% less CPU time than the full browser."""
    executable = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    arguments = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",  # resolve only loopback
    ]
    return playwright.chromium.launch(executable_path=executable, args=[*arguments, *extra_arguments])


def wait_until_settled(page: Page) -> None:
    """Wait until the Try on tab has painted the render of its latest input."""
    _wait_for_selector(page, ".tryon[data-settled=true]")


def add_photo(page: Page, path: Path) -> None:
    _wait_for_selector(page, ".tryon[data-settled]")  # set once the tab's modules have bound their listeners
    page.set_input_files("[data-file-type=photo]", path)
    _wait_for_selector(page, ".tryon.has-photo[data-settled=true]")


def _wait_for_selector(page: Page, selector: str) -> None:
    """Poll on every animation frame. Playwright's own method backs off to 500 ms, which a timing would include."""
    page.wait_for_function("(selector) => document.querySelector(selector)", arg=selector)


def measure_drag_rate(page: Page, seconds: float) -> float:
    """Return the painted frames per second while the Size slider moves on every animation frame."""
    return float(page.evaluate(_DRAG_SCRIPT, seconds))
