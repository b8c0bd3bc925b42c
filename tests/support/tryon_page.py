"""Browser actions on the Try on tab."""

import base64
import io

import numpy as np
from PIL import Image

from benchmarks.harness import wait_until_settled


def read_canvas(page, canvas=".tryon canvas"):
    wait_until_settled(page)
    data = page.eval_on_selector(canvas, "canvas => canvas.toDataURL()").split(",")[1]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")).astype(int)


def drag_slider(page, control, *fractions):
    slider = page.locator(f"[data-control={control}]")
    mouse = slider.page.mouse  # `page` may be a frame
    slider.scroll_into_view_if_needed()
    box = slider.bounding_box()
    mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    mouse.down()
    for fraction in fractions:
        mouse.move(box["x"] + box["width"] * fraction, box["y"] + box["height"] / 2, steps=12)
    mouse.up()
    return float(slider.input_value())


def compute_mse(first, second):
    return ((first - second) ** 2).mean()


def submit_field(page, selector, text):
    page.locator("details.sizes").evaluate("details => details.open = true")
    with page.expect_response("**/tryon/re*"):
        page.fill(selector, text)
        page.press(selector, "Enter")


def download_file(page, selector, directory):
    page.locator("details.sharing").evaluate("details => details.open = true")
    with page.expect_download() as download:
        page.click(selector)
    download.value.save_as(directory / download.value.suggested_filename)
    return directory / download.value.suggested_filename


def read_report(page):
    wait_until_settled(page)
    page.wait_for_selector(".tryon[data-reported=true]")
    return page.locator(".report").text_content()


def open_sections(page):
    page.locator("details.sizes, details.sharing").evaluate_all("items => items.forEach((item) => (item.open = true))")


def pick_style(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def copy_link(page):
    open_sections(page)
    page.click("[data-action=link]")
    return page.locator("[name=link]:visible").input_value()


def add_latency(page, latency_ms=300):
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    conditions = {"offline": False, "latency": latency_ms, "downloadThroughput": -1, "uploadThroughput": -1}
    session.send("Network.emulateNetworkConditions", conditions)


def read_pixels(path):
    return np.asarray(Image.open(path).convert("RGB")).astype(int)
