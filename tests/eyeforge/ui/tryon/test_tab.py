"""The Try on tab in a real browser."""

import base64
import io
import json

import httpx
import numpy as np
import pytest
from PIL import Image

from benchmarks.harness import add_photo
from glasses import Design
from tests.support.tryon_page import compute_mse, drag_slider, read_canvas


def test_upload_drag_and_download(gradio_tab, portrait_file, fitting):
    tab = gradio_tab
    add_photo(tab, portrait_file)
    controls = {"size": drag_slider(tab, "size", 0.05, 0.9), "thickness": drag_slider(tab, "thickness", 0.1, 0.8)}
    assert min(controls.values()) > 0.5
    actual = read_canvas(tab)
    preview = fitting.close_up()
    mse = compute_mse(actual, preview.render(Design(controls)).image)
    assert mse < 12
    for name, value in controls.items():
        assert mse < compute_mse(actual, preview.render(Design(controls | {name: value - 0.06})).image)
    with tab.expect_download() as download:
        tab.click("[data-action=download]")
    downloaded_image = np.asarray(Image.open(download.value.path())).astype(int)
    assert compute_mse(downloaded_image, fitting.render(Design(controls)).image) < 3


def test_stale_response_does_not_replace_a_newer_render(tab, portrait_file):
    add_photo(tab, portrait_file)
    delayed_responses = []
    tab.route("**/tryon/draw", lambda route: delayed_responses.append((route, route.fetch())), times=1)
    tab.locator("[data-control=size]").fill("-1")
    while not delayed_responses:
        tab.wait_for_timeout(20)
    tab.locator("[data-control=size]").fill("1")
    latest_image = read_canvas(tab)
    delayed_responses[0][0].fulfill(response=delayed_responses[0][1])
    tab.wait_for_timeout(400)
    assert np.array_equal(read_canvas(tab), latest_image)


def test_style_before_and_reset_buttons(tab, fitting, portrait_file):
    add_photo(tab, portrait_file)
    default_image = read_canvas(tab)
    tab.get_by_role("button", name="Aviator").click()
    assert compute_mse(read_canvas(tab), default_image) > 50
    assert tab.is_checked("[name=material][value=gold]")
    tab.click("[data-action=before]")
    assert compute_mse(read_canvas(tab), fitting.close_up().photo.get_pixels()) < 12
    tab.click("[data-action=reset]")
    assert np.array_equal(read_canvas(tab), default_image)


def test_product_shot_rotates_and_example_photo_opens(tab):
    initial_image = read_canvas(tab)
    tab.locator(".tryon canvas").press("ArrowLeft")
    assert compute_mse(read_canvas(tab), initial_image) > 50
    tab.click("[data-action=example]")
    tab.wait_for_selector(".tryon.has-photo")


def test_invalid_file_name_is_escaped_and_the_photo_remains(tab, portrait_file):
    add_photo(tab, portrait_file)
    expected = read_canvas(tab)
    name = "<img src=x onerror=alert(1)>.jpg"
    tab.set_input_files(".tryon .tools [type=file]", {"name": name, "mimeType": "image/jpeg", "buffer": b"nothing"})
    assert tab.locator(".tryon .message:visible").inner_text().startswith(f"{name} is not a picture")
    tab.click("[data-action=reset]")
    assert np.array_equal(read_canvas(tab), expected)


def test_paste_photo_and_select_next_face(tab, two_people):
    buffer = io.BytesIO()
    Image.fromarray(two_people).save(buffer, "JPEG")
    tab.evaluate(
        """(encoded) => {
          const clipboardData = new DataTransfer();
          clipboardData.items.add(new File([Uint8Array.fromBase64(encoded)], "us.jpg"));
          document.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        base64.b64encode(buffer.getvalue()).decode(),
    )
    tab.wait_for_selector(".tryon.has-photo")
    larger_face_image = read_canvas(tab)
    tab.click("[data-action=nextFace]")
    assert len(read_canvas(tab)) < 0.8 * len(larger_face_image)


def test_camera_frame_is_uploaded(tab):
    tab.click("[data-action=camera]")
    tab.wait_for_function("document.querySelector('.tryon video').readyState > 1")
    tab.click("[data-action=capture]")
    assert "No face was found in the camera's picture" in tab.locator(".tryon .message:visible").inner_text()


def test_photo_is_released_when_the_page_closes(tab, app_url, portrait_file):
    with tab.expect_response("**/tryon/photo?*") as response:
        add_photo(tab, portrait_file)
    request_body = {"token": json.loads(response.value.headers["x-about"])["token"], "design": {}, "serial": 999}
    assert httpx.post(f"{app_url}/tryon/draw", json=request_body, timeout=60).status_code == 200
    assert httpx.post(f"{app_url}/tryon/draw", json=request_body | {"token": "guess"}).status_code == 410
    tab.goto("about:blank")
    for _ in range(50):
        if (status := httpx.post(f"{app_url}/tryon/draw", json=request_body).status_code) == 410:
            break
        tab.wait_for_timeout(100)
    assert status == 410


@pytest.mark.parametrize("body", ["", "[]", '{"design": {"controls": {"size": 9}}}', '{"design": {}, "yaw": "x"}'])
def test_invalid_request_returns_400_with_a_message(app_url, body):
    response = httpx.post(f"{app_url}/tryon/draw", content=body, timeout=60)
    assert response.status_code == 400
    assert ";" in response.json()["message"]
