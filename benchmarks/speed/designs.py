"""Times size reports, matching, removal, comparison and export, through the API, the command line and the page."""

from functools import partial
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import glasses
from benchmarks.baseline import print_timing
from benchmarks.harness import add_photo, launch_chromium, run_command, running_app
from benchmarks.speed.glasses import create_phone_photo
from eyebase.images.image_files import write_image
from glasses.frame.export import EXPORT_SUFFIXES

DESIGN = glasses.Design({"cat_eye": 0.6}, material="tortoise")


def benchmark_api(models: glasses.TryOn, fitting: glasses.Fitting, temp_directory: Path) -> None:
    print_timing("API: a design's sizes", lambda: fitting.report(DESIGN))
    print_timing("API: six designs compared", lambda: fitting.compare([DESIGN] * 6))
    for name in ("shot.jpg", "worn.jpg"):
        print_timing(f"API: matching {name}", partial(models.match, temp_directory / name))
    for name in ("worn.jpg", "worn-12.jpg", "worn-48.jpg"):
        print_timing(
            f"API: {name}, from the old pair to the new", partial(_render_photo, models, temp_directory / name)
        )
    for suffix in EXPORT_SUFFIXES:
        print_timing(f"API: export {suffix}", partial(models.export, DESIGN, temp_directory / f"frame{suffix}"))


def _render_photo(models: glasses.TryOn, photo: Path) -> object:
    return models.prepare(photo).render().image


def benchmark_cli(face: Path, temp_directory: Path) -> None:
    design_path = temp_directory / "design.json"
    commands: dict[str, list[str | Path]] = {
        "design --like": ["design", "--like", temp_directory / "shot.jpg", "-o", design_path],
        "compare": ["compare", face, *[design_path] * 6, "-o", temp_directory / "six.jpg"],
        **{
            f"export {suffix}": ["export", design_path, "-o", temp_directory / f"frame{suffix}"]
            for suffix in EXPORT_SUFFIXES
        },
    }
    for name, arguments in commands.items():
        print_timing(f"Command line: {name}", partial(run_command, *arguments), 1)


def benchmark_page(page: Page, temp_directory: Path) -> None:
    def upload_frame_image() -> None:
        with page.expect_response("**/tryon/draw"):
            page.set_input_files("[data-file-type=frame]", temp_directory / "shot.jpg")

    def download_export(suffix: str) -> None:
        with page.expect_download():
            page.click(f"[data-action=export][value='{suffix}']")

    def toggle_comparison() -> None:
        page.click("[data-action=compare]")
        page.wait_for_selector(".pins:not([hidden])")
        page.click("[data-action=compare]")

    print_timing(
        "Page: worn-12.jpg, from the old pair to the new", lambda: add_photo(page, temp_directory / "worn-12.jpg")
    )
    print_timing("Page: matching shot.jpg", upload_frame_image)
    for style in page.locator("[data-action=style]").all()[:6]:
        style.click()
        page.click("[data-action=pin]")
    print_timing("Page: six designs compared", toggle_comparison)
    page.click("details.sharing summary")
    for suffix in EXPORT_SUFFIXES:
        print_timing(f"Page: export {suffix}", partial(download_export, suffix))


def main(temp_directory: Path, faces: list[Path]) -> None:
    models = glasses.TryOn()
    fitting = models.prepare(faces[0])
    fitting.render().save(temp_directory / "worn.jpg")
    create_phone_photo(temp_directory / "worn.jpg", (3024, 4032), temp_directory / "worn-12.jpg")
    create_phone_photo(temp_directory / "worn.jpg", (6048, 8064), temp_directory / "worn-48.jpg")
    write_image(temp_directory / "shot.jpg", models.product_shot(DESIGN, 1600, 0, 4))
    benchmark_api(models, fitting, temp_directory)
    benchmark_cli(faces[0], temp_directory)
    with running_app() as app, sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1366, "height": 900})
        page.goto(app.url)
        benchmark_page(page, temp_directory)
