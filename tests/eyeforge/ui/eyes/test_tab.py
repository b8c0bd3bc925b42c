"""The Eyes tab in a browser. Scenarios share a page load or a server start where they can."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path
from urllib.parse import unquote

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.harness import ROOT, running_app, wait_until_settled
from eyebase.models.loader import compute_sha256
from eyeforge.pytorch import INSTALLER_VARIABLE, INSTALLING_MESSAGE

pytestmark = pytest.mark.browser
TIMEOUT_MS = 60_000
FILE_POLL_INTERVAL_MS = 10_000  # at which the page checks that its files are still on the server


@pytest.fixture
def tab(page, app_url):
    open_eyes_tab(page, app_url)
    return page


def open_eyes_tab(page, url):
    page.goto(url)
    select_tab(page, "Eyes")


def select_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def get_textbox(page, name):
    return page.locator(f"#eye-{name} textarea")


def expect_text(page, name, text):
    expect(get_textbox(page, name)).to_have_value(re.compile(re.escape(text)), timeout=TIMEOUT_MS)


def download_archive(page, panel_name):
    with page.expect_download() as download:
        page.locator(f"#eye-{panel_name}-download").click()
    return zipfile.ZipFile(download.value.path())


def download_manifest(page, panel_name):
    return json.loads(download_archive(page, panel_name).read("manifest.json"))


def upload_files(page, name, paths):
    select_tab(page, "Your renders")
    page.locator(f"#eye-{name} input[type=file]").set_input_files(paths)


def get_upload_path(page):
    """Return the server-side path of the only file in the Renders box."""
    return Path(unquote(page.locator("#eye-renders a[href]").get_attribute("href").partition("/file=")[2]))


def get_translate_button(page):
    return page.get_by_role("button", name="Translate", exact=True)


def click_translate(page):
    get_translate_button(page).click()


def translate_uploads(page, expected_report=" translated"):
    click_translate(page)
    expect_text(page, "uploaded-report", expected_report)
    expect(page.locator("#eye-uploaded-download")).to_be_enabled()


def assert_no_results(page):
    expect(page.locator("#eye-uploaded-download")).to_be_disabled(timeout=TIMEOUT_MS)
    expect(page.locator("[id^=eye-uploaded-] img, #eye-more img, #eye-uploaded-geometry table")).to_have_count(0)
    expect(get_textbox(page, "uploaded-report")).to_have_value("")


def wait_for_render(page):
    expect(page.locator("#eye-rendered-download")).to_be_enabled(timeout=TIMEOUT_MS)


def assert_phone_layout(page):
    desktop_size = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    table = page.locator("#eye-rendered-geometry table")
    expect(table).to_be_visible(timeout=TIMEOUT_MS)
    assert table.bounding_box()["width"] > 280 and page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.locator("#eye-rendered-output img")).to_be_in_viewport()
    page.set_viewport_size(desktop_size)


def test_render_panel_updates_images_geometry_and_download(tab):
    assert_phone_layout(tab)
    cells = tab.locator("#eye-rendered-geometry tr", has_text="Pupil major axis").locator("td")
    pupil_cell = cells.nth(1)
    change_cell = cells.nth(3)
    expect(pupil_cell).to_be_visible(timeout=TIMEOUT_MS)
    for name in ("input", "output", "overlay"):
        expect(tab.locator(f"#eye-rendered-{name} img")).to_have_js_property("naturalWidth", 400)

    initial_diameter = pupil_cell.inner_text()
    tab.get_by_label("number input for Pupil (mm)").fill("4")
    expect(pupil_cell).not_to_have_text(initial_diameter, timeout=TIMEOUT_MS)
    assert float(initial_diameter) / float(pupil_cell.inner_text()) == pytest.approx(1.5, abs=0.05)
    assert download_archive(tab, "rendered").namelist() == ["manifest.json", "images/eye.png", "masks/eye.png"]

    expect(change_cell).to_have_text("+0.0", timeout=TIMEOUT_MS)
    tab.get_by_role("radio", name="Adapt").check()
    expect(change_cell).not_to_have_text("+0.0", timeout=TIMEOUT_MS)
    assert download_manifest(tab, "rendered")["geometry"] == "adapt"

    tab.get_by_label("number input for Lid opening").fill("0")
    expect_text(tab, "rendered-report", "closed")
    expect(tab.locator("#eye-rendered-output img")).to_have_count(0)


def test_zip_upload_skips_an_invalid_file_and_escapes_its_name(tab, renders_directory, tmp_path):
    path = shutil.make_archive(tmp_path / "set", "zip", renders_directory)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("images/<b id=bold>x.png", b"broken")
    upload_files(tab, "renders", path)
    expect(tab.locator("#eye-limits")).to_contain_text("One upload may have 2 GB", timeout=TIMEOUT_MS)  # for the owner
    expect_text(tab, "found", "0=background, 1=sclera, 2=iris, 3=pupil")
    translate_uploads(tab, "12 translated, 1 skipped")
    expect_text(tab, "uploaded-report", "<b id=bold>x.png is not a")
    expect(tab.locator("#bold")).to_have_count(0)
    expect(tab.locator("#eye-more img")).to_have_count(6)
    archive = download_archive(tab, "uploaded")
    assert len(archive.namelist()) == 25 and len(json.loads(archive.read("manifest.json"))["eyes"]) == 13


def test_single_upload_expires_and_its_mask_is_predicted_or_mapped(page, app_url, eye_pair, save_array, tmp_path):
    page.clock.install()
    open_eyes_tab(page, app_url)
    image_path = save_array(tmp_path / "expiring.png", eye_pair[0])
    upload_files(page, "renders", image_path)
    expect(page.locator("#eye-limits")).to_contain_text("deleted 30 minutes after")
    expect_text(page, "found", "1 without a mask")
    translate_uploads(page, "1 translated")
    expect_text(page, "uploaded-report", "expiring (mask predicted)")

    get_upload_path(page).unlink()  # as Gradio's cache cleanup does
    page.clock.fast_forward(FILE_POLL_INTERVAL_MS)
    expect(page.locator("#eye-notice")).to_contain_text("they expired", timeout=TIMEOUT_MS)
    assert_no_results(page)
    upload_files(page, "renders", image_path)
    expect(page.locator("#eye-notice")).to_be_hidden()
    expect_text(page, "found", "1 without a mask")
    translate_uploads(page, "1 translated")

    ambiguous_mask = np.array([0, 0, 1, 2], np.uint8)[eye_pair[1]]
    upload_files(page, "masks", save_array(tmp_path / "unrelated-name.png", ambiguous_mask))
    expect_text(page, "found", "Cannot infer the class mapping")
    page.get_by_label("Class mapping").fill("1=iris, 2=pupil")
    expect_text(page, "found", "(as given)")
    translate_uploads(page, "1 translated.\nShown: expiring.")


def test_request_can_refer_only_to_an_uploaded_file(app_url, eye_pair, save_array, tmp_path):
    api_url = f"{app_url}/gradio_api"
    image_path = save_array(tmp_path / "eye.png", eye_pair[0])

    def inspect_path(path, **fields):
        file = {"path": str(path), "meta": {"_type": "gradio.FileData"}, **fields}
        event_id = client.post("/call/inspect_eyes", json={"data": [[file], None, ""]}).json()["event_id"]
        return client.get(f"/call/inspect_eyes/{event_id}").text

    with httpx.Client(base_url=api_url, timeout=60) as client:
        upload_path = Path(client.post("/upload", files={"files": ("eye.png", image_path.read_bytes())}).json()[0])
        assert "1 without a mask" in inspect_path(upload_path)
        for path in (image_path, tmp_path, upload_path.parent, upload_path.parents[1], f"{api_url}/file={upload_path}"):
            for response in (inspect_path(path), inspect_path(path, is_stream=True)):
                assert "event: error" in response or "no longer on the server" in response


def test_every_input_change_clears_the_results(tab, unityeyes_directory, eye_pair, save_array, tmp_path):
    upload_files(tab, "renders", sorted(unityeyes_directory.iterdir()))
    expect_text(tab, "found", "UnityEyes JSON")
    panel = tab.get_by_role("tabpanel").filter(has=tab.locator("#eye-renders")).last
    input_changes = [
        lambda: upload_files(tab, "masks", save_array(tmp_path / "2.png", eye_pair[1])),
        lambda: panel.get_by_label("Class mapping").fill("indices"),
        lambda: panel.get_by_label("Predict masks").check(),
        lambda: panel.get_by_label("Crop to").check(),
        lambda: panel.get_by_label("number input for Look").fill("3"),
        lambda: panel.get_by_role("radio", name="Adapt").check(),
    ]
    for change_input in input_changes:
        translate_uploads(tab, "2 translated.\nShown: 1 (pupil estimated)")
        change_input()
        assert_no_results(tab)
    translate_uploads(tab)
    manifest = download_manifest(tab, "uploaded")
    assert (manifest["crop"], manifest["seed"], manifest["geometry"]) == (True, 3, "adapt")
    assert [eye["mask"] for eye in manifest["eyes"]] == ["estimated", "given"]
    tab.locator("#eye-renders").get_by_label("Clear").click()
    assert_no_results(tab)


def test_input_change_cancels_a_running_translation(tab, eye_pair, save_array, tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for subdirectory, pixels in zip(("images", "masks"), eye_pair, strict=True):
            data = save_array(tmp_path / f"{subdirectory}.png", pixels).read_bytes()
            for index in range(2000):
                archive.writestr(f"{subdirectory}/{index}.png", data)
    upload_files(tab, "renders", tmp_path / "many.zip")
    cache_directory = get_upload_path(tab).parents[1]
    expect_text(tab, "found", "2,000 images")
    click_translate(tab)
    expect(tab.locator("#eye-found")).to_contain_text("of 2,000", timeout=TIMEOUT_MS)
    (output_directory,) = cache_directory.glob("*/results")
    cancel_routes = []
    tab.route("**/gradio_api/cancel", lambda route: cancel_routes.append(route), times=1)
    tab.get_by_label("Class mapping").fill("indices")
    while not cancel_routes:
        tab.wait_for_timeout(10)
    expect(get_translate_button(tab)).to_be_disabled()  # Gradio would ignore a click until the cancellation ends
    cancel_routes[0].continue_()
    while output_directory.exists():
        assert len(list(output_directory.glob("images/*"))) < 1600
        tab.wait_for_timeout(50)
    expect_text(tab, "found", "(as given)")
    assert_no_results(tab)
    expect(get_translate_button(tab)).to_be_enabled()


def test_public_app_shows_its_upload_limit_and_reports_a_restart(page, fork_app, eye_pair, save_array, tmp_path):
    image_path = save_array(tmp_path / "eye.png", eye_pair[0])
    page.clock.install()
    with fork_app("--public") as app:
        open_eyes_tab(page, app.url)
        wait_for_render(page)
        upload_files(page, "renders", image_path)
        expect_text(page, "found", "1 without a mask")
        expect(page.locator("#eye-limits")).to_contain_text("One upload may have 200 MB")
        expect(page.get_by_text("2 GB")).to_have_count(0)
    with fork_app("--public", "--port", app.url.rpartition(":")[2]):
        click_translate(page)
        expect(page.locator("#eye-notice")).to_contain_text("the app restarted", timeout=TIMEOUT_MS)
        expect(get_textbox(page, "found")).to_have_value("")
        page.clock.fast_forward(FILE_POLL_INTERVAL_MS)
        expect(page.get_by_text("Error", exact=True).filter(visible=True)).to_have_count(0, timeout=TIMEOUT_MS)
        upload_files(page, "renders", image_path)
        expect_text(page, "found", "1 without a mask")
        translate_uploads(page, "1 translated")
        select_tab(page, "Render an eye")
        expect_text(page, "rendered-report", "the app restarted")
        expect(page.locator("#eye-rendered-download")).to_be_disabled()
        page.get_by_label("number input for Pupil (mm)").fill("4")
        wait_for_render(page)


@pytest.fixture
def app_without_pytorch(tmp_path, monkeypatch):
    """An app in which `import torch` fails until a fake installer has succeeded.

    In `tmp_path`, the installer creates the file `started`, and exits with the code that a test writes to `exit-code`.
    """
    installer = tmp_path / "installer"
    installer.write_text(
        f"#!/bin/sh\ncd '{tmp_path}'; touch started\n"
        "until [ -s exit-code ] || ! kill -0 $PPID; do sleep 0.1; done\n"
        'code=$(cat exit-code); rm exit-code; exit "$code"\n'
    )
    installer.chmod(0o755)
    monkeypatch.setenv(INSTALLER_VARIABLE, str(installer))
    monkeypatch.setenv("EYEFORGE_HOME", str(tmp_path / "home"))
    script = (
        "import os, sys\n"
        "def block_import(event, arguments):\n"
        f"    if event == 'import' and arguments[0] == 'torch' and {INSTALLER_VARIABLE!r} in os.environ:\n"
        "        raise ModuleNotFoundError('torch')\n"
        "sys.addaudithook(block_import)\n"
        "from eyeforge.cli import main; main()"
    )
    with running_app(program=[sys.executable, "-c", script]) as app:
        yield app


def test_first_translation_installs_pytorch_and_a_new_translator_clears_it(
    page, app_without_pytorch, eye_pair, save_array, tmp_path
):
    page.goto(app_without_pytorch.printed_url)
    wait_until_settled(page)
    assert not (tmp_path / "started").exists()
    select_tab(page, "Eyes")
    expect_text(page, "rendered-report", INSTALLING_MESSAGE)
    (tmp_path / "exit-code").write_text("1")
    expect_text(page, "rendered-report", "PyTorch could not be installed")
    select_tab(page, "Your renders")
    click_translate(page)
    expect_text(page, "uploaded-report", "Add some renders first.")  # without waiting for the installer
    upload_files(page, "renders", save_array(tmp_path / "eye.png", eye_pair[0]))
    expect_text(page, "found", "1 without a mask")
    click_translate(page)
    expect_text(page, "uploaded-report", INSTALLING_MESSAGE)
    (tmp_path / "exit-code").write_text("0")
    expect_text(page, "uploaded-report", "1 translated")
    assert_selecting_a_translator_clears_the_results(page)


def assert_selecting_a_translator_clears_the_results(page):
    model_path = ROOT / "tests/compatibility/version1/run/model.safetensors"
    expect(page.locator("#eye-uploaded-download")).to_be_enabled()
    select_tab(page, "Train")
    page.get_by_label("Saved translator").check()
    form = page.locator("form[data-kind]").filter(has_text="Open the translator")
    form.locator("input[type=file]").set_input_files(model_path)
    form.get_by_role("button", name="Open the translator").click()
    use_button = page.get_by_role("button", name="Use in Eyes")
    expect(use_button).to_be_visible(timeout=2 * TIMEOUT_MS)
    select_tab(page, "Eyes")
    expect_text(page, "uploaded-report", "1 translated")  # switching tabs alone preserves the results
    select_tab(page, "Train")
    use_button.click()
    expect(page.locator("#own-translator")).to_be_visible(timeout=TIMEOUT_MS)
    assert_no_results(page)
    translate_uploads(page)
    assert download_manifest(page, "uploaded")["model_sha256"] == compute_sha256(model_path)
