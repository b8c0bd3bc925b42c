"""The page inside Spaces' iframe, and behind a reverse proxy."""

import io
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

import eyeseg
from benchmarks.harness import add_photo, wait_until_settled
from glasses import Design
from glasses.design.links import to_link
from tests.support.browser_contexts import create_context
from tests.support.mock_hosts import create_tls_context, get_app_frame, serve_proxy, serve_spaces_page
from tests.support.tryon_page import copy_link, pick_style


def test_preview_stays_in_viewport_in_a_growing_iframe(page, app_url, portrait_file):
    page.set_viewport_size({"width": 390, "height": 760})
    with serve_spaces_page(app_url) as host_url:
        page.goto(host_url)
        frame = get_app_frame(page)
        add_photo(frame, portrait_file)
        page.mouse.move(200, 700)
        page.mouse.wheel(0, 3000)
        expect(frame.locator("details.engine summary")).to_be_in_viewport()
        canvas_box = frame.locator(".tryon canvas").bounding_box()
        assert canvas_box["y"] >= -1 and canvas_box["height"] <= 0.38 * 760
        frame.click("details.sharing summary")
        frame.click("[data-action=model]")
        expect(frame.locator("#model")).to_be_in_viewport(ratio=0.99)


def test_reload_in_an_iframe_keeps_the_edits_to_a_linked_design(page, app_url):
    with serve_spaces_page(to_link(Design(material="silver"), f"{app_url}/")) as host_url:
        # Cross-origin but same-site: an incognito browser context denies storage to other sites' iframes.
        page.goto(host_url.replace("localhost", "127.0.0.1"))
        frame = get_app_frame(page)
        expect(frame.locator("[name=material][value=silver]")).to_be_checked()
        pick_style(frame, "Aviator")
        wait_until_settled(frame)
        page.reload()
        assert get_app_frame(page).is_checked("[name=material][value=gold]")


@pytest.mark.parametrize(
    ("prefix", "headers", "has_tls"),
    [("", {}, False), ("/apps/eyeforge", {"X-Forwarded-Host": "localhost", "X-Forwarded-Proto": "https"}, True)],
)
def test_all_tabs_work_behind_a_proxy(browser, app_url, tmp_path, prefix, headers, has_tls):
    tls_context = create_tls_context(tmp_path) if has_tls else None
    with (
        serve_proxy(app_url, prefix, headers, tls_context) as public_url,
        create_context(browser, ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        other_urls = []
        allowed_prefixes = public_url, "blob:", "data:"
        page.on("request", lambda request: request.url.startswith(allowed_prefixes) or other_urls.append(request.url))
        page.goto(public_url)
        assert not other_urls
        check_all_tabs(page, public_url)
        assert not other_urls


def check_all_tabs(page, public_url):
    page.click("[data-action=example]")
    page.wait_for_selector(".tryon.has-photo[data-settled=true]")
    assert copy_link(page).startswith(f"{public_url}#design=")
    with page.expect_response("**/eyeforge.glb") as model:
        page.click("[data-action=model]")
    assert model.value.body().startswith(b"glTF")
    page.keyboard.press("Escape")

    page.get_by_role("tab", name="Eyes", exact=True).click()
    page.wait_for_function("document.querySelector('#eye-rendered-output img')?.naturalWidth > 0")
    with page.expect_download() as download:
        page.click("#eye-rendered-download")
    archive_url = download.value.url  # fetched again, because Chromium cancels a download from a self-signed host
    assert archive_url.startswith(public_url)
    assert zipfile.is_zipfile(io.BytesIO(page.request.get(archive_url).body()))
    buffer = io.BytesIO()
    Image.fromarray(eyeseg.render_eye(eyeseg.Eye(seed=3))[0]).save(buffer, "PNG")
    image_file = {"name": "eye.png", "mimeType": "image/png", "buffer": buffer.getvalue()}
    page.get_by_role("tab", name="Your renders").click()
    page.set_input_files("#eye-renders input[type=file]", image_file)
    expect(page.locator("#eye-found textarea")).not_to_have_value("")

    page.get_by_role("tab", name="Train").click()
    page.check("[name=kind][value=subspace]")
    page.get_by_label("Subspace", exact=True).set_input_files(image_file | {"name": "mine.safetensors"})
    expect(page.locator("form[data-kind=subspace] .uploaded")).to_contain_text("mine.safetensors")
