"""The Train tab's limit hints, confirmation dialogs and expiry notices."""

import os
import re
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from eyebase.errors import LimitError
from eyeforge.jobs.limits import PUBLIC_LIMITS
from eyeforge.jobs.manager import JobManager, get_jobs_directory
from eyeforge.jobs.storage import find_jobs
from eyeforge.jobs.user_service import UserJobService
from eyeforge.ui.train.views import render_job_cards, render_page
from tests.support.frame_images import make_heart_templates
from tests.support.jobs import run_in_process, submit_small_refit
from tests.support.train_page import open_train_form, upload_frames, wait_for_job_card


@pytest.mark.parametrize(
    ("public", "type_name", "field_name", "hint", "max_bytes"),
    [
        (True, "refit", "frames", "Up to 100 files, each up to 10 MB and 25 megapixels.", 10**7),
        (True, "subspace", "subspace", "Up to 10 MB.", 10**7),
        (False, "refit", "frames", "Up to 5,000 files, each up to 60 MB and 120 megapixels.", 6 * 10**7),
        (False, "subspace", "subspace", "Up to 100 MB.", 10**8),
        (False, "translator", "renders", "Up to 5,000 files and 2 GB in all.", 2 * 10**9),
    ],
)
def test_upload_hint_states_the_enforced_limit(tmp_path, public, type_name, field_name, hint, max_bytes):
    job_service = UserJobService(JobManager(tmp_path, public), "a visitor")
    pattern = rf'data-upload="uploads/{type_name}/{field_name}".*?</small>'
    field_html = re.search(pattern, render_page(job_service), re.DOTALL)[0]
    assert hint in field_html and f'data-max-bytes="{max_bytes}"' in field_html and "any size" not in field_html
    staging_area = job_service.get_staging_area(type_name, field_name)
    staging_area.validate_size("file", max_bytes)
    with pytest.raises(LimitError):
        staging_area.validate_size("file", max_bytes + 1)


def test_local_job_has_no_expiry_time(job_service):
    run_in_process(submit_small_refit(job_service))
    assert "is deleted" not in render_job_cards(job_service)[0]["parts"]["status"]


def read_expiry_time(element):
    return datetime.fromisoformat(element.locator("time.expiry").get_attribute("datetime")).timestamp()


def test_delete_requires_confirmation_and_expiry_is_displayed(page, app_url):
    public_manager = JobManager(get_jobs_directory(), public=True)
    page.context.clear_cookies()  # a public visitor instead of the owner
    page.clock.install()
    form = open_train_form(page, app_url)
    upload_frames(form, make_heart_templates(2))
    form.get_by_label("Only mine").check()
    form.get_by_role("button", name="Refit the sliders").click()
    card = wait_for_job_card(page, "done")
    (job,) = find_jobs(public_manager.directory, f"*/{card.get_attribute('data-id')}")

    dialog_messages = []
    page.once("dialog", lambda dialog: (dialog_messages.append(dialog.message), dialog.dismiss()))
    card.get_by_role("button", name="Delete").click()
    assert dialog_messages == ["Delete this job? Its result will be lost."] and job.result_directory.exists()

    upload_frames(form, make_heart_templates(1))
    form_directory = job.directory.with_name("draft-refit")
    for element, directory, ttl_seconds in (
        (form, form_directory, PUBLIC_LIMITS.staging_ttl_seconds),
        (card, job.directory, PUBLIC_LIMITS.job_ttl_seconds),
    ):
        assert read_expiry_time(element) == pytest.approx(directory.stat().st_mtime + ttl_seconds, abs=0.01)

    age_seconds = PUBLIC_LIMITS.job_ttl_seconds + 1
    page.clock.set_system_time(time.time() + age_seconds)
    for directory in (job.directory, form_directory):
        os.utime(directory, (time.time() - age_seconds,) * 2)
    public_manager.delete_expired()
    page.clock.fast_forward(5000)  # to the page's next poll
    expect(form.get_by_text("These uploads have expired")).to_be_visible(timeout=60_000)
    expect(page.get_by_text("A job has expired")).to_be_visible(timeout=60_000)
    assert not form.locator(".traced li").count() and not page.locator(".job").count()
