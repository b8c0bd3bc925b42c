"""Times try-on through the API, the command line and the page, with the published method's networks as baseline."""

import itertools
import statistics
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

import glasses
from benchmarks.baseline import Baseline, measure_baseline, measure_median_seconds, print_result, print_timing
from benchmarks.harness import (
    ROOT,
    add_photo,
    launch_chromium,
    measure_drag_rate,
    run_command,
    running_app,
    wait_until_settled,
)
from eyebase.images.image_files import decode_to_srgb
from glasses.design.controls import CONTROLS

FACE_COUNT = 8
BATCH_PHOTO_COUNT = 100


def create_phone_photo(face: Path, size: tuple[int, int], path: Path) -> Path:
    """Write `face` as a portrait JPEG of `size` (width, height), with noise, so that it decodes like a real photo."""
    side = size[0] * 4 // 5
    pixels = cv2.resize(decode_to_srgb(face, face.name), (side, side), interpolation=cv2.INTER_CUBIC)
    margins = [((length - side) // 2, length - side - (length - side) // 2) for length in size[::-1]]
    noise = np.random.default_rng(0).integers(-5, 6, (*size[::-1], 1), np.int16)
    pixels = (np.pad(pixels, [*margins, (0, 0)], "edge") + noise).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(path, quality=92)
    return path


def benchmark_api(faces: list[Path], photos_12mp: list[Path], baseline: Baseline) -> None:
    models = glasses.TryOn()
    rng = np.random.default_rng(0)

    def measure_edit_seconds(fitting: glasses.Fitting) -> float:
        def render_edit() -> object:
            result = fitting.render(glasses.Design(dict(zip(CONTROLS, rng.uniform(-1, 1, 6), strict=True))))
            return result.image, result.labels

        return measure_median_seconds(render_edit, 60)

    seconds = statistics.median(measure_edit_seconds(models.prepare(face)) for face in faces)
    print_result(
        "API: one edit, 1024 px, a new shape each time", f"{seconds * 1e3:.1f} ms", seconds, baseline.edit_seconds
    )
    photos = itertools.cycle(photos_12mp)
    for name, action in {
        "the preview": lambda: models.prepare(next(photos)).close_up().render().image,
        "the whole picture": lambda: models.prepare(next(photos)).render().image,
    }.items():
        print_timing(f"API: 12-megapixel JPEG to {name}", action, 2 * len(photos_12mp), baseline.initialization_seconds)


def benchmark_cli(faces: list[Path], photo_48mp: Path, temp_directory: Path) -> None:
    print_timing("Command line: --help", lambda: run_command("--help"))
    (temp_directory / "batch").mkdir()
    for index, face in zip(range(BATCH_PHOTO_COUNT), itertools.cycle(faces)):
        (temp_directory / "batch" / f"{index}{face.suffix}").symlink_to(face)
    for name, source in {
        "one 1024 px photo": faces[0],
        "one 48-megapixel photo": photo_48mp,
        "one 119-megapixel photo": create_phone_photo(faces[0], (9450, 12600), temp_directory / "119.jpg"),
        f"{BATCH_PHOTO_COUNT} photos": temp_directory / "batch",
    }.items():
        print_timing(
            f"Command line: tryon, {name}", partial(run_command, "tryon", source, "-o", temp_directory / "out"), 1
        )


def read_peak_memory_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def benchmark_page(browser: Browser, face: Path, photo_12mp: Path, photo_48mp: Path, baseline: Baseline) -> None:
    page = browser.new_page(viewport={"width": 1366, "height": 900})
    start = time.perf_counter()
    with running_app(program=[ROOT / "run"]) as app:
        page.goto(app.url, wait_until="commit")
        wait_until_settled(page)
        print_result("Page: ./run to the first picture of the frame", f"{time.perf_counter() - start:.1f} s")
        add_photo(page, face)
        print_result("Page: pictures a second while dragging", f"{measure_drag_rate(page, 4):.0f}")
        label = "Page: 12-megapixel JPEG to the first picture"
        print_timing(label, lambda: add_photo(page, photo_12mp), 5, baseline.initialization_seconds)
        add_photo(page, photo_48mp)
        print_result("Page: pictures a second, 48-megapixel photo", f"{measure_drag_rate(page, 4):.0f}")
        devtools = page.context.new_cdp_session(page)
        devtools.send("Network.enable")
        devtools.send(
            "Network.emulateNetworkConditions",
            {"offline": False, "latency": 100, "downloadThroughput": -1, "uploadThroughput": -1},
        )
        print_result("Page: pictures a second, 100 ms added to each round trip", f"{measure_drag_rate(page, 4):.0f}")
    with running_app() as app:
        page = browser.new_page()
        page.goto(app.url)
        add_photo(page, face)
        initial_peak_mb = read_peak_memory_mb(app.process.pid)
        add_photo(page, photo_48mp)
        start = time.perf_counter()
        with page.expect_download():
            page.click("[data-action=download]")
        print_result("Page: 48-megapixel download", f"{time.perf_counter() - start:.2f} s")
        print_result(
            "Page: peak memory that it adds", f"{read_peak_memory_mb(app.process.pid) - initial_peak_mb:.0f} MB"
        )


def main(temp_directory: Path, faces: list[Path]) -> None:
    faces = faces[-FACE_COUNT:]
    baseline = measure_baseline()
    print_result(
        "Published: one edit, and initialization",
        f"{baseline.edit_seconds:.2f} s, {baseline.initialization_seconds:.1f} s",
    )
    photos_12mp = [create_phone_photo(face, (3024, 4032), temp_directory / f"12-{face.stem}.jpg") for face in faces[:4]]
    photo_48mp = create_phone_photo(faces[0], (6048, 8064), temp_directory / "48.jpg")
    benchmark_api(faces, photos_12mp, baseline)
    benchmark_cli(faces, photo_48mp, temp_directory)
    with sync_playwright() as playwright:
        benchmark_page(launch_chromium(playwright), faces[0], photos_12mp[0], photo_48mp, baseline)
