"""Every action of the Try on tab uses the displayed values."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.harness import add_photo, wait_until_settled
from glasses import Design
from glasses.design.links import from_link
from glasses.design.prescription import Prescription
from tests.support import export_measurement
from tests.support.tryon_page import (
    add_latency,
    compute_mse,
    copy_link,
    download_file,
    open_sections,
    pick_style,
    read_canvas,
    read_pixels,
    read_report,
    submit_field,
)

EXPORT_SVG = "[data-action=export][value='.svg']"


def test_actions_use_sizes_typed_without_enter(gradio_tab, models, tmp_path):
    tab = gradio_tab
    open_sections(tab)
    add_latency(tab)
    tab.fill("[name=sizes]", "48-20-145")
    assert export_measurement.measure_svg(download_file(tab, EXPORT_SVG, tmp_path))[:2] == pytest.approx(
        [48, 20], abs=0.2
    )

    tab.fill("[name=sizes]", "49-19-140")
    assert str(models.report(from_link(copy_link(tab))).sizes) == "49□19-140"

    tab.fill("[name=sizes]", "50-18-135")
    assert str(models.report(Design.load(download_file(tab, "[data-action=save]", tmp_path))).sizes) == "50□18-135"

    tab.fill("[name=sizes]", "44-22-130")
    tab.click("[data-action=pin]")
    tab.click("[data-action=reset]")
    tab.click("[data-action=compare]")
    expect(tab.locator(".pins figcaption")).to_have_text("44□22-130")

    tab.fill("[name=sizes]", "55-17-150")
    with tab.expect_request(re.compile("queue/join")) as event:
        tab.click("[data-action=model]")
    assert str(models.report(Design.from_json(event.value.post_data_json["event_data"]["design"])).sizes) == "55□17-150"


def test_download_uses_a_distance_and_a_power_typed_without_enter(tab, models, portrait_file, tmp_path):
    add_photo(tab, portrait_file)
    open_sections(tab)
    add_latency(tab)
    for name, text in (("pd", "70"), ("right", "-9"), ("left", "+6")):
        tab.fill(f"[data-typed={name}]", text)
    actual = read_pixels(download_file(tab, "[data-action=download]", tmp_path))
    expected = models.prepare(portrait_file, pd_mm=70).render(Design(prescription=Prescription(-9, 6))).image
    assert compute_mse(actual, expected) < 3


def test_slow_click_reaches_a_button_that_committing_the_field_would_move(tab):
    open_sections(tab)
    tab.fill("[data-typed=right]", "-3")
    tab.locator("[data-action=link]").hover()
    tab.mouse.down()
    tab.wait_for_timeout(1000)  # time for the report to grow by two lines, if the value were committed on mousedown
    tab.mouse.up()
    expect(tab.locator("[name=link]")).to_have_value(re.compile("#design="))


def test_rejected_value_blocks_every_action(tab):
    open_sections(tab)
    requested_paths = []
    tab.on("request", lambda request: requested_paths.append(request.url.rpartition("/")[2]))
    for field, text, message in (("[name=sizes]", "92-18-140", "36 to 66"), ("[data-typed=pd]", "6.3", "45 to 80")):
        tab.fill(field, text)
        for action in ("export", "pin", "link", "save", "model", "download"):
            tab.locator(f"[data-action={action}]").first.click()
            expect(tab.locator(".tryon .message")).to_contain_text(message)
            wait_until_settled(tab)
            assert not {"export", "keep", "download"} & set(requested_paths)
        tab.fill(field, "")
    expect(tab.locator("[data-action=compare]")).to_be_hidden()
    tab.click("[data-action=pin]")
    expect(tab.locator("[data-action=compare]")).to_have_text("Compare 1")
    expect(tab.locator(".tryon .message, .tryon [aria-invalid]").filter(visible=True)).to_have_count(0)


def test_typed_sizes_persist_across_styles_until_the_size_slider_moves(tab):
    submit_field(tab, "[name=sizes]", "48-20-145")
    pick_style(tab, "Aviator")
    assert read_report(tab).startswith("48□20-145")
    expect(tab.locator("[name=material][value=gold]")).to_be_checked()
    tab.locator("[data-control=thickness]").fill("1")
    assert read_report(tab).startswith("48□20-145")
    tab.locator("[data-control=size]").fill("-1")
    assert not read_report(tab).startswith("48□")
    expect(tab.locator("[name=sizes]")).to_have_value("")
    for _ in range(3):
        tab.click("[data-action=undo]")
        assert read_report(tab).startswith("48□20-145")
    expect(tab.locator("[name=sizes]")).to_have_value("48-20-145")
    expect(tab.locator("[name=material][value=gloss]")).to_be_checked()


def test_rejected_power_suppresses_the_report_for_the_other_eye(tab):
    submit_field(tab, "[data-typed=right]", "-30")
    submit_field(tab, "[data-typed=left]", "-4")
    expect(tab.locator(".report")).to_contain_text(re.compile("Right eye: .*-12 to 8|left eye looks"))
    assert "eye looks" not in read_report(tab)
    submit_field(tab, "[data-typed=right]", "-6")
    expect(tab.locator(".report")).to_contain_text(re.compile("right eye looks 91%.*left eye looks 94%"))


def test_lens_index_alone_is_reported_with_plano_lenses(tab, models):
    open_sections(tab)
    with tab.expect_response("**/tryon/report"):
        tab.select_option("[data-typed=index]", "1.74")
    assert read_report(tab).count("looks 100%") == 2
    submit_field(tab, "[data-typed=right]", "-8")
    assert read_report(tab) == "".join(models.report(Design(prescription=Prescription(-8, 0, 1.74))).lines())


def test_download_returns_the_pinned_designs_while_compare_is_shown(tab, portrait_file, tmp_path):
    add_photo(tab, portrait_file)
    expected_images = []
    for name in ("Round", "Cat-eye"):
        pick_style(tab, name)
        expected_images.append(read_canvas(tab))
        tab.click("[data-action=pin]")
    pick_style(tab, "Aviator")
    tab.click("[data-action=compare]")
    expect(tab.locator(".pins figure:visible")).to_have_count(2)
    tiles = np.hsplit(read_pixels(download_file(tab, "[data-action=download]", tmp_path)), 2)
    errors = [[compute_mse(tile[30:], image[30:]) for image in expected_images] for tile in tiles]  # below the number
    assert errors[0][0] < errors[0][1] / 3 and errors[1][1] < errors[1][0] / 3
    expect(tab.locator(".pins")).to_be_visible()


def test_download_returns_the_photo_without_glasses_while_before_is_shown(tab, portrait, portrait_file, tmp_path):
    add_photo(tab, portrait_file)
    read_canvas(tab)
    tab.click("[data-action=before]")
    assert compute_mse(read_pixels(download_file(tab, "[data-action=download]", tmp_path)), portrait) < 3


def test_link_omits_the_query_and_is_hidden_when_the_design_changes(checked_page, app_url):
    tab = checked_page
    tab.goto(f"{app_url}/?__sign=secret&__theme=light")
    wait_until_settled(tab)
    assert copy_link(tab).startswith(f"{app_url}/#design=")
    pick_style(tab, "Aviator")
    expect(tab.locator("[name=link]")).to_be_hidden()
    assert from_link(copy_link(tab)).material == "gold"
