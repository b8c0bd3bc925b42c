"""The result of each job type. The handlers run in this process; test_runner.py covers worker processes."""

import errno
import json
import re
import sys
import zipfile

import numpy as np
import pytest

import eyeseg
from eyebase.errors import InputError
from eyebase.files import HOME_VARIABLE, write_file
from eyebase.images.image_files import decode_to_srgb, encode_image
from eyeforge.jobs.context import JobReport
from eyeforge.jobs.handlers import stylegan_fit
from eyeforge.jobs.job_types import EYES_TAB, TRY_ON_TAB
from eyeforge.jobs.storage import Job, JobState
from eyeforge.ui.train.views import render_job_cards
from eyeseg.training.run import read_run_progress
from eyeseg.training.step import TrainingStep
from glasses import Subspace, fit_subspace, stylegan
from glasses.design.controls import CONTROLS
from glasses.stylegan.fit_config import FitConfig
from glasses.stylegan.fitting import validation
from glasses.stylegan.installation import CHECKPOINT_VARIABLE
from glasses.stylegan.latent_cache import LatentCache
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY
from tests.support import small_networks
from tests.support.frame_images import draw_frame_mask, encode_silhouette, make_diamond_outline, make_heart_templates
from tests.support.jobs import read_directory_tree, run_in_process, stage_uploads, submit_small_refit

