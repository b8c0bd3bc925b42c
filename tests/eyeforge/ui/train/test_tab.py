"""The Train tab in a real browser."""

import json
import shutil
import zipfile

import psutil
import shapely
from playwright.sync_api import expect

from benchmarks.harness import wait_until_settled
from eyeforge.jobs.storage import JOB_FORMAT_VERSION, JobState, find_jobs
from eyeseg import Translator
from eyeseg.training.run import read_run_progress
from glasses import Design, Subspace, TryOn
from glasses.design.shape import Shape
from glasses.templates.template import read_template
from glasses.templates.tracing import trace_template
from tests.support.browser_contexts import create_context
from tests.support.frame_images import make_heart_templates
from tests.support.jobs import wait_for_exit
from tests.support.train_page import TIMEOUT_MS, open_train_form, select_train_form, upload_frames, wait_for_job_card


def download_file(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path()


def read_tryon_canvas(page):
    wait_until_settled(page)
    return page.evaluate("document.querySelector('.tryon canvas').toDataURL()")


def add_sketch(form):
    """Draw a bridge and a lens in one stroke that leaves a small gap in the outline, and upload it."""
    form.get_by_role("button", name="Draw one").click()
    box = form.locator("canvas").bounding_box()
    mouse = form.page.mouse
    points = [(0.5, 0.35), (0.55, 0.35), (0.6, 0.2), (0.9, 0.15), (0.87, 0.6), (0.75, 0.78), (0.6, 0.7), (0.556, 0.41)]
    for index, (x, y) in enumerate(points):
        mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if index == 0:
            mouse.down()
    mouse.up()
    form.get_by_role("button", name="Add this sketch").click()


def compute_lens_error_mm(shape_vector, expected_shape):
    lenses = Shape.from_vector(shape_vector).lens, expected_shape.lens
    return shapely.hausdorff_distance(*map(shapely.LinearRing, lenses))


def test_refit_reproduces_a_new_shape_and_is_private_to_its_user(page, browser, app_url, tmp_path):
    other_page = create_context(browser).new_page()
    other_page.goto(app_url)
    default_image = read_tryon_canvas(other_page)
    other_page.get_by_role("tab", name="Train").click()
    select_train_form(other_page, "refit")

    form = open_train_form(page, app_url)
    templates = make_heart_templates()
    upload_frames(form, templates | {"<i>notes.txt": b"hello"})
    expect(form.get_by_role("alert")).to_contain_text("<i>notes.txt is not a picture", timeout=TIMEOUT_MS)
    add_sketch(form)
    expect(form.locator(".traced li")).to_have_count(5, timeout=TIMEOUT_MS)
    expect(form.locator(".traced img").first).not_to_have_js_property("naturalWidth", 0)
    form.get_by_role("button", name="Refit the sliders").click()
    job_id = wait_for_job_card(page, "running").get_attribute("data-id")
    assert other_page.request.post(f"{app_url}/train/jobs/{job_id}/cancel").status == 404

    open_train_form(page, app_url)  # the job is still listed after a reload
    card = wait_for_job_card(page, "done")
    expect(card).to_contain_text("47 frames gave 16 axes")
    expect(card.locator("figure img").first).not_to_have_js_property("naturalWidth", 0)
    subspace_path = tmp_path / "mine.safetensors"
    shutil.copy(download_file(page, card.get_by_role("link", name="Download")), subspace_path)
    card.get_by_role("button", name="Use in Try on").click()
    page.wait_for_selector(f"[data-job='{job_id}']")
    mean_image = read_tryon_canvas(page)

    # Set each slider to its value in the style "heart-1".
    style = json.loads(page.get_by_role("button", name="heart-1").get_attribute("value"))
    page.get_by_text("Fine shaping").last.click()
    draw_requests = []
    page.on("request", lambda request: request.url.endswith("/draw") and draw_requests.append(request))
    for name, value in style["controls"].items():
        page.locator(f"[data-control={name}]").fill(f"{value + 0:g}")
    for slider, value in zip(page.locator("[data-axis]").all(), style["axes"], strict=True):
        slider.fill(f"{value + 0:g}")
    assert read_tryon_canvas(page) != mean_image
    (tmp_path / "heart.png").write_bytes(templates["heart-1.png"])
    heart = trace_template(read_template(tmp_path / "heart.png"))
    draw_payload = draw_requests[-1].post_data_json
    latent = TryOn("render", Subspace.load(subspace_path)).compute_latent(Design.from_json(draw_payload["design"]))
    assert compute_lens_error_mm(latent, heart) < 1
    shipped = Subspace.load_default("render")
    projection = shipped.mean + (heart.to_vector() - shipped.mean) @ shipped.basis.T @ shipped.basis
    assert compute_lens_error_mm(projection, heart) > 3  # the shipped subspace does not contain the shape

    assert other_page.request.get(f"{app_url}/train/jobs/{job_id}/files/subspace.safetensors").status == 404
    assert other_page.request.post(f"{app_url}/tryon/draw", data=draw_payload).status == 404
    assert other_page.request.get(f"{app_url}/train/jobs").json() == []
    other_page.goto(app_url)
    assert read_tryon_canvas(other_page) == default_image
    assert not other_page.get_by_role("button", name="heart-1").count()
    other_page.context.close()

    form = open_train_form(page, app_url, "subspace")
    page.once("dialog", lambda dialog: dialog.accept())
    card.get_by_role("button", name="Delete").click()
    expect(page.locator(".job")).to_have_count(0, timeout=TIMEOUT_MS)
    form.get_by_label("Subspace", exact=True).set_input_files(subspace_path)
    form.get_by_role("button", name="Open the subspace").click()
    wait_for_job_card(page, "done").get_by_role("button", name="Use in Try on").click()
    expect(page.get_by_role("button", name="heart-1")).to_be_visible(timeout=TIMEOUT_MS)


def test_training_resumes_after_the_app_is_killed_and_the_eyes_tab_uses_its_model(
    page, fork_app, job_manager, eye_data_directory, tiny_translator, tmp_path
):
    page.set_viewport_size({"width": 375, "height": 740})
    with fork_app() as app:
        form = open_train_form(page, app.url, "translator")
        renders_zip = shutil.make_archive(tmp_path / "renders", "zip", eye_data_directory / "renders")
        form.get_by_label("Renders", exact=True).set_input_files(renders_zip)
        form.get_by_label("Real images: a folder", exact=True).set_input_files(eye_data_directory / "images")
        form.get_by_label("Real masks", exact=True).set_input_files(sorted((eye_data_directory / "masks").iterdir()))
        form.get_by_label("Another model to start from", exact=True).set_input_files(tiny_translator)
        form.get_by_role("button", name="Start training").click()
        card = wait_for_job_card(page, "running")
        expect(card).to_contain_text("left", timeout=TIMEOUT_MS)
        expect(card.locator(".curve").first).to_be_visible(timeout=TIMEOUT_MS)
        expect(card.locator("figure img")).to_be_attached(timeout=TIMEOUT_MS)
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        worker_pids = [child.pid for child in psutil.Process(app.process.pid).children(recursive=True)]
        app.process.kill()
        wait_for_exit(worker_pids)
        expect(page.locator(".job-list > .message")).to_contain_text("cannot be reached", timeout=TIMEOUT_MS)
    (job,) = find_jobs(job_manager.directory, "*/*")
    assert job.state is JobState.RUNNING and not job.result_directory.exists() and worker_pids
    step, seconds = read_run_progress(job.work_directory / "run")
    job.record["options"]["minutes"] = seconds / 60 + 0.01  # instead of the form's default of 10
    (job.directory / "job.json").write_text(json.dumps({"version": JOB_FORMAT_VERSION, **job.record}))

    with fork_app() as app:
        open_train_form(page, app.url)
        card = wait_for_job_card(page, "done")
        expect(card.locator("pre")).to_contain_text(f"from step {step:,}.")
        assert not job.input_directory.exists()
        translator = Translator.load(download_file(page, card.get_by_role("link", name="Download")))
        card.get_by_role("button", name="Use in Eyes").click()
        expect(page.locator("#own-translator")).to_be_visible(timeout=TIMEOUT_MS)
        with zipfile.ZipFile(download_file(page, page.locator("#eye-rendered-download"))) as archive:
            manifest = archive.read("manifest.json").decode()
        assert translator.sha256 in manifest and str(job_manager.directory) not in manifest
