"""`translate_all`: outputs, manifest, resuming, and sharing a run between processes."""

import json
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from eyebase.errors import InputError, OutputError
from eyeforge.cli import app
from eyeseg import Dataset, Eye, render_eye, translate_all
from eyeseg.inference import batch
from eyeseg.inference.archive import write_directory_archive, write_translation_archive
from eyeseg.inference.manifest import build_header


def read_manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


def read_png_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.glob("*/*.png")}


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def reference_output(renders_directory, translator, tmp_path_factory):
    """The output directory of an uninterrupted run."""
    directory = tmp_path_factory.mktemp("reference_output")
    translate_all(Dataset.open(renders_directory), translator, directory)
    return directory


def test_outputs_keep_their_names_and_the_manifest_records_them(reference_output, renders_directory, translator):
    assert read_png_files(reference_output).keys() == read_png_files(renders_directory).keys()
    record = read_manifest(reference_output)
    assert (record["version"], record["model"], record["model_sha256"]) == (1, "infrared", translator.sha256)
    eye = record["eyes"][0]
    mask = np.array(Image.open(reference_output / "masks/000000.png"))
    assert (eye["name"], eye["mask"], eye["size"]) == ("000000", "given", [128, 96])
    assert eye["after"]["pupil"]["centre"] == pytest.approx(np.argwhere(mask == 3).mean(axis=0)[::-1], abs=0.01)


def test_invalid_items_are_reported_and_skipped(renders_directory, translator, save_array, tmp_path):
    source = shutil.copytree(renders_directory, tmp_path / "in")
    (source / "masks/000001.png").unlink()
    save_array(source / "masks/000002.png", np.zeros((9, 9), np.uint8))
    save_array(source / "masks/000003.png", np.full((96, 128, 3), (255, 0, 255), np.uint8))
    save_array(source / "masks/000004.png", np.zeros((96, 128), np.uint8))
    (source / "images/000005.png").write_bytes((source / "images/000005.png").read_bytes()[:200])
    shutil.copy(source / "images/000006.png", source / "images/000006.tif")
    messages = []
    summary = translate_all(Dataset.open(source), translator, tmp_path / "out", on_message=messages.append)
    causes = ["has no mask", "is 9 x 9", "#ff00ff", "closed", "damaged", "same name"]
    for index, (message, cause) in enumerate(zip(messages, causes, strict=True), start=1):
        assert f"00000{index}" in message and cause in message
    assert (summary.translated, summary.skipped) == (7, 6)
    assert [eye["error"] for eye in read_manifest(tmp_path / "out")["eyes"] if "error" in eye] == messages
    second_summary = translate_all(Dataset.open(source), translator, tmp_path / "out", predict_missing=True)
    assert (second_summary.translated, second_summary.predicted, second_summary.already_done) == (1, 1, 7)


def test_masks_are_predicted_for_an_unlabelled_data_set(renders_directory, translator, tmp_path):
    source = shutil.copytree(renders_directory / "images", tmp_path / "in")
    translate_all(Dataset.open(source), translator, tmp_path / "out")
    assert [eye["mask"] for eye in read_manifest(tmp_path / "out")["eyes"]] == ["predicted"] * 12


