"""The page after an eviction, a lost connection or an error response, and when the camera is abandoned."""

import itertools
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from benchmarks.harness import add_photo, wait_until_settled
from tests.support.tryon_page import (
    compute_mse,
    copy_link,
    download_file,
    open_sections,
    pick_style,
    read_canvas,
    read_pixels,
    submit_field,
)

UNREACHABLE = "The app cannot be reached"
TRAIN_POLL_INTERVAL_MS = 5000
# Records each stream. While `window.permission` is pending, the request waits as it does at the browser's prompt.
RECORD_STREAMS = """() => {
  const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.streams = [];
  navigator.mediaDevices.getUserMedia = async (constraints) => {
    await window.permission;
    const stream = await getUserMedia(constraints);
    window.streams.push(stream);
    return stream;
  };
}"""


def test_every_action_resends_an_evicted_photo(tab, portrait, portrait_file, tmp_path):
    tokens = []
    tab.on("response", lambda response: "/photo?" in response.url and tokens.append(response.headers.get("x-about")))

    def evict_photo():
        wait_until_settled(tab)
        tab.wait_for_selector(".tryon[data-reported=true]")
        token = json.loads(tokens[-1])["token"]
        tab.evaluate("(body) => fetch('tryon/leave', { method: 'POST', body }).then(() => {})", token)

    temporary_file = tmp_path / "me.png"
    temporary_file.write_bytes(portrait_file.read_bytes())
    add_photo(tab, temporary_file)
    temporary_file.unlink()
    tab.click("[data-action=pin]")
    evict_photo()
    pick_style(tab, "Aviator")
    expect(tab.locator(".tryon[data-settled=true], .tryon .message:visible").first).to_be_visible()
    expect(tab.locator(".tryon .message")).to_be_hidden(timeout=1)
    evict_photo()
    submit_field(tab, "[name=sizes]", "48-20-145")
    expect(tab.locator(".marking")).to_contain_text("48□20-145")
    evict_photo()
    assert "#design=" in copy_link(tab)
    evict_photo()
    assert download_file(tab, "[data-action=export][value='.svg']", tmp_path).read_text().count("<svg") == 1
    evict_photo()
    tab.click("[data-action=compare]")
    expect(tab.locator(".pins figcaption")).to_contain_text("cannot tell the fit")
    evict_photo()
    tab.click("[data-action=before]")
    assert compute_mse(read_pixels(download_file(tab, "[data-action=download]", tmp_path)), portrait) < 3
    expect(tab.locator("[data-action=before]")).to_have_attribute("aria-pressed", "true")
    assert len(tokens) == 7


@pytest.mark.parametrize("status", [408, 503])
def test_server_error_is_shown_until_the_next_edit(tab, status):
    tab.route("**/tryon/draw", lambda route: route.fulfill(status=status, json={"message": "Overloaded."}), times=1)
    tab.locator("[data-control=size]").fill("1")
    expect(tab.locator(".tryon .message")).to_have_text("Overloaded.")
    tab.locator("[data-control=size]").fill("-1")
    wait_until_settled(tab)
    assert tab.locator(".tryon .message").is_hidden()


def test_try_on_updates_after_a_reconnection(tab):
    first_image = read_canvas(tab)
    open_sections(tab)
    tab.context.set_offline(True)
    pick_style(tab, "Aviator")
    tab.fill("[data-typed=left]", "-4")
    tab.press("[data-typed=left]", "Enter")
    expect(tab.locator(".tryon .message")).to_contain_text(UNREACHABLE)
    tab.context.set_offline(False)
    expect(tab.locator(".tryon .message")).to_be_hidden()
    expect(tab.locator(".report")).to_contain_text("left eye looks 94%")
    assert compute_mse(read_canvas(tab), first_image) > 50


def test_train_clears_its_errors_after_a_reconnection(gradio_tab):
    tab = gradio_tab
    tab.clock.install()
    tab.route("**/train/page", lambda route: route.abort(), times=1)
    tab.get_by_role("tab", name="Train").click()
    expect(tab.locator(".train")).to_contain_text(UNREACHABLE)
    tab.clock.fast_forward(TRAIN_POLL_INTERVAL_MS)
    tab.check("[name=kind][value=refit]")
    form = tab.locator("form[data-kind=refit]")
    tab.route("**/train/**", lambda route: route.abort())
    form.get_by_label("Frames", exact=True).set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"a"})
    form.get_by_role("button", name="Refit the sliders").click()
    expect(form.locator(".form-error")).to_contain_text(UNREACHABLE)
    tab.unroute("**/train/**")
    tab.clock.fast_forward(TRAIN_POLL_INTERVAL_MS)
    expect(tab.locator(".train")).not_to_contain_text(UNREACHABLE)
    expect(form).to_contain_text("a.png was not sent")


def test_next_face_skips_a_face_that_the_server_rejects(tab, portrait, tmp_path):
    faces = [
        np.asarray(Image.fromarray(portrait).resize((side, side)).crop((0, 0, 640, 640))) for side in (640, 560, 480)
    ]
    Image.fromarray(np.hstack(faces)).save(tmp_path / "group.jpg")
    add_photo(tab, tmp_path / "group.jpg")
    first_image = read_canvas(tab)
    tab.route(re.compile(r"/photo\?face=1&"), lambda route: route.fulfill(status=400, json={"message": "Sunglasses."}))
    tab.click("[data-action=nextFace]")
    expect(tab.locator(".tryon .message")).to_contain_text("Sunglasses.")
    assert len(read_canvas(tab)) < 0.9 * len(first_image)
    tab.click("[data-action=nextFace]")
    assert np.array_equal(read_canvas(tab), first_image)


def test_camera_stops_when_an_example_or_another_tab_is_chosen(gradio_tab):
    tab = gradio_tab
    tab.evaluate(RECORD_STREAMS)
    targets = tab.get_by_role("tab", name="Train"), tab.get_by_label("Example photo 1")
    for index, (is_prompt_open, target) in enumerate(itertools.product((False, True), targets)):
        if is_prompt_open:
            tab.evaluate("() => { window.permission = new Promise((resolve) => (window.grant = resolve)); }")
        tab.click("[data-action=camera]")
        if not is_prompt_open:
            expect(tab.locator(".tryon video")).to_be_visible()
        target.click()
        expect(tab.locator(".tryon .progress")).to_have_js_property("hidden", True)
        tab.evaluate("window.grant?.()")
        tab.wait_for_function("(index) => window.streams[index]?.active === false", arg=index)
        tab.get_by_role("tab", name="Try on").click()
        expect(tab.locator(".tryon video")).to_be_hidden()
    expect(tab.locator(".tryon .message")).to_be_hidden()