# Runs the module in its first argument. Timing networks of the published widths would take 15 s.
NARROW_NETWORKS_SCRIPT = f"""
import runpy, sys
from glasses.stylegan.networks import checkpoint_layout
from glasses.stylegan.networks.checkpoint_layout import NetworkWidths
checkpoint_layout.NetworkWidths = lambda: {small_networks.WIDTHS!r}
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


def load_final_report(job):
    """Assert that `job` is done and has no working files, and return its report."""
    assert job.state is JobState.DONE, job.read_log_tail()
    assert not job.input_directory.exists() and not job.work_directory.exists()
    return JobReport.load(job.result_directory)


def render_card_head(job_service):
    return render_job_cards(job_service)[0]["parts"]["head"]


@pytest.fixture
def eye_form(eye_data_directory):
    """Form data with a typed path for each eye dataset."""
    directory_names = {"renders": "renders", "images": "images", "real masks": "masks", "test": "test"}
    return {field: str(eye_data_directory / name) for field, name in directory_names.items()}


def test_refit_matches_the_api_and_reports_missing_axes_and_controls(job_service, tmp_path):
    job = run_in_process(submit_small_refit(job_service, axes=16))
    report = load_final_report(job)
    subspace = Subspace.load(job_service.get_model_path(job, TRY_ON_TAB))
    for name, content in make_heart_templates(2).items():
        (tmp_path / name).write_bytes(content)
    assert subspace.hash == fit_subspace(tmp_path).hash
    assert [figure.share for figure in report.figures] == subspace.variance.tolist() and len(report.figures) < 16
    notes = " ".join(report.notes)
    assert "only approximate" not in notes
    assert "You asked for 16 axes" in notes and len(subspace.control_paths) < len(CONTROLS)
    assert all((control.label in notes) == (name not in subspace.control_paths) for name, control in CONTROLS.items())


def test_refit_lists_poorly_fitted_templates(job_service):
    diamond = encode_silhouette(draw_frame_mask(make_diamond_outline()))
    stage_uploads(job_service, "refit", "frames", make_heart_templates(2) | {"round.png": diamond})
    job = run_in_process(job_service.submit_job("refit", {"collection": "own", "axes": 1}))
    note = load_final_report(job).notes[-1]
    assert "only approximate" in note and "round (yours). More axes" in note


def test_saved_model_jobs_accept_a_hub_id(job_service, hub, tiny_translator):
    subspace_path = job_service.get_model_path(run_in_process(submit_small_refit(job_service)), TRY_ON_TAB)
    hub.put_file("me/frames", "subspace.safetensors", subspace_path.read_bytes())
    hub.put_file("me/camera", "model.safetensors", tiny_translator.read_bytes())
    job = run_in_process(job_service.submit_job("subspace", {"subspace": "me/frames"}))
    assert Subspace.load(job_service.get_model_path(job, TRY_ON_TAB)).hash == Subspace.load(subspace_path).hash
    job = run_in_process(job_service.submit_job("saved-translator", {"translator": "me/camera"}))
    assert job_service.get_model_path(job, EYES_TAB).read_bytes() == tiny_translator.read_bytes()
    with pytest.raises(InputError, match="no result to use there"):
        job_service.get_model_path(job, TRY_ON_TAB)


def test_failed_quick_job_reports_the_error_and_deletes_its_uploads(job_service):
    stage_uploads(job_service, "saved-translator", "translator", {"mine.safetensors": b"not a model"})
    job = run_in_process(job_service.submit_job("saved-translator", {}))
    assert job.state is JobState.FAILED and job.message.startswith("mine.safetensors is damaged")
    assert not job.input_directory.exists() and not job.result_directory.exists()


@pytest.mark.parametrize("start", ["model", "nothing"])
def test_training_reads_typed_directories_without_modifying_them(job_service, eye_data_directory, eye_form, start):
    def get_largest_parameter(translator):
        return max(translator.generator.parameters(), key=lambda parameter: parameter.numel())

    expected_files = read_directory_tree(eye_data_directory)
    job = run_in_process(job_service.submit_job("translator", eye_form | {"start": start, "minutes": 0.01}))
    assert "Cycle loss" in load_final_report(job).curves and read_directory_tree(eye_data_directory) == expected_files
    translator = eyeseg.Translator.load(job_service.get_model_path(job, EYES_TAB), "cpu")
    assert translator.camera.size == (48, 48)
    shipped_weights = get_largest_parameter(eyeseg.Translator.load("infrared", "cpu"))
    is_near_shipped = (get_largest_parameter(translator) - shipped_weights).norm() < 0.2 * shipped_weights.norm()
    assert is_near_shipped == (start == "model")


def test_invalid_eye_data_is_rejected_before_a_job_is_created(job_service, eye_data_directory, eye_form):
    for overrides, expected_message in [
        ({"real masks": "", "images": str(eye_data_directory / "images" / "7.png")}, "No real image has a mask"),
        ({"images": str(eye_data_directory / "absent")}, "absent"),
        ({"real_classes": "1=nose"}, "nose"),
        ({"start": "nothing", "translator": "infrared"}, "change one of them"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            job_service.submit_job("translator", eye_form | overrides)
    assert not job_service.list_jobs()


def test_real_masks_are_not_paired_with_the_renders(job_service, eye_data_directory):
    for field_name, directory_name in {"renders": "images", "images": "images", "real masks": "masks"}.items():
        stage_uploads(job_service, "translator", field_name, read_directory_tree(eye_data_directory / directory_name))
    with pytest.raises(InputError, match="No render has a mask"):
        job_service.submit_job("translator", {})


def test_evaluation_produces_a_table_a_chart_and_json(job_service, eye_form, monkeypatch):
    settings = eyeseg.preset("tiny", steps=2)
    monkeypatch.setattr(eyeseg, "preset", lambda **_: settings, raising=False)
    options = {"segmenter_steps": 2, "seeds": 1, "frechet": "no"}
    job = run_in_process(job_service.submit_job("evaluation", eye_form | options))
    report = load_final_report(job)
    ((header, *rows),) = report.tables
    with zipfile.ZipFile(job_service.get_report_file(job, report.download)) as archive:
        json_rows = json.loads(archive.read("results.json"))["rows"]
    assert header[1] == "Mean IoU" and len(rows) == 6
    assert [row[:2] for row in rows] == [[row["label"], f"{row['mean']['mean_iou']:.3f}"] for row in json_rows]
    assert job_service.get_report_file(job, report.figures[0].file).is_file()
    assert 'value="use"' not in render_card_head(job_service)
    assert set(read_directory_tree(job.result_directory)) == {"report.json", "chart.png", "evaluation.zip"}
    assert sorted(archive.namelist()) == ["chart.png", "results.json", "table.md"]


def patch_divergence(monkeypatch, step, learning_rate):
    """Make the loss non-finite at `step` of any run with `learning_rate`, as a seeded run does on every attempt."""
    original_run = TrainingStep.run

    def run_or_diverge(self):
        return None if (self.step, self.settings.learning_rate) == (step, learning_rate) else original_run(self)

    monkeypatch.setattr(TrainingStep, "run", run_or_diverge)


def test_diverged_training_keeps_its_files_offers_the_best_model_and_resumes(
    job_service, eye_data_directory, eye_form, monkeypatch
):
    settings = eyeseg.preset("tiny", steps=6, validate_every=2)
    monkeypatch.setattr("eyeseg.training.time_budget.get_default_settings", lambda *_, **__: settings)
    patch_divergence(monkeypatch, 5, settings.learning_rate)
    stage_uploads(job_service, "translator", "images", read_directory_tree(eye_data_directory / "images"))
    job = job_service.submit_job("translator", eye_form | {"images": "", "start": "nothing"})
    uploads = read_directory_tree(job.input_directory)
    run_in_process(job)
    assert read_directory_tree(job.input_directory) == uploads and read_run_progress(job.work_directory / "run")[0] == 4
    assert job.state is JobState.STOPPED and "from step 4 at half the learning rate" in job.message
    assert all(label in render_card_head(job_service) for label in ("Use in Eyes", "Download", "Resume"))
    job_service.select_job(job)
    model_path = job_service.get_model_path(job_service.get_selected_job(EYES_TAB), EYES_TAB)
    assert model_path.read_bytes() == (job.work_directory / "run/model.safetensors").read_bytes()
    assert eyeseg.Translator.load(model_path, "cpu").camera.size == (48, 48)

    job_service.resume_job(job)
    assert job_service.get_selected_job(EYES_TAB) is None
    assert "of 6," in load_final_report(run_in_process(job)).notes[-1]


def test_diverged_evaluation_keeps_its_uploads_and_offers_partial_results(
    job_service, eye_data_directory, eye_form, monkeypatch
):
    settings = eyeseg.preset("tiny", steps=2, validate_every=1)
    monkeypatch.setattr(eyeseg, "preset", lambda **_: settings, raising=False)
    patch_divergence(monkeypatch, 1, settings.learning_rate)
    stage_uploads(job_service, "evaluation", "images", read_directory_tree(eye_data_directory / "images"))
    options = {"images": "", "segmenter_steps": 1, "seeds": 1, "frechet": "no"}
    job = run_in_process(job_service.submit_job("evaluation", eye_form | options))
    assert job.state is JobState.STOPPED and "finite" in job.message
    assert len(read_directory_tree(job.input_directory)) == 8
    with zipfile.ZipFile(job_service.get_report_file(job, JobReport.load(job.report_directory).download)) as archive:
        assert {"pieces/renders-seed-0.json", "translators/cyclegan/model.safetensors"} <= set(archive.namelist())
        assert not [name for name in archive.namelist() if name.endswith(".png")]


def test_final_sample_sheet_omits_the_real_images(job_service, eye_form, tiny_translator, monkeypatch):
    monkeypatch.setattr(Job, "delete_working_files", lambda _: None)  # keeps the run's sheet for the comparison
    options = {"translator": str(tiny_translator), "minutes": 0.01}
    job = run_in_process(job_service.submit_job("translator", eye_form | options))
    (figure,) = JobReport.load(job.result_directory).figures
    (path,) = job.result_directory.glob("*.jpg")
    result_sheet = decode_to_srgb(path, figure.file).astype(int)
    step = int(re.search(r"\d+", figure.file)[0])
    run_sheet = decode_to_srgb(job.work_directory / f"run/samples/{step:07}.png", "sheet")[:, : result_sheet.shape[1]]
    *synthetic_rows, real_row = np.split(run_sheet, 4)
    assert len(result_sheet) == len(run_sheet) - len(real_row)
    assert np.abs(result_sheet - np.vstack(synthetic_rows)).mean() < 8  # the JPEG compression error


@pytest.fixture(scope="module")
def checkpoint_path(tmp_path_factory):
    return small_networks.write_checkpoint(tmp_path_factory.mktemp("e4e") / "small.pt")


@pytest.fixture
def stylegan_job(job_service, checkpoint_path, tmp_path, monkeypatch):
    """A queued stylegan fit on four templates and one uploaded face."""
    monkeypatch.setenv(CHECKPOINT_VARIABLE, str(checkpoint_path))
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path / "home"))
    monkeypatch.setattr(FitConfig, "from_face_count", lambda _: small_networks.TINY_CONFIG)
    names = [f"{template.name}.png" for template in small_networks.load_templates()]
    templates = {name: (BUILTIN_TEMPLATE_DIRECTORY / name).read_bytes() for name in names}
    faces = {"my photos/me.jpg": encode_image(small_networks.load_aligned_face(), ".jpg")}
    stage_uploads(job_service, "stylegan", "frames", templates)
    stage_uploads(job_service, "stylegan", "faces", faces)
    return job_service.submit_job("stylegan", {"collection": "own", "axes": 4, "count": 24})


def test_stylegan_fit_resumes_from_each_stage_and_is_installed_last(job_service, stylegan_job, monkeypatch):
    job = stylegan_job
    get_or_encode = LatentCache.get_or_encode
    encoded_batches = []

    def get_or_encode_with_fault(cache, images, encode):
        def encode_with_fault(batch):
            encoded_batches.append(batch.tobytes())
            if len(encoded_batches) == 4:
                raise OSError(errno.ENOSPC, "No space left on device")
            return encode(batch)

        return get_or_encode(cache, images, encode_with_fault)

    def raise_input_error(*_):
        raise InputError("The axes cannot be drawn.")

    # The disk fills during the fit.
    monkeypatch.setattr(LatentCache, "get_or_encode", get_or_encode_with_fault)
    assert run_in_process(job).state is JobState.STOPPED and stylegan.get_unavailable_reason()

    # The fit finishes from the cached latents, and the report fails: the subspace is offered but not installed.
    write_file(stylegan.get_subspace_path(), b"the earlier fit")
    job_service.resume_job(job)
    with small_networks.mock_validation(), monkeypatch.context() as patch:
        patch.setattr(stylegan_fit, "write_subspace_report", raise_input_error)
        assert run_in_process(job).state is JobState.STOPPED
    assert len(set(encoded_batches)) == len(encoded_batches) - 1  # only the failed batch was encoded twice
    assert stylegan.get_subspace_path().read_bytes() == b"the earlier fit"
    expected_hash = Subspace.load(job_service.get_model_path(job, TRY_ON_TAB)).hash

    # The job finishes without another fit, and installs the subspace with a backup of the earlier one.
    monkeypatch.setattr("glasses.stylegan.fitting.pipeline.fit_and_validate", None)
    job_service.resume_job(job)
    report = load_final_report(run_in_process(job))
    notes = " ".join(report.notes)
    assert "1 of your faces" in notes and "restore-fit" in notes
    assert job_service.get_report_file(job, "self-check.jpg").is_file() and len(report.figures) > 1
    assert Subspace.load_default("stylegan").hash == expected_hash
    assert Subspace.load(job_service.get_model_path(job, TRY_ON_TAB)).hash == expected_hash
    assert b"the earlier fit" in read_directory_tree(stylegan.get_subspace_path().parent).values()


def test_failed_checkpoint_download_stops_the_job_and_keeps_its_uploads(stylegan_job, hub, monkeypatch):
    monkeypatch.delenv(CHECKPOINT_VARIABLE)
    monkeypatch.delenv("EYEFORGE_MODELS", raising=False)
    job = run_in_process(stylegan_job)
    assert job.state is JobState.STOPPED and "Hub did not serve" in job.message and hub.requests
    assert len(read_directory_tree(job.input_directory)) == 5


def test_stylegan_duration_is_estimated_without_a_download(job_service, hub, monkeypatch):
    monkeypatch.setattr(
        stylegan_fit,
        "build_python_command",
        lambda *arguments: [sys.executable, "-c", NARROW_NETWORKS_SCRIPT, *arguments],
    )
    estimate = job_service.get_allowed_job_type("stylegan").estimate_duration({"count": "48"})
    assert re.match(r"A fit on 48 faces takes about \d+ minutes? here", estimate) and not hub.requests


def test_stylegan_fit_that_fails_validation_keeps_its_uploads_and_installs_nothing(
    job_service, stylegan_job, monkeypatch
):
    monkeypatch.setattr(validation, "MIN_DETECTION_RATE", 1.1)
    uploads = read_directory_tree(stylegan_job.input_directory)
    job = run_in_process(stylegan_job)
    assert job.state is JobState.STOPPED and "validation faces" in job.message
    assert job_service.get_report_file(job, "self-check.jpg").is_file()
    assert read_directory_tree(job.input_directory) == uploads
    assert not stylegan.get_subspace_path().exists() and not job.result_directory.exists()
    assert not read_directory_tree(job.work_directory / "latents")
    job.cancel()
    assert set(read_directory_tree(job.directory)) == {"job.json", "log.txt", "cancelled"}
