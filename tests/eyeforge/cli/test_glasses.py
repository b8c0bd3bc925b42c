"""The `tryon`, `design`, `compare`, `export` and `fit` commands."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import glasses
from benchmarks.harness import ROOT
from eyeforge.cli import main
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY
from tests.support.export_measurement import measure_svg


@pytest.fixture
def run_cli(monkeypatch):
    """A function that runs the command line in-process, and returns its exit status or its error message."""

    def run_main(*arguments):
        monkeypatch.setattr(sys, "argv", ["eyeforge", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code

    return run_main


def test_tryon_output_equals_api_output(run_cli, fitting, portrait_file, tmp_path):
    glasses.Design({"cat_eye": 0.8}, material="tortoise").save(tmp_path / "design.json")
    options = "--design", tmp_path / "design.json", "--set", "size=0.5"
    assert run_cli("tryon", portrait_file, "-o", tmp_path / "out.png", *options) == 0
    expected = fitting.render(glasses.Design({"cat_eye": 0.8, "size": 0.5}, material="tortoise")).image
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out.png")), expected)


def test_tryon_output_is_upright_and_has_no_exif(run_cli, portrait, tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "SecretCam"
    Image.fromarray(portrait[:600]).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "me.jpg", exif=exif)
    assert run_cli("tryon", tmp_path / "me.jpg", "-o", tmp_path / "out.jpg") == 0
    with Image.open(tmp_path / "out.jpg") as result:
        assert (result.size, dict(result.getexif())) == ((640, 600), {})


def test_tryon_continues_after_invalid_photo(run_cli, portrait, tmp_path, capsys):
    (tmp_path / "a.jpg").write_text("not a picture")
    (tmp_path / "._c.JPG").write_text("macOS metadata")
    Image.new("RGB", (200, 200)).save(tmp_path / "b.png")
    for name in ("c.JPG", "c.avif"):
        Image.fromarray(portrait).save(tmp_path / name)
    assert run_cli("tryon", tmp_path, "-o", tmp_path / "out") == 1
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"c.JPG", "c-2.jpg"}
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("a.jpg is not a picture") and second.startswith("No face was found in b.png")


def test_tryon_never_overwrites_its_photo(run_cli, portrait_file, tmp_path):
    photo = shutil.copy(portrait_file, tmp_path / "me.png")
    (tmp_path / "link").symlink_to(tmp_path)
    for output_path in (photo, tmp_path, tmp_path / "link"):
        assert "would overwrite" in run_cli("tryon", photo, "-o", output_path)
    assert photo.read_bytes() == portrait_file.read_bytes()


@pytest.mark.parametrize(
    ("command", "input_name", "output_name"),
    [
        ("tryon me.png --like frame.png", "frame.png", "frame.png"),
        ("tryon me.png --like frame.png", "frame.png", "missing/../frame.png"),
        ("tryon me.png --design design.json", "design.json", "link.png"),
        ("tryon me.png --subspace mine.safetensors", "mine.safetensors", "link.png"),
        ("design --design design.json --set size=1", "design.json", "design.json"),
        ("design --like frame.png", "frame.png", "link.json"),
        ("design --photo me.png", "me.png", "link.json"),
        ("design --subspace mine.safetensors", "mine.safetensors", "link.json"),
        ("compare me.png design.json", "design.json", "link.png"),
        ("compare me.png design.json --subspace mine.safetensors", "mine.safetensors", "link.png"),
        ("export design.json", "design.json", "link.svg"),
        ("export design.json --subspace mine.safetensors", "mine.safetensors", "link.svg"),
        ("fit frames", "frames/round.png", "link.safetensors"),
        ("fit frames --faces .", "me.png", "link.safetensors"),
        ("fit frames --engine stylegan", "frames/fit-check.jpg", "frames/fit.safetensors"),
        ("evaluate tryon frames", "frames/round.png", "link.json"),
        ("evaluate tryon frames --subspace mine.safetensors", "mine.safetensors", "link.json"),
    ],
)
def test_command_never_overwrites_an_input(
    run_cli, models, portrait_file, tmp_path, monkeypatch, command, input_name, output_name
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()
    shutil.copy(portrait_file, "me.png")
    for source, target in (("round.png", "frames"), ("oval.png", "frames/fit-check.jpg"), ("round.png", "frame.png")):
        shutil.copy(BUILTIN_TEMPLATE_DIRECTORY / source, target)
    glasses.Design().save("design.json")
    models.subspace.save("mine.safetensors")
    if output_name.startswith("link"):
        (tmp_path / output_name).hardlink_to(input_name)
    original = (tmp_path / input_name).read_bytes()
    assert f"would overwrite the input {input_name}" in str(run_cli(*command.split(), "-o", output_name))
    assert (tmp_path / input_name).read_bytes() == original


def test_result_save_never_overwrites_its_photo(models, portrait_file, tmp_path):
    photo = shutil.copy(portrait_file, tmp_path / "me.png")
    fitting = models.prepare(photo)
    for result in (fitting.render(), fitting.close_up().render()):
        with pytest.raises(glasses.EyeforgeError, match="would overwrite"):
            result.save(photo)
    assert photo.read_bytes() == portrait_file.read_bytes()


def test_fit_reports_and_skips_unusable_images(run_cli, tmp_path, capsys):
    for name in ("round", "hexagon", "aviator"):
        shutil.copy(BUILTIN_TEMPLATE_DIRECTORY / f"{name}.png", tmp_path)
    (tmp_path / "a.jpg").write_text("not an image")
    Image.new("RGB", (200, 200), "white").save(tmp_path / "blank.png")
    assert run_cli("fit", tmp_path, "-o", tmp_path / "mine.safetensors", "--axes", 2) == 1
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines()] == ["a.jpg", "blank.png"]
    subspace = glasses.Subspace.load(tmp_path / "mine.safetensors")
    assert set(subspace.template_coordinates) == {"round", "hexagon", "aviator"}
    with pytest.warns(UserWarning, match=r"Skipped: (a\.jpg|blank\.png)") as warnings:
        assert glasses.fit_subspace(tmp_path, axes=2).hash == subspace.hash
    assert len(warnings) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "sise=1"], "no control called 'sise'"),
        (["--set", "size"], "has no value"),
        (["--engine", "magic"], "no engine called"),
        (["--subspace", "nowhere.safetensors"], "Cannot open the subspace"),
        (["--pd", "10"], "45 to 80"),
    ],
)
def test_invalid_option_gives_one_line_error(run_cli, portrait_file, tmp_path, options, message):
    error_message = run_cli("tryon", portrait_file, "-o", tmp_path / "out", *options)
    assert message in error_message and "\n" not in error_message
    assert not (tmp_path / "out").exists()


def test_matched_design_is_saved_linked_exported_and_compared(run_cli, models, portrait_file, tmp_path, capsys):
    Image.fromarray(models.product_shot(glasses.Design({"roundness": 1}), yaw=0, pitch=4)).save(tmp_path / "shop.png")
    options = ["--like", tmp_path / "shop.png", "--sizes", "49□21 145", "--set", "power=\u22122,25"]
    options += ["--link", "http://a/"]
    assert run_cli("design", *options, "--photo", portrait_file, "--pd", "31/32", "-o", tmp_path / "mine.json") == 0
    sizes, fit, right_eye, _, link = capsys.readouterr().out.splitlines()
    assert sizes.startswith("49□21-145") and "for you" in fit and "96%" in right_eye
    assert "31 mm (right) and 32 mm (left)" in fit
    assert glasses.Design.load(tmp_path / "mine.json").controls["roundness"] > 0.8
    for name, design in (("file", tmp_path / "mine.json"), ("link", link)):
        assert run_cli("export", design, "-o", tmp_path / f"{name}.svg") == 0
        assert measure_svg(tmp_path / f"{name}.svg")[:2] == pytest.approx([49, 21], abs=0.1)
    assert run_cli("compare", portrait_file, tmp_path / "mine.json", link, "-o", tmp_path / "both.jpg") == 0
    assert "would overwrite" in run_cli("compare", portrait_file, link, "-o", portrait_file)
    assert "must end in .json" in run_cli("design", "-o", portrait_file)


def test_tryon_reports_existing_glasses(run_cli, fitting, tmp_path, capsys):
    fitting.render().save(tmp_path / "with-glasses.png")
    for options, notice in (([], "taken off"), (["--keep-glasses"], "still on")):
        assert run_cli("tryon", tmp_path / "with-glasses.png", "-o", tmp_path / "out", *options) == 0
        assert notice in capsys.readouterr().err


def test_tryon_accepts_subspace_from_three_templates(run_cli, portrait_file, tmp_path):
    for name in ("round", "hexagon", "aviator"):
        shutil.copy(BUILTIN_TEMPLATE_DIRECTORY / f"{name}.png", tmp_path)
    assert run_cli("fit", tmp_path, "-o", tmp_path / "mine.safetensors") == 0
    assert run_cli("tryon", portrait_file, "-o", tmp_path / "out", "--subspace", tmp_path / "mine.safetensors") == 0
    assert (tmp_path / "out" / "me.png").is_file()


def test_render_engine_imports_neither_torch_nor_gradio(portrait_file):
    program = f"import glasses, sys; glasses.TryOn().prepare({str(portrait_file)!r}).render(); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, capture_output=True, text=True)
    assert {"glasses", "torch", "gradio", "eyeseg", "eyeforge"} & set(process.stdout.split()) == {"glasses"}
