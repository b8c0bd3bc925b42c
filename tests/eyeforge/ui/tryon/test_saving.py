"""Sizes, comparison, links, exports and own glasses, in a real browser."""

import re

import numpy as np
import pytest
import trimesh
from PIL import Image
from playwright.sync_api import expect

from benchmarks.harness import add_photo, wait_until_settled
from glasses import Design
from tests.support import export_measurement
from tests.support.tryon_page import compute_mse, download_file, drag_slider, read_canvas, read_report, submit_field


def test_report_and_exports_agree(tab, portrait_file, tmp_path):
    add_photo(tab, portrait_file)
    expect(tab.locator(".marking")).to_contain_text("(estimate) · cannot tell the fit")
    submit_field(tab, "[data-typed=pd]", "66,5")
    expect(tab.locator(".marking")).not_to_contain_text("estimate")
    drag_slider(tab, "size", 0.02)
    expect(tab.locator(".marking")).to_contain_text("narrow for you")
    width, height, bridge, total = map(float, re.findall(r"\d+\.\d", read_report(tab)))
    for suffix in ("svg", "dxf", "stl"):
        file = download_file(tab, f"[data-action=export][value='.{suffix}']", tmp_path)
        assert getattr(export_measurement, f"measure_{suffix}")(file) == pytest.approx(
            [width, bridge, height, total], abs=0.2
        )
    assert "frame" in trimesh.load(download_file(tab, "[data-action=export][value='.glb']", tmp_path)).geometry


def test_model_viewer_opens_and_closes(gradio_tab):
    tab = gradio_tab
    tab.click("details.sharing summary")
    with tab.expect_response("**/eyeforge.glb") as model:
        tab.click("[data-action=model]")
    assert model.value.body().startswith(b"glTF")
    expect(tab.locator("#model canvas")).to_be_visible()
    tab.keyboard.press("Escape")
    expect(tab.locator("#model")).to_be_hidden()


def test_out_of_range_value_reports_its_range_and_changes_nothing(tab, portrait_file):
    add_photo(tab, portrait_file)
    default_image = read_canvas(tab)
    submit_field(tab, "[data-typed=right]", "\u22126,25")
    expect(tab.locator(".report")).to_contain_text("right eye looks 90%")
    expected = read_canvas(tab)
    assert compute_mse(expected, default_image) > 1
    for field, text, expected_text in (
        ("[data-typed=pd]", "6.3", "45 to 80"),
        ("[data-typed=left]", "-22.5", "-12 to 8"),
        ("[name=sizes]", "92-18-140", "36 to 66"),
    ):
        submit_field(tab, field, text)
        expect(tab.locator(".tryon .message")).to_contain_text(expected_text)
        expect(tab.locator(field)).to_have_attribute("aria-invalid", "true")
    tab.click("[data-action=reset]")
    assert np.array_equal(read_canvas(tab), expected)


def test_six_designs_are_compared_and_one_is_applied(tab, portrait_file):
    add_photo(tab, portrait_file)
    style_images = []
    for style in tab.locator("[data-action=style]").all()[:7]:
        style.click()
        style_images.append(read_canvas(tab))
        tab.click("[data-action=pin]")
    expect(tab.locator(".tryon .message")).to_contain_text("Six designs are pinned")
    tab.click("[data-action=compare]")
    expect(tab.locator(".pins figure:visible")).to_have_count(6)
    assert np.array_equal(read_canvas(tab, ".pins figure:nth-child(3) canvas"), style_images[2])
    tab.get_by_label("Unpin design 1").click()
    expect(tab.locator(".pins figure:visible")).to_have_count(5)
    tab.get_by_label("Use pinned design 1").click()
    expect(tab.locator(".pins")).to_be_hidden()
    assert np.array_equal(read_canvas(tab), style_images[1])


def test_drag_is_one_undo_step(tab):
    initial_image = read_canvas(tab)
    drag_slider(tab, "roundness", 0.1, 0.9)
    dragged_image = read_canvas(tab)
    tab.get_by_role("button", name="Red", exact=True).click()
    tab.click("[data-action=undo]")
    assert np.array_equal(read_canvas(tab), dragged_image)
    tab.keyboard.press("Control+z")
    assert np.array_equal(read_canvas(tab), initial_image)
    expect(tab.locator("[data-action=undo]")).to_be_disabled()
    tab.click("[data-action=redo]")
    assert np.array_equal(read_canvas(tab), dragged_image)


def test_link_and_file_give_the_same_frame_on_another_face(tab, portrait_file, tmp_path):
    add_photo(tab, portrait_file)
    tab.get_by_role("button", name="Panto").click()
    submit_field(tab, "[name=sizes]", "47□22 145")
    expect(tab.locator(".marking")).to_contain_text("47□22-145")
    submit_field(tab, "[data-typed=right]", "-3")
    file = download_file(tab, "[data-action=save]", tmp_path)
    assert Design.load(file).prescription is None and file.stat().st_size < 3000
    tab.click("[data-action=link]")
    link = tab.locator("[name=link]:visible").input_value()
    tab.goto("about:blank")
    tab.goto(link)
    expect(tab.locator("[name=material][value=tortoise]")).to_be_checked()
    tab.click("[data-action=example]")
    expect(tab.locator(".marking")).to_have_text("47□22-145 · cannot tell the fit")
    linked_image = read_canvas(tab)
    tab.goto(link[:-40])
    expect(tab.locator(".tryon .message")).to_contain_text("cut off or damaged")
    assert np.array_equal(read_canvas(tab), linked_image)
    tab.click("[data-action=reset]")
    tab.set_input_files("[data-file-type=design]", file)
    expect(tab.locator("[name=material][value=tortoise]")).to_be_checked()
    assert np.array_equal(read_canvas(tab), linked_image)


def test_product_shot_sets_the_sliders(tab, models, tmp_path):
    Image.fromarray(models.product_shot(Design({"cat_eye": 0.9}, material="tortoise"), yaw=0, pitch=4)).save(
        tmp_path / "a.jpg"
    )
    tab.set_input_files("[data-file-type=frame]", tmp_path / "a.jpg")
    expect(tab.locator("[name=material][value=tortoise]")).to_be_checked()
    assert float(tab.input_value("[data-control=cat_eye]")) == pytest.approx(0.9, abs=0.2)


def test_own_glasses_are_removed_and_can_be_restored(tab, fitting, tmp_path):
    fitting.render(Design({"thickness": 0.5})).save(tmp_path / "with-glasses.png")
    add_photo(tab, tmp_path / "with-glasses.png")
    min_red_values = []
    for notice in ("removed", "kept"):
        expect(tab.locator(f".notice.{notice}")).to_be_visible()
        wait_until_settled(tab)
        tab.click("[data-action=before]")
        image = read_canvas(tab)
        centre = len(image) // 2
        min_red_values.append(image[centre - 100 : centre + 30, centre - 12 : centre + 12, 0].min())
        tab.click(f".notice.{notice} button")
    assert min_red_values[0] > 100 > 50 > min_red_values[1]
