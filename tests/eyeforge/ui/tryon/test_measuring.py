"""The card dialog, and group photos."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from eyebase.images.image_files import encode_image
from tests.support.tryon_page import download_file, open_sections, read_canvas, read_pixels, read_report, submit_field


def read_card_pd(tab):
    expect(tab.locator(".card-status")).to_contain_text("measured with the card")
    return float(tab.locator(".card-status").text_content().split()[0])


def test_card_dialog_measures_corrects_and_sets_pd(tab, card_file, card_scene):
    open_sections(tab)
    tab.click("[data-action=openCard]")
    tab.click("[data-action=cardCamera]")
    tab.wait_for_function("document.querySelector('.card-dialog video')?.videoWidth")
    tab.click("[data-action=captureCard]")
    expect(tab.locator(".card-error")).to_contain_text("No face was found")

    with tab.expect_response("**/tryon/card*") as response:
        tab.set_input_files("[data-file-type=card]", card_file)
    assert "token" not in json.loads(response.value.headers["x-about"])
    detected_pd = read_card_pd(tab)
    assert detected_pd == pytest.approx(card_scene.pd_mm, abs=1)

    # Moving both right corners outward widens the card, which reduces the distance.
    tab.get_by_label("Top right corner").press("Shift+ArrowRight")
    expect(tab.locator("[data-action=useCard]")).to_be_disabled()
    box = tab.get_by_label("Bottom right corner").bounding_box()
    tab.mouse.move(box["x"] + 20, box["y"] + 20)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 27, box["y"] + 20)
    tab.mouse.up()
    corrected_pd = read_card_pd(tab)
    assert 0.5 < detected_pd - corrected_pd < 2.5

    with tab.expect_request(lambda request: f'"pd":"{corrected_pd}"' in (request.post_data or "")):
        tab.click("[data-action=useCard]")
    expect(tab.locator(".card-dialog")).to_be_hidden()
    expect(tab.locator(".card-dialog image")).not_to_have_attribute("href", value=re.compile("."))
    expect(tab.locator(".card-measurement")).to_contain_text(f"{corrected_pd} ±")
    expect(tab.locator(".tryon.has-photo")).to_have_count(0)


def test_everyone_keeps_all_faces_with_typed_pd(tab, two_people, tmp_path):
    file = {"name": "group.png", "mimeType": "image/png", "buffer": encode_image(two_people, ".png")}
    tab.set_input_files("[data-file-type=photo]", file)
    expect(tab.locator(".photo-measurement")).to_contain_text(re.compile(r"PD in this photo: \d\d\.\d ± \d\.\d mm"))
    tab.click("[data-action=everyone]")
    expect(tab.locator("[data-action=everyone]")).to_have_attribute("aria-pressed", "true")
    expect(tab.get_by_role("button", name="Next face")).to_be_disabled()  # if hidden, Remove would take its position
    initial = read_canvas(tab)
    submit_field(tab, "[data-typed=pd]", "70")
    read_report(tab)
    differences = np.abs(read_canvas(tab) - initial).max(2) > 60
    boundary = differences.shape[1] * 2 // 5
    assert differences[:, :boundary].sum() < 10 < differences[:, boundary:].sum()
    is_changed = np.abs(read_pixels(download_file(tab, "[data-action=download]", tmp_path)) - two_people).max(2) > 60
    assert min(is_changed[:, :440].sum(), is_changed[:, 440:].sum()) > 200
    tab.click("[data-action=everyone]")
    tab.click("[data-action=nextFace]")
    expect(tab.get_by_text("you entered now applies to this face")).to_be_visible()
