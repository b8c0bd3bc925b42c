"""What the Try on tab keeps across a reload and across a change of subspace."""

import numpy as np
from playwright.sync_api import expect

from benchmarks.harness import ROOT, wait_until_settled
from glasses import Design
from glasses.design.links import to_link
from tests.support.jobs import wait_until
from tests.support.tryon_page import pick_style, read_canvas, read_report, submit_field

DENY_STORAGE = """Object.defineProperty(window, "sessionStorage", {
  get() { throw new DOMException("Access is denied for this document.", "SecurityError"); },
})"""


def test_reload_keeps_the_design_pins_history_and_typed_values_in_this_tab_only(tab, app_url):
    pick_style(tab, "Aviator")
    tab.click("[data-action=pin]")
    pick_style(tab, "Panto")
    for field, text in (("[data-typed=pd]", "66"), ("[data-typed=left]", "-3"), ("[name=sizes]", "48-20-145")):
        submit_field(tab, field, text)
    expected_report = read_report(tab)
    expected_image = read_canvas(tab)

    tab.reload()
    assert read_report(tab) == expected_report
    assert np.array_equal(read_canvas(tab), expected_image)
    expect(tab.locator("[data-typed=pd]")).to_have_value("66")
    expect(tab.locator("[name=sizes]")).to_have_value("48-20-145")
    expect(tab.locator("[data-action=compare]")).to_have_text("Compare 1")
    tab.click("[data-action=undo]")
    tab.click("[data-action=undo]")
    expect(tab.locator("[name=material][value=gold]")).to_be_checked()

    other_tab = tab.context.new_page()
    other_tab.goto(app_url)
    assert "eye looks" not in read_report(other_tab)
    expect(other_tab.locator("[data-typed=pd]")).to_have_value("")


def test_reload_keeps_the_edits_to_a_linked_design(standalone_page, app_url):
    page = standalone_page
    link = to_link(Design(material="silver"), f"{app_url}/")
    page.goto(link)
    expect(page.locator("[name=material][value=silver]")).to_be_checked()
    pick_style(page, "Aviator")
    expected = read_canvas(page)
    page.reload()
    page.wait_for_selector(".tryon[data-reported=true]")
    assert np.array_equal(read_canvas(page), expected)
    page.goto(link)
    expect(page.locator("[name=material][value=silver]")).to_be_checked()


def test_page_works_without_storage(page, app_url):
    page.add_init_script(DENY_STORAGE)
    page.goto(app_url)
    pick_style(page, "Aviator")
    page.click("[data-action=pin]")
    wait_until_settled(page)
    expect(page.locator("[data-action=compare]")).to_have_text("Compare 1")
    expect(page.locator(".tryon .message")).to_be_hidden()


def run_job_action(page, job_id, action):
    """Do what a button on a job's card in the Train tab does."""
    assert page.evaluate(f"fetch('train/jobs/{job_id}/{action}', {{ method: 'POST' }}).then(({{ ok }}) => ok)")
    page.evaluate("window.dispatchEvent(new Event('eyeforge-choice'))")


def test_history_and_pins_survive_a_change_of_subspace_and_its_deletion(tab, app_url):
    pick_style(tab, "Aviator")
    expected_report = read_report(tab)
    subspace_form = {"subspace": str(ROOT / "weights/subspace-render.safetensors")}
    assert tab.request.post(f"{app_url}/train/start/subspace", data=subspace_form).ok
    wait_until(lambda: tab.request.get(f"{app_url}/train/jobs").json()[0]["state"] == "done")
    job_id = tab.request.get(f"{app_url}/train/jobs").json()[0]["id"]
    run_job_action(tab, job_id, "use")
    expect(tab.locator(".tryon .own")).to_be_visible()
    assert read_report(tab) != expected_report
    expect(tab.locator("[data-action=undo]")).to_be_enabled()
    tab.click("[data-action=undo]")
    assert read_report(tab) == expected_report

    pick_style(tab, "Panto")
    tab.click("[data-action=pin]")
    expected_report = read_report(tab)
    tab.reload()
    assert read_report(tab) == expected_report

    run_job_action(tab, job_id, "delete")
    expect(tab.locator(".tryon .own")).to_be_hidden()
    expect(tab.locator(".tryon .report")).to_contain_text(expected_report.partition(":")[0])
    tab.reload()
    expect(tab.locator("[name=material][value=tortoise]")).to_be_checked()
    expect(tab.locator(".tryon .report")).to_contain_text(expected_report.partition(":")[0])
    tab.click("[data-action=compare]")
    expect(tab.locator(".pins figcaption")).to_contain_text(expected_report.partition(":")[0])
    tab.get_by_label("Unpin design 1").click()
    expect(tab.locator("[data-action=compare]")).to_be_hidden()
