"""Files that commit 20ccd2c saved open whole. These tests use only the public interface."""

import hashlib
import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from safetensors.numpy import load_file
from typer.testing import CliRunner

import eyeseg
import glasses
from benchmarks.harness import running_app
from eyeforge.cli import app

FIXTURES = Path(__file__).with_name("version1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
OWNER_COOKIE = {"name": "eyeforge-owner", "value": "0123456789abcdef0123456789abcdef"}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A writable copy of the fixtures, as the working directory."""
    directory = shutil.copytree(FIXTURES, tmp_path / "stored")
    monkeypatch.chdir(directory)
    return directory


def run_command(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def read_first_render(kind):
    with zipfile.ZipFile(FIXTURES / "renders.zip") as archive:
        return np.asarray(Image.open(io.BytesIO(archive.read(f"{kind}/000000.png"))))


def assert_contains(actual, expected):
    """Assert that the JSON value `actual` has every key of `expected`, recursively, with equal values."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


def test_design_keeps_every_field(models, tmp_path):
    design = glasses.Design.load(FIXTURES / "design.json")
    design.save(tmp_path / "saved.json")
    original = json.loads((FIXTURES / "design.json").read_text())
    del original["version"]
    assert_contains(json.loads((tmp_path / "saved.json").read_text()), original)
    assert design.prescription == glasses.Prescription(right=-2.25, left=1.5, index=1.67)
    assert EXPECTED["design_marking"] in models.report(design).lines()[0]


def test_link_holds_the_design_without_its_prescription(tmp_path):
    original = json.loads((FIXTURES / "design.json").read_text())
    del original["prescription"]
    (tmp_path / "design.json").write_text(json.dumps(original))
    assert glasses.from_link((FIXTURES / "link.txt").read_text()) == glasses.Design.load(tmp_path / "design.json")


@pytest.mark.parametrize("name", ["subspace.safetensors", "subspace-stylegan.safetensors"])
def test_subspace_keeps_every_tensor(name, tmp_path):
    glasses.Subspace.load(FIXTURES / name).save(tmp_path / name)
    saved = load_file(tmp_path / name)
    for key, tensor in load_file(FIXTURES / name).items():
        np.testing.assert_array_equal(saved[key], tensor)


def test_subspace_gives_the_same_frame():
    design = glasses.TryOn(subspace=FIXTURES / "subspace.safetensors").resolve(glasses.Design(axes=[1.0, -0.5]))
    assert design.subspace == EXPECTED["subspace"]["hash"]
    np.testing.assert_allclose(design.shape.millimetres, EXPECTED["subspace"]["millimetres"], atol=0.011)


def test_translator_keeps_every_weight_and_translates():
    translator = eyeseg.Translator.load(FIXTURES / "run", "cpu")
    weights = translator.generator.state_dict()
    for key, tensor in load_file(FIXTURES / "run/model.safetensors").items():
        np.testing.assert_allclose(weights[key].float().numpy(), tensor, rtol=0.01, atol=1e-6)  # bfloat16 on some CPUs
    image, mask = translator.translate(read_first_render("images"), read_first_render("masks"))
    assert image.shape == mask.shape == (72, 96) and set(np.unique(mask)) == {0, 1, 2, 3}


def test_segmenter_gives_the_same_mask():
    mask = eyeseg.Segmenter.load(FIXTURES / "segmenter.safetensors").segment(read_first_render("images"))
    expected = np.asarray(Image.open(FIXTURES / "segmenter-output.png"))
    assert expected.any() and (mask == expected).mean() > 0.99


def test_training_run_resumes(stored):
    earlier_log = (stored / "run/log.jsonl").read_text()
    run_command("train --synthetic renders.zip --real camera --resume --steps 12 -o run")
    log = (stored / "run/log.jsonl").read_text()
    assert log.startswith(earlier_log) and json.loads(log.splitlines()[-1])["step"] == 12


def test_translation_continues_and_keeps_its_manifest(stored):
    # An output directory is bound to its source's absolute path, which the copy has changed.
    state_path = stored / "translated/.progress/run.json"
    source_hash = hashlib.sha256(bytes((stored / "renders.zip").resolve())).hexdigest()
    state_path.write_text(json.dumps(json.loads(state_path.read_text()) | {"source": source_hash}))
    (stored / "translated/images/000005.png").unlink()

    run_command("translate renders.zip --model run --seed 5 -o translated")

    manifest, original = (json.loads((root / "translated/manifest.json").read_text()) for root in (stored, FIXTURES))
    assert_contains(manifest, {key: original[key] for key in ("model", "model_sha256", "crop", "seed", "classes")})
    assert [eye["name"] for eye in manifest["eyes"]] == [eye["name"] for eye in original["eyes"]]
    for eye, original_eye in zip(manifest["eyes"][:5], original["eyes"][:5], strict=True):
        assert_contains(eye, original_eye)
        for kind in ("images", "masks"):
            path = f"translated/{kind}/{eye['name']}.png"
            assert (stored / path).read_bytes() == (FIXTURES / path).read_bytes()
    assert (stored / "translated/images/000005.png").is_file()


def test_jobs_are_listed_resumed_and_downloaded(stored, page, monkeypatch):
    monkeypatch.setenv("EYEFORGE_HOME", str(stored / "home"))
    with running_app() as server:
        page.context.add_cookies([OWNER_COOKIE | {"url": server.url}])
        page.goto(server.url)
        page.get_by_role("tab", name="Train").click()
        cards = {state: page.locator(f"[data-id='{job_id}']") for state, job_id in EXPECTED["jobs"].items()}
        expect(cards["done"]).to_contain_text("In use", timeout=60_000)
        expect(cards["cancelled"]).to_contain_text("Cancelled")
        expect(cards["stopped"]).to_contain_text("The job was killed")
        cards["stopped"].get_by_role("button", name="Resume").click()
        for state in ("queued", "stopped"):
            expect(cards[state]).to_have_attribute("data-state", "done", timeout=120_000)
        with page.expect_download() as download:
            cards["done"].get_by_role("link", name="Download").click()
        (original,) = (FIXTURES / "home").rglob("result/subspace.safetensors")
        assert Path(download.value.path()).read_bytes() == original.read_bytes()
