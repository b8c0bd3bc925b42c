"""Browser actions on the Train tab."""

from playwright.sync_api import expect

TIMEOUT_MS = 120_000


def open_train_form(page, url, type_name="refit"):
    """Load the page, select the job type `type_name`, and return its form."""
    page.goto(url)
    page.get_by_role("tab", name="Train").click()
    return select_train_form(page, type_name)


def select_train_form(page, type_name):
    page.check(f"[name=kind][value={type_name}]")
    return page.locator(f"form[data-kind={type_name}]")


def upload_frames(form, files):
    """Add `files`, a mapping from file name to bytes, to the form's Frames field."""
    payloads = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    form.get_by_label("Frames", exact=True).set_input_files(payloads)


def wait_for_job_card(page, state):
    """Return the newest job's card once it shows `state`."""
    card = page.locator(".job").first
    expect(card).to_have_attribute("data-state", state, timeout=TIMEOUT_MS)
    return card
