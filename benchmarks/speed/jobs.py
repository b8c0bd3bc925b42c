"""The duration of a refit, and the effect of a training job on the sliders' frame rate."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

import eyeseg
import glasses
from benchmarks.baseline import print_result, print_timing
from benchmarks.harness import RunningApp, add_photo, launch_chromium, measure_drag_rate, run_command, running_app
from eyebase.images.image_files import decode_to_srgb, list_images, write_image
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY

TEMPLATE_COUNT = 100
DRAG_COUNT = 3
DRAG_SECONDS = 4


def write_templates(directory: Path, count: int) -> Iterator[Path]:
    """Write `count` copies of the built-in templates, each with a random vertical scale, and yield their paths."""
    source_paths = list_images(BUILTIN_TEMPLATE_DIRECTORY)
    for index, y_scale in enumerate(np.random.default_rng(0).uniform(0.85, 1.1, count)):
        image = decode_to_srgb(source_paths[index % len(source_paths)], "A built-in template")
        path = directory / f"{index}.png"
        write_image(path, np.asarray(cv2.resize(image, None, fx=1, fy=y_scale)))
        yield path


def measure_page_refit(page: Page, paths: list[Path]) -> None:
    form = page.locator("form[data-kind=refit]")
    start = time.perf_counter()
    form.get_by_label("Frames", exact=True).set_input_files(paths)
    form.locator(".traced li").nth(len(paths) - 1).wait_for(state="attached")
    print_result(f"Page: sending and tracing {len(paths)} frames", f"{time.perf_counter() - start:.1f} s")
    form.get_by_label("Only mine").check()
    start = time.perf_counter()
    form.get_by_role("button", name="Refit").click()
    page.wait_for_selector(".job[data-state=done]")
    print_result("Page: from Refit to the result with its strips", f"{time.perf_counter() - start:.1f} s")


def start_training(page: Page, temporary_directory: Path) -> None:
    eyeseg.render_folder(temporary_directory / "eyes", 24)
    page.check("[name=kind][value=translator]")
    for name in ("renders", "images"):
        page.fill(f"form[data-kind=translator] [name={name}]", str(temporary_directory / "eyes"))
    page.get_by_role("button", name="Start training").click()
    page.wait_for_selector(".job[data-state=running] .curve")


def measure_frame_rate(page: Page) -> float:
    """Return the median images per second while a slider is dragged."""
    page.get_by_role("tab", name="Try on").click()
    frame_rate = statistics.median(measure_drag_rate(page, DRAG_SECONDS) for _ in range(DRAG_COUNT))
    page.get_by_role("tab", name="Train").click()
    return frame_rate


def measure_sliders_during_training(page: Page, app: RunningApp, temporary_directory: Path) -> None:
    idle_rate = measure_frame_rate(page)
    print_result("Page: pictures a second while dragging", f"{idle_rate:.0f}")
    start_training(page, temporary_directory)
    (worker,) = psutil.Process(app.process.pid).children()
    worker.cpu_percent()
    training_rate = measure_frame_rate(page)
    print_result("Page: the same while a translator trains", f"{training_rate:.0f} ({training_rate / idle_rate:.0%})")
    print_result("The trainer's share of a core meanwhile", f"{worker.cpu_percent():.0f}%")


def main(temporary_directory: Path, faces: list[Path]) -> None:
    small_set = list(write_templates(temporary_directory / "frames", TEMPLATE_COUNT))
    large_set = list(write_templates(temporary_directory / "many", 10 * TEMPLATE_COUNT))
    for paths in (small_set, large_set):
        start = time.perf_counter()
        run_command("fit", paths[0].parent, "-o", temporary_directory / "fitted.safetensors")
        print_result(f"Command line: fit, {len(paths):,} templates", f"{time.perf_counter() - start:.1f} s")
    print_timing(f"API: fit, {TEMPLATE_COUNT} templates", lambda: glasses.fit_subspace(small_set[0].parent), 1)
    with running_app() as app, sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 900})
        page.set_default_timeout(180_000)
        page.goto(app.printed_url)
        add_photo(page, faces[0])
        page.get_by_role("tab", name="Train").click()
        measure_page_refit(page, small_set)
        measure_sliders_during_training(page, app, temporary_directory)
