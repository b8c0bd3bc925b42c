"""The eye translator's speed and peak memory, through the API, the command line and the page."""

import itertools
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from playwright.sync_api import sync_playwright

from benchmarks.baseline import measure_median_seconds, print_result, print_timing
from benchmarks.harness import EYEFORGE_COMMAND, launch_chromium, running_app
from eyebase.device import freeze_network, use_mixed_precision
from eyebase.images.image_files import write_image
from eyeseg import Dataset, Eye, Segmenter, Translator, preset, render_eye, render_folder
from eyeseg.data.output_layout import OUTPUT_SUBDIRECTORIES
from eyeseg.training.domains import load_domains
from eyeseg.training.step import TrainingStep

SIDE_PX = 256
CLOSE_UP_VIEW_MM = 19  # 1.6 iris diameters, the infrared camera's field of view
# Linux includes the parent's memory in a child's peak RSS, so a small intermediate process runs the command.
_PEAK_RSS_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def compare_presets(directory: Path) -> None:
    """Time both presets on the same pairs and at the same precision. Speed is independent of the weights' values."""
    _write_pairs(directory / "close", (Eye(view_mm=CLOSE_UP_VIEW_MM, seed=index) for index in range(16)))
    dataset = Dataset.open(directory / "close")
    compact = _time_preset("compact", dataset, repeat_count=30)
    paper = _time_preset("paper", dataset, repeat_count=2)
    print(f"{'':48}{'paper':>10}{'compact':>10}{'ratio':>8}")
    for label in paper:
        ratio = paper[label] / compact[label]
        print(f"{label:48}{paper[label] * 1e3:7.0f} ms{compact[label] * 1e3:7.1f} ms{ratio:7.0f}x")


