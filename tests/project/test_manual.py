"""The manual's examples run, in order, and its links resolve."""

import re
import shlex
import shutil

import pytest
from PIL import Image
from typer.testing import CliRunner

import eyeseg
import glasses
from benchmarks.harness import ROOT
from eyebase.files import ASSETS_DIRECTORY, WEIGHTS_DIRECTORY
from eyeforge.cli import app
from eyeseg.data.decoding import convert_to_grey
from glasses.stylegan import engine
from glasses.stylegan.fitting import pipeline, time_estimate
from tests.support import small_networks

PAGES = {
    str(path.relative_to(ROOT)): path
    for directory in (".", "docs", "weights")
    for path in (ROOT / directory).glob("*.md")
}
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Added to the commands that would take minutes or hours.
EXTRA_ARGUMENTS = {
    "render-eyes": "-n 8 --size 128x96",
    "train": "--steps 1",
    "evaluate eyes": "--preset tiny --steps 1 --segmenter-steps 1 --seeds 1 --no-frechet",
}


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory, portrait, models):
    """The files that the examples assume."""
    directory = tmp_path_factory.mktemp("reader")
    images = {"me.jpg": portrait, "photos/a.jpg": portrait, "photos/b.png": portrait[:, ::-1]}
    images["frame.jpg"] = models.product_shot(glasses.Design(), yaw=0, pitch=4)
    for index in range(8):
        image, mask = eyeseg.render_eye(eyeseg.Eye(view_mm=19, seed=index), (48, 48))
        camera = "camera" if index < 5 else "camera-test"
        images |= {f"{camera}/images/{index}.png": convert_to_grey(image) // 2, f"{camera}/masks/{index}.png": mask}
    for name, pixels in images.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / name)
    shutil.copytree(ASSETS_DIRECTORY / "templates", directory / "assets/templates")
    return directory


def create_earlier_outputs(page, directory):
    if page.endswith(("sharing.md", "eyes-evaluation.md")):
        eyeseg.render_folder(directory / "out/renders", 8, (128, 96))
        (directory / "runs/mine").mkdir(parents=True)
        shutil.copy(
            WEIGHTS_DIRECTORY / "eye-translator-infrared.safetensors", directory / "runs/mine/model.safetensors"
        )
        shutil.copy(WEIGHTS_DIRECTORY / "subspace-render.safetensors", directory / "out/mine.safetensors")


@pytest.fixture
def mocked_validation():
    with small_networks.mock_validation():
        yield


@pytest.mark.usefixtures("mocked_validation")
@pytest.mark.parametrize("page", sorted(name for name, path in PAGES.items() if EXAMPLE.search(path.read_text())))
def test_examples_run(page, example_inputs, hub, tmp_path, monkeypatch, request):
    monkeypatch.chdir(directory := shutil.copytree(example_inputs, tmp_path / "reader"))
    monkeypatch.setenv("HF_TOKEN", hub.token)
    monkeypatch.setenv("EYEFORGE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EYEFORGE_E4E", str(small_networks.write_checkpoint(tmp_path / "small.pt")))
    monkeypatch.setattr(pipeline, "get_default_config", lambda device: small_networks.TINY_CONFIG)
    monkeypatch.setattr(pipeline, "load_fit_templates", lambda templates, axes: small_networks.load_templates())
    monkeypatch.setattr(time_estimate, "measure_throughput", lambda device: time_estimate.NetworkThroughput(1, 1))
    request.addfinalizer(engine._get_engine_slot.cache_clear)
    create_earlier_outputs(page, directory)
    for language, text in EXAMPLE.findall(PAGES[page].read_text().replace("OWNER", hub.owner)):
        if language == "python":
            exec(compile(text, page, "exec"), {})
            continue
        for line in text.splitlines():
            assert line.startswith("./run ")
            extra = next((text for name, text in EXTRA_ARGUMENTS.items() if line.startswith(f"./run {name} ")), "")
            result = CliRunner().invoke(app, shlex.split(f"{line} {extra}")[1:], catch_exceptions=False)
            assert result.exit_code == 0, (line, result.output)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_resolve(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", PAGES[page].read_text())):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
