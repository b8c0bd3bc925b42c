"""The stylegan engine in the Try on tab."""

import pytest
from playwright.sync_api import expect

from benchmarks.harness import add_photo
from tests.support.tryon_page import compute_mse, download_file, drag_slider, read_canvas

pytestmark = pytest.mark.usefixtures("home")


def test_page_shows_why_the_engine_is_unavailable(tab):
    tab.click("details.engine summary")
    expect(tab.locator(".unavailable-reason")).to_contain_text("has not been fitted")
    expect(tab.locator("[name=engine][value=stylegan]")).to_be_disabled()


def test_engine_renders_and_its_unsupported_options_are_disabled(
    installed_engine, page, fork_app, portrait_file, tmp_path
):
    with fork_app() as app:
        page.goto(app.url)
        add_photo(page, portrait_file)
        rendered = read_canvas(page)
        page.click("details.engine summary")
        page.check("[name=engine][value=stylegan]")
        expect(page.locator("[name=material][value=gold]")).to_be_disabled(timeout=60_000)
        expect(page.locator("[data-typed=pd]")).to_be_disabled()
        generated = read_canvas(page)
        drag_slider(page, "thickness", 0.95)
        assert compute_mse(generated, rendered) > 5 and compute_mse(read_canvas(page), generated) > 1
        assert download_file(page, "[data-action=download]", tmp_path).stat().st_size > 10_000
        page.check("[name=engine][value=render]")
        expect(page.locator("[name=material][value=gold]")).to_be_enabled()
        assert compute_mse(read_canvas(page), rendered) == 0
