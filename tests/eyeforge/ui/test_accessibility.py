"""The page by keyboard and by screen reader."""

import pytest

from benchmarks.harness import wait_until_settled
from tests.support.tryon_page import compute_mse, read_canvas

CONTROL_ROLES = {"button", "slider", "textbox", "spinbutton", "combobox", "checkbox", "radio", "tab", "ColorWell"}
READY_SELECTORS = {
    "Try on": ".tryon[data-settled=true]",
    "Eyes": "#eye-rendered-output img",
    "Train": "form[data-kind=refit]",
}


def test_every_control_has_a_name(page, app_url):
    page.goto(app_url)
    for tab_name, ready_selector in READY_SELECTORS.items():
        page.get_by_role("tab", name=tab_name, exact=True).click()
        page.wait_for_selector(ready_selector)
        page.locator("details").evaluate_all("items => items.forEach((details) => (details.open = true))")
        nodes = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
        controls = [node for node in nodes if not node["ignored"] and node["role"]["value"] in CONTROL_ROLES]
        assert len(controls) > 8, tab_name
        assert not [node["role"]["value"] for node in controls if not node["name"]["value"].strip()], tab_name


def test_try_on_works_by_keyboard_alone(page, app_url):
    def move_focus(selector):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    page.goto(app_url)
    wait_until_settled(page)
    move_focus("[data-action=example]")
    page.keyboard.press("Enter")
    page.wait_for_selector(".tryon.has-photo")
    for selector, key in (("[data-control=thickness]", "End"), ("[name=lens]", "ArrowRight")):
        before = read_canvas(page)
        move_focus(selector)
        page.keyboard.press(key)
        assert compute_mse(read_canvas(page), before) > 5
