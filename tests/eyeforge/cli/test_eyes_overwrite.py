"""No eye command overwrites one of its inputs."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from eyebase.errors import OutputError
from eyebase.files import WEIGHTS_DIRECTORY
from eyeforge.cli import app

TRAIN_COMMAND = "train --synthetic renders --real real --preset tiny"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, camera_directory, eye_pair, save_array):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(camera_directory / "real", "real")
    for name in "ab":
        save_array(Path(f"renders/images/{name}.png"), eye_pair[0])
        save_array(Path(f"renders/masks/{name}.png"), eye_pair[1])


def run_command(command_line):
    result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}


def assert_rejected_without_changes(command_line):
    expected = read_all_files()
    with pytest.raises(OutputError):
        run_command(command_line)
    assert read_all_files() == expected


@pytest.mark.parametrize("masks", ["out/masks", "out/masks/a.png"])
def test_translate_rejects_masks_in_its_output(masks):
    run_command("translate renders/images/a.png -o out")
    assert_rejected_without_changes(f"translate renders/images/a.png --masks {masks} -o out")


def test_translate_rejects_an_input_that_links_to_its_output():
    run_command("translate renders -o out")
    Path("renders/images/a.png").unlink()
    Path("renders/images/a.png").symlink_to(Path("out/images/a.png").absolute())
    assert_rejected_without_changes("translate renders -o out")


def test_translate_rejects_a_model_at_an_output_path():
    run_command("translate renders -o out")
    shutil.copyfile(WEIGHTS_DIRECTORY / "eye-translator-infrared.safetensors", "out/manifest.json")
    assert_rejected_without_changes("translate renders --model out/manifest.json -o out")


def test_translate_accepts_a_model_that_it_does_not_overwrite():
    Path("out").mkdir()
    model = Path(shutil.copyfile(WEIGHTS_DIRECTORY / "eye-translator-infrared.safetensors", "out/model.safetensors"))
    expected = model.read_bytes()
    for _ in range(2):
        run_command("translate renders --model out -o out")
    assert model.read_bytes() == expected


def test_translate_does_not_read_its_own_masks_beside_the_source():
    shutil.copytree("renders/images", "set/synthetic")
    run_command("translate set/synthetic -o set")
    assert "0 translated, 2 already done" in run_command("translate set/synthetic -o set")


def test_output_path_through_a_missing_directory_is_checked():
    shutil.make_archive("pairs", "zip", "renders")
    assert_rejected_without_changes("train-segmenter pairs.zip --steps 1 -o missing/../pairs.zip")
    shutil.copytree("renders/images", "unpaired")
    assert_rejected_without_changes("translate unpaired --masks renders/masks -o missing/../renders")


def test_train_rejects_to_replace_its_starting_model():
    run_command(f"{TRAIN_COMMAND} --steps 1 -o run")
    for start in ("run", "run/model.safetensors"):
        assert_rejected_without_changes(f"{TRAIN_COMMAND} --steps 2 --start {start} --resume -o run")


def test_evaluate_rejects_inputs_among_its_sample_sheets(eye_pair, save_array):
    Path("out/pieces").mkdir(parents=True)
    save_array(Path("out/samples/renders.png"), eye_pair[0])
    save_array(Path("out/samples/renders_mask.png"), eye_pair[1])
    options = "--preset tiny --steps 1 --segmenter-steps 1 --seeds 1 --no-frechet"
    assert_rejected_without_changes(
        f"evaluate eyes --synthetic renders --real real --test out/samples {options} -o out"
    )


def test_render_eyes_rejects_a_directory_that_holds_a_dataset():
    assert_rejected_without_changes("render-eyes -n 1 -o renders")
