"""A wheel and the committed tree, installed into new environments. The first downloads several gigabytes."""

import shutil
import subprocess
from functools import partial

import httpx
import pytest
from uv import find_uv_bin

from benchmarks.harness import ROOT, add_photo, running_app

pytestmark = pytest.mark.slow
# Python 3.12 evaluates annotations at import, so a name that 3.14 never looks up can fail there.
IMPORT_ALL_MODULES = """
import importlib, pkgutil
for package in ("eyebase", "glasses", "eyeseg", "eyeforge"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        if module.name not in ("eyeforge.__main__", "eyeforge.ui.zerogpu"):
            importlib.import_module(module.name)
"""


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    yield
    shutil.rmtree(tmp_path)


def run_process(directory, *command):
    return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_installation(program, directory, page, portrait_file):
    directory.mkdir()
    run_eyeforge = partial(run_process, directory, program)
    run_eyeforge("tryon", portrait_file, "-o", "me.jpg")
    run_eyeforge("render-eyes", "-n", "2", "-o", "renders")
    run_eyeforge("translate", "renders", "-o", "real")
    assert (directory / "me.jpg").is_file() and len(list(directory.glob("real/*/*.png"))) == 4
    with running_app(program=[program], cwd=directory) as app:
        page.goto(app.url)
        add_photo(page, portrait_file)
        assert httpx.get(f"{app.url}/tryon/style/1", timeout=60).content.startswith(b"\xff\xd8")


@pytest.mark.parametrize("python_version", ["3.12", "3.14"])
def test_wheel_and_git_url_install(python_version, tmp_path, page, portrait_file):
    run_uv = partial(run_process, tmp_path, find_uv_bin(), "--quiet", "--system-certs")
    run_uv("venv", "--python", python_version, "env")
    run_uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    for index, package in enumerate([*tmp_path.glob("eyeforge-*.whl"), f"git+{ROOT.as_uri()}"]):
        run_uv("pip", "install", "--python", "env", package)
        run_process(tmp_path, "env/bin/python", "-c", IMPORT_ALL_MODULES)
        check_installation(tmp_path / "env/bin/eyeforge", tmp_path / str(index), page, portrait_file)
        run_uv("pip", "uninstall", "--python", "env", "eyeforge")