def test_interrupted_run_resumes(renders_directory, translator, reference_output, tmp_path, monkeypatch):
    def interrupt(progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(batch, "_CHUNK_SIZE", 4)
    thread_count = torch.get_num_threads()
    with pytest.raises(KeyboardInterrupt):
        translate_all(Dataset.open(renders_directory), translator, tmp_path, on_progress=interrupt)
    done_count = len(read_manifest(tmp_path)["eyes"])
    with (tmp_path / ".progress/journal.jsonl").open("a") as log_file:
        log_file.write('{"name": "0000')
    (tmp_path / "masks/000000.png").unlink()
    summary = translate_all(Dataset.open(renders_directory), translator, tmp_path)
    assert 1 <= done_count <= 4 and summary.already_done == done_count - 1 and torch.get_num_threads() == thread_count
    assert read_png_files(tmp_path) == read_png_files(reference_output) and read_manifest(tmp_path) == read_manifest(
        reference_output
    )


def test_changed_input_is_translated_again(renders_directory, translator, tmp_path):
    source = shutil.copytree(renders_directory, tmp_path / "in")
    translate_all(Dataset.open(source), translator, source / "out")
    shutil.copyfile(source / "images/000001.png", source / "images/000000.png")
    summary = translate_all(Dataset.open(source, excluded_directory=source / "out"), translator, source / "out")
    assert (summary.translated, summary.already_done) == (1, 11)


def test_second_process_shares_the_work_and_acquires_a_killed_process_lock(
    renders_directory, translator, reference_output, tmp_path, monkeypatch
):
    script = (
        "import sys, eyeseg\n"
        "from eyeseg.inference import batch\n"
        "batch._CHUNK_SIZE = 4\n"
        "def block(progress):\n"
        "    if progress.done == 4: print('locked', flush=True); sys.stdin.read()\n"
        "eyeseg.translate_all(eyeseg.Dataset.open(sys.argv[1]), eyeseg.Translator.load('infrared', 'cpu'), sys.argv[2],"
        " on_progress=block)"
    )
    monkeypatch.setattr(batch, "_CHUNK_SIZE", 4)
    command = [sys.executable, "-c", script, renders_directory, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"locked"

        def kill_after_unlocked_chunks(progress):
            if progress.done == 8:
                threading.Timer(0.2, process.kill).start()

        summary = translate_all(
            Dataset.open(renders_directory), translator, tmp_path, on_progress=kill_after_unlocked_chunks
        )
    assert (summary.translated, summary.already_done) == (8, 4)
    assert read_png_files(tmp_path) == read_png_files(reference_output) and read_manifest(tmp_path) == read_manifest(
        reference_output
    )


def test_inputs_and_other_runs_are_not_overwritten(renders_directory, camera_directory, translator, reference_output):
    expected = read_png_files(renders_directory), read_png_files(reference_output)
    cases = [
        (renders_directory, renders_directory, {}),
        (renders_directory / "images", renders_directory, {}),
        (camera_directory / "real", renders_directory, {}),
        (camera_directory / "real", reference_output, {}),
        (reference_output, reference_output, {}),
        (renders_directory, reference_output, {"crop": True}),
    ]
    for source, directory, options in cases:
        with pytest.raises(OutputError):
            translate_all(Dataset.open(source), translator, directory, **options)
    assert expected == (read_png_files(renders_directory), read_png_files(reference_output))


def test_zip_member_names_cannot_escape_the_output_directory(renders_directory, translator, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        for prefix in ("../../up", f"{tmp_path}/absolute", "..\\..\\windows"):
            archive.writestr(f"{prefix}/a.png", (renders_directory / "images/000000.png").read_bytes())
            archive.writestr(f"{prefix}/a_mask.png", (renders_directory / "masks/000000.png").read_bytes())
    directory = tmp_path / "deep/er/out"
    assert translate_all(Dataset.open(tmp_path / "in.zip"), translator, directory).translated == 3
    assert {path.parent for path in tmp_path.rglob("*.png")} == {directory / "images", directory / "masks"}


def test_commands_render_train_resume_and_translate(camera_directory, tmp_path):
    run_command("render-eyes", "-n", 3, "--size", "96x64", "-o", tmp_path / "eyes")
    train_arguments = [
        "train",
        "--synthetic",
        tmp_path / "eyes",
        "--real",
        camera_directory / "real",
        "-o",
        tmp_path / "run",
    ]
    assert "2=iris, 3=pupil" in run_command(*train_arguments, "--check") and not (tmp_path / "run").exists()
    run_command(*train_arguments, "--preset", "tiny", "--steps", 2, "--off", "style", "--set", "gradient=0.5")
    run_command(*train_arguments, "--resume", "--steps", 3)
    settings = json.loads((tmp_path / "run/settings.json").read_text())["settings"]
    assert (settings["steps"], settings["style"], settings["gradient"]) == (3, 0, 0.5)
    run_command(*train_arguments[:-1], tmp_path / "tuned", "--start", tmp_path / "run", "--steps", 1)
    assert json.loads((tmp_path / "tuned/settings.json").read_text())["settings"] == settings | {"steps": 1}
    stdout = run_command("translate", tmp_path / "eyes", "-o", tmp_path / "out", "--model", tmp_path / "run", "--crop")
    assert "3 translated" in stdout and Image.open(tmp_path / "out/images/000002.png").size == (48, 48)


def convert_to_legacy_format(output_directory):
    """Remove from the run's state the keys that a legacy output directory lacks."""
    for path in (output_directory / ".progress/run.json", output_directory / ".progress/journal.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines() if line]
        for record in records:
            for key in ("geometry", "checksums", "white_levels"):
                record.pop(key, None)
            if record.get("mask") == "estimated":
                record["mask"] = "given"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def source(tmp_path, eye_pair, save_array):
    for name in "abc":
        save_array(tmp_path / f"source/images/{name}.png", eye_pair[0])
        save_array(tmp_path / f"source/masks/{name}.png", eye_pair[1])
    return tmp_path / "source"


@pytest.mark.parametrize("is_legacy_format", [False, True])
def test_outputs_of_a_failing_input_are_moved_unless_modified(source, translator, tmp_path, is_legacy_format):
    output = tmp_path / "out"
    translate_all(Dataset.open(source), translator, output)
    if is_legacy_format:
        convert_to_legacy_format(output)
    for name in ("a", "b", "never-translated"):
        (source / f"images/{name}.png").write_bytes(b"damaged")
    user_files = {"masks/b.png": b"edited", "images/never-translated.png": read_png_files(output)["images/c.png"]}
    for name, data in user_files.items():
        (output / name).write_bytes(data)
    assert translate_all(Dataset.open(source), translator, output).skipped == 3
    assert read_png_files(output).keys() == {"images/c.png", "masks/c.png", *user_files}
    assert [eye["name"] for eye in read_manifest(output)["eyes"] if "error" not in eye] == ["c"]


@pytest.mark.parametrize(
    ("has_masks", "classes", "expected_cause"), [(True, "mobius", "none is a class"), (False, None, "no mask")]
)
def test_wrong_option_on_a_later_run_loses_no_output(source, translator, tmp_path, has_masks, classes, expected_cause):
    output = tmp_path / "out"
    messages = []
    masks = (source / "masks").rename(tmp_path / "separate")
    translate_all(Dataset.open(source, masks), translator, output)
    expected = read_png_files(output)
    dataset = Dataset.open(source, masks if has_masks else None, classes)
    assert translate_all(dataset, translator, output, on_message=messages.append).skipped == 3
    assert all(expected_cause in message and ".removed" in message for message in messages)
    assert read_png_files(output / ".removed") == expected and not read_png_files(output)


def test_outputs_of_a_removed_input_are_moved_out_of_the_data_set(source, translator, tmp_path):
    output = tmp_path / "out"
    messages = []
    dataset = Dataset.open(source)
    translate_all(dataset, translator, output)
    (output / "images/user.png").write_bytes(b"user file")
    expected = read_png_files(output)
    translate_all(replace(dataset, items=dataset.items[:1]), translator, output)
    assert read_png_files(output) == expected  # a subset of the items removes nothing

    (source / "images/b.png").rename(tmp_path / "b.png")
    translate_all(Dataset.open(source), translator, output, on_message=messages.append)
    assert [eye["name"] for eye in read_manifest(output)["eyes"]] == ["a", "c"]
    assert (
        read_png_files(output / ".removed").keys()
        == expected.keys() - read_png_files(output).keys()
        == {"images/b.png", "masks/b.png"}
    )
    assert read_png_files(output) | read_png_files(output / ".removed") == expected and ".removed: 1." in messages[0]

    (tmp_path / "b.png").rename(source / "images/b.png")
    assert (
        translate_all(Dataset.open(source), translator, output).translated == 1 and read_png_files(output) == expected
    )


def test_eyes_are_translated_again_when_a_new_image_changes_the_bit_depth(
    source, eye_pair, save_array, translator, tmp_path
):
    for name in "abc":
        save_array(source / f"images/{name}.png", eye_pair[0].astype(np.uint16) * 4)
    translate_all(Dataset.open(source), translator, tmp_path / "out")
    assert translate_all(Dataset.open(source), translator, tmp_path / "out").already_done == 3
    save_array(source / "images/c.png", eye_pair[0].astype(np.uint16) * 16)
    assert translate_all(Dataset.open(source), translator, tmp_path / "out").translated == 3


def test_manifest_marks_a_pupil_from_unityeyes_json_as_estimated(
    unityeyes_directory, eye_pair, save_array, translator, tmp_path
):
    save_array(unityeyes_directory / "2_mask.png", eye_pair[1])
    for expected_count in (2, 0):
        assert (
            translate_all(Dataset.open(unityeyes_directory), translator, tmp_path / "out").translated == expected_count
        )
        assert [eye["mask"] for eye in read_manifest(tmp_path / "out")["eyes"]] == ["estimated", "given"]
        convert_to_legacy_format(tmp_path / "out")


@pytest.mark.parametrize(("options", "geometry"), [([], "keep"), (["--geometry", "adapt"], "adapt")])
def test_geometry_option_reaches_the_outputs_and_the_manifest(save_array, translator, tmp_path, options, geometry):
    image, mask = render_eye(Eye(pupil_mm=8, seed=3), (160, 120))
    save_array(tmp_path / "a_mask.png", mask)
    command = ["translate", save_array(tmp_path / "a.png", image), "--device", "cpu", "-o", tmp_path / "out"]
    run_command(*command, *options)
    assert np.array_equal(Image.open(tmp_path / "out/masks/a.png"), mask) == (geometry == "keep")
    assert read_manifest(tmp_path / "out")["geometry"] == geometry
    with pytest.raises(OutputError, match=f"geometry was different \\({geometry}, not"):
        run_command(*command, *([] if options else ["--geometry", "adapt"]))


def test_run_without_a_recorded_geometry_continues_as_adapt(source, tmp_path):
    output = tmp_path / "out"
    run_command("translate", source, "-o", output, "--geometry", "adapt")
    convert_to_legacy_format(output)
    expected = read_png_files(output)
    (output / "images/a.png").unlink()
    with pytest.raises(OutputError, match="geometry was different"):
        run_command("translate", source, "-o", output, "--geometry", "keep")
    stdout = run_command("translate", source, "-o", output)
    assert "Continuing with geometry adapt" in stdout and "1 translated, 2 already done" in stdout
    assert (
        "Skipped" not in stdout and read_png_files(output) == expected and read_manifest(output)["geometry"] == "adapt"
    )


def test_unknown_geometry_is_rejected_before_anything_is_written(source, translator, tmp_path):
    with pytest.raises(InputError, match="got 'warp'"):
        translate_all(Dataset.open(source), translator, tmp_path / "out", geometry="warp")
    assert not (tmp_path / "out").exists()


def test_on_translation_receives_each_translated_item_once(source, eye_pair, translator, tmp_path):
    (source / "masks/b.png").unlink()
    results = []
    for _ in range(2):
        translate_all(Dataset.open(source), translator, tmp_path / "out", on_translation=results.append)
    assert [result.item.name for result in results] == ["a", "c"]
    assert np.array_equal(results[0].input_image, eye_pair[0])
    assert np.array_equal(results[0].translation.image, Image.open(tmp_path / "out/images/a.png"))


def test_in_memory_archive_equals_the_archive_of_a_run(save_array, translator, tmp_path):
    image, mask = render_eye(Eye(seed=3), (160, 120))
    options = {"crop": True, "seed": 3, "geometry": "adapt"}
    save_array(tmp_path / "eye_mask.png", mask)
    translate_all(Dataset.open(save_array(tmp_path / "eye.png", image)), translator, tmp_path / "out", **options)
    write_directory_archive(tmp_path / "out", tmp_path / "expected.zip")

    translation = translator.translate_fully(image, mask, **options)
    write_translation_archive(translation, "eye", build_header(translator, **options), tmp_path / "actual.zip")

    with zipfile.ZipFile(tmp_path / "actual.zip") as actual, zipfile.ZipFile(tmp_path / "expected.zip") as expected:
        assert actual.namelist() == expected.namelist()
        for name in expected.namelist():
            assert actual.read(name) == expected.read(name)
