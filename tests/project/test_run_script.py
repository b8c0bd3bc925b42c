"""What ./run installs for each command, recorded by a mock of uv."""

import re
import shutil
import subprocess

import pytest
from packaging.requirements import Requirement

from benchmarks.harness import ROOT

MOCK_UV = """#!/bin/sh
if [ "$2" = venv ]; then
  rm -rf .venv && mkdir -p .venv/bin
  printf '#!/bin/sh\\necho "python installer=$EYEFORGE_INSTALLER"\\n' > .venv/bin/python
  chmod +x .venv/bin/python
  touch .venv/tryon.stamp
else
  echo "$* $(grep -o '^[a-z0-9-]*' | tr '\\n' ' ')" >> installs.log
  case "$*" in *--torch-backend*) [ ! -e offline ] ;; esac
fi
"""


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for name in ("run", ".python-version", "requirements.txt", "requirements-dev.txt", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "uv").write_text(MOCK_UV)
    (tmp_path / "uv").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for name in ("UV_TORCH_BACKEND", "EYEFORGE_INSTALLER"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def run_script(checkout, arguments):
    """Return the arguments and package names of each `uv pip install` that the command ran, and its output."""
    log = checkout / "installs.log"
    log.write_text("")
    output = subprocess.run([checkout / "run", *arguments.split()], check=True, capture_output=True, text=True).stdout
    return [line.split() for line in log.read_text().splitlines()], output


def read_requirements(name):
    lines = (line.partition("#")[0].strip() for line in (ROOT / name).read_text().splitlines())
    return [Requirement(line) for line in lines if line]


@pytest.mark.parametrize("arguments", ["", "--port 1", "tryon me.jpg -o stylegan.jpg", "fit a -o b", "train --help"])
def test_a_render_command_does_not_install_pytorch(checkout, arguments):
    (packages,), output = run_script(checkout, arguments)
    assert "numba" in packages and not {"torch", "torchvision", "accelerate"} & set(packages)
    assert f"installer={checkout}/run" in output
    assert run_script(checkout, arguments)[0] == []


@pytest.mark.parametrize("arguments", ["translate a", "tryon a --engine stylegan", "fit --engine=stylegan", "install"])
def test_other_commands_install_the_machines_build_of_pytorch(checkout, arguments):
    (base, pytorch), output = run_script(checkout, arguments)
    assert "--torch-backend auto" in " ".join(pytorch) and str(checkout / "requirements.lock") in pytorch
    assert {requirement.name for requirement in read_requirements("requirements.txt")} <= {*base, *pytorch}
    assert str(checkout) not in output


def test_the_default_build_is_installed_if_pytorchs_index_fails(checkout):
    (checkout / "offline").touch()
    (_, _, fallback), _ = run_script(checkout, "install")
    assert "torch" in fallback and "--torch-backend" not in fallback
    assert run_script(checkout, "install")[0] == []


@pytest.mark.parametrize("name", ["requirements.lock", ".python-version"])
def test_a_changed_lock_file_or_python_is_installed(checkout, name):
    run_script(checkout, "tryon")
    (checkout / name).write_text("changed")
    assert len(run_script(checkout, "tryon")[0]) == 1


def test_the_lock_file_pins_every_requirement_and_names_no_index_or_cuda_library():
    pins = {pin.name: next(iter(pin.specifier)).version for pin in read_requirements("requirements.lock")}
    for requirement in read_requirements("requirements.txt") + read_requirements("requirements-dev.txt"):
        assert pins[requirement.name] in requirement.specifier
    assert not re.search(r"://|nvidia|cuda", (ROOT / "requirements.lock").read_text())
