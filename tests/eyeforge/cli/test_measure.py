"""The `measure` command, and `--face all`."""

import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import glasses
from eyeforge.cli import app


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_measure_prints_api_measurement(portrait_file, fitting):
    assert run_command("measure", portrait_file).stdout == f"{fitting.measure_face()}\n"


def test_measure_uses_detected_or_given_corners(card_file, card_shot, card_scene):
    detected = json.loads(run_command("measure", card_file, "--card", "--json").stdout)
    assert (detected["pd_source"], detected["pd_mm"]) == ("card", pytest.approx(card_scene.pd_mm, abs=1))
    centre = card_shot.corners_px.mean(0)
    corners = " ".join(f"{x},{y}" for x, y in centre + (card_shot.corners_px - centre) * 1.05)
    given = json.loads(run_command("measure", card_file, "--corners", corners, "--json").stdout)
    assert detected["pd_mm"] / given["pd_mm"] == pytest.approx(1.05, abs=0.01)


def test_face_all_renders_every_face(two_people, tmp_path):
    photo_path, design_path, output_path = (tmp_path / name for name in ("group.bmp", "design.json", "out.png"))
    Image.fromarray(two_people).save(photo_path)
    assert run_command("tryon", photo_path, "--face", "all", "-o", output_path).exit_code == 0
    is_changed = (np.asarray(Image.open(output_path)) != two_people).any(2)
    assert min(is_changed[:, :440].sum(), is_changed[:, 440:].sum()) > 500
    glasses.Design().save(design_path)
    with pytest.raises(glasses.EyeforgeError, match="belongs to one person"):
        run_command("compare", photo_path, design_path, "--face", "all", "--pd", "63", "-o", output_path)


def test_invalid_face_is_refused(portrait_file, tmp_path):
    result = run_command("tryon", portrait_file, "--face", "-1", "-o", tmp_path / "out.png")
    assert (result.exit_code, "got '-1'" in result.stderr) == (2, True)