def _time_preset(name: str, dataset: Dataset, repeat_count: int) -> dict[str, float]:
    """Return the median seconds of each operation, by label."""
    settings = preset(name)
    domains = load_domains(dataset, dataset, None, settings, print)
    step = TrainingStep(domains, settings)
    training_seconds = measure_median_seconds(step.run, max(1, repeat_count // 3)) / settings.batch
    freeze_network(step.model.average, step.device)
    translator = Translator(step.model.average, settings, domains.camera, name, "")
    close_up_pair = render_eye(Eye(view_mm=CLOSE_UP_VIEW_MM), (SIDE_PX, SIDE_PX))
    full_pair = render_eye(Eye(), (SIDE_PX, SIDE_PX))
    inputs = torch.rand(1, 5, SIDE_PX, SIDE_PX, device=step.device)

    @torch.inference_mode()
    def run_generator() -> None:
        with use_mixed_precision(step.device):
            translator.generator(inputs, torch.Generator()).image.cpu()

    # An untrained `paper` generator changes the mask, which "keep" rejects.
    translate = partial(translator.translate, geometry="adapt")
    return {
        "translate a 256 px pair, whole eye": measure_median_seconds(partial(translate, *full_pair), repeat_count),
        "translate a 256 px pair, close crop": measure_median_seconds(partial(translate, *close_up_pair), repeat_count),
        "the network alone, both forced to 256 x 256": measure_median_seconds(run_generator, repeat_count),
        "train, for each sample": training_seconds,
    }


def time_directories(directory: Path, distinct_count: int = 100) -> None:
    """Time `translate`, start-up included, on directories of hard links to `distinct_count` renders.

    The generator runs at the camera's scale, so a pair's cost grows with its field of view.
    """
    for view_mm, counts in ((Eye.view_mm, (1000, 10_000)), (CLOSE_UP_VIEW_MM, (1000,))):
        renders_directory = directory / f"{view_mm:g} mm"
        eyes = (replace(Eye.random(0, index), view_mm=view_mm) for index in range(distinct_count))
        _write_pairs(renders_directory, eyes)
        for count in counts:
            source = directory / f"{count} of {renders_directory.name}"
            for subdirectory in OUTPUT_SUBDIRECTORIES:
                (source / subdirectory).mkdir(parents=True)
                for index in range(count):
                    target = renders_directory / subdirectory / f"{index % distinct_count}.png"
                    (source / subdirectory / f"{index}.png").hardlink_to(target)
            seconds, peak_mb = _measure_command("translate", str(source), "-o", f"{source} translated")
            label = f"Command line: {count:,} pairs of 256 px, {renders_directory.name} across"
            print_result(label, f"{count / seconds:.0f} a second, peak memory {peak_mb:.0f} MB")


def _write_pairs(directory: Path, eyes: Iterable[Eye]) -> None:
    for index, eye in enumerate(eyes):
        for subdirectory, pixels in zip(OUTPUT_SUBDIRECTORIES, render_eye(eye, (SIDE_PX, SIDE_PX)), strict=True):
            write_image(directory / subdirectory / f"{index}.png", pixels)


def time_image_sizes(directory: Path) -> None:
    translator = Translator.load()
    segmenter = Segmenter.load()
    for size in ((256, 256), (640, 400), (2048, 1536)):
        image, mask = render_eye(Eye(), size)
        operations: dict[str, Callable[[], object]] = {
            "render": partial(render_eye, Eye(), size),
            "translate": partial(translator.translate, image, mask),
            "with crop": partial(translator.translate, image, mask, crop=True),
            "predict a mask": partial(segmenter.segment, image),
        }
        timings = [
            f"{label} {measure_median_seconds(operation, 5) * 1e3:.0f} ms" for label, operation in operations.items()
        ]
        print(f"{size[0]} x {size[1]}: {', '.join(timings)}")
    render_folder(directory / "one", 1)
    seconds, _ = _measure_command("translate", str(directory / "one"), "-o", str(directory / "out"))
    print(f"the command on one pair: {seconds:.1f} s")


def _measure_command(*arguments: str) -> tuple[float, float]:
    """Return the seconds and the peak RSS in MB of one run of the command line."""
    start_time = time.perf_counter()
    peak_rss = subprocess.check_output([sys.executable, "-c", _PEAK_RSS_SCRIPT, *EYEFORGE_COMMAND, *arguments])
    return time.perf_counter() - start_time, int(peak_rss) / (1024**2 if sys.platform == "darwin" else 1024)


def time_page(directory: Path) -> None:
    """Time the Eyes tab. It uploads the 1,000 pairs that `time_directories` wrote to `directory`."""
    with running_app() as app, sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page()
        page.set_default_timeout(180_000)
        page.goto(app.url)
        start_time = time.perf_counter()
        page.get_by_role("tab", name="Eyes", exact=True).click()
        page.wait_for_selector("#eye-rendered-output img")
        print_result("Page: opening the Eyes tab, to its first pictures", f"{time.perf_counter() - start_time:.1f} s")
        person_seeds = itertools.count(10)

        def move_slider() -> None:
            old_url = page.get_attribute("#eye-rendered-output img", "src")
            page.get_by_label("number input for Person").fill(str(next(person_seeds)))
            page.wait_for_selector(f"#eye-rendered-output img:not([src='{old_url}'])")

        print_timing("Page: a slider, to a new render and its translation", move_slider, 7)
        page.get_by_role("tab", name="Your renders").click()
        archive = shutil.make_archive(str(directory / "pairs"), "zip", directory / f"1000 of {Eye.view_mm:g} mm")
        start_time = time.perf_counter()
        page.set_input_files("#eye-renders input[type=file]", archive)
        page.wait_for_function("document.querySelector('#eye-found textarea').value")
        page.get_by_role("button", name="Translate", exact=True).click()
        page.wait_for_selector("#eye-uploaded-output img")
        print_result("Page: a ZIP of 1,000 pairs, to its download", f"{time.perf_counter() - start_time:.1f} s")


def main(temporary_directory: Path, faces: list[Path]) -> None:
    """`faces` is unused: every input is rendered."""
    for run_benchmark in (compare_presets, time_directories, time_image_sizes, time_page):
        run_benchmark(temporary_directory)
