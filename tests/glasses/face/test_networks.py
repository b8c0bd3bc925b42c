"""The face networks' PyTorch modules, ONNX graphs and training scripts."""

import copy
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.harness import ROOT
from eyebase.errors import InputError, ModelError
from glasses.face.inference import read_weights, run_network
from glasses.face.networks import OccluderNetwork, ParserNetwork, RemoverNetwork, load_network
from glasses.face.occlusion.channels import OCCLUDER_WEIGHTS_PATH
from glasses.face.parser.preprocessing import PARSER_WEIGHTS_PATH
from glasses.face.removal.channels import REMOVER_WEIGHTS_PATH
from scripts import train_parser, train_remover
from scripts.replay import ReplayBuffer
from scripts.training import BatchNormNetwork
from scripts.wearers.effects import CLEAR_LENS_EFFECTS, DARK_LENS_EFFECTS
from scripts.wearers.examples import generate_wearers
from scripts.wearers.faces import load_portraits

INFERENCE_SCRIPT = """
import os, sys
import numpy as np, psutil
from glasses.face.inference import run_network
from glasses.face.removal.channels import REMOVER_WEIGHTS_PATH

inputs = np.ones((8, 128, 320), np.float32)
thread_count = psutil.Process().num_threads()
expected = run_network(REMOVER_WEIGHTS_PATH, inputs)
assert psutil.Process().num_threads() == thread_count
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "torch" not in sys.modules
if os.fork() == 0:
    sys.exit(not np.array_equal(run_network(REMOVER_WEIGHTS_PATH, inputs), expected))
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize(
    ("network_class", "weights_path", "input_shape"),
    [
        (ParserNetwork, PARSER_WEIGHTS_PATH, (3, 128, 320)),
        (ParserNetwork, PARSER_WEIGHTS_PATH, (3, 128, 128)),
        (RemoverNetwork, REMOVER_WEIGHTS_PATH, (8, 128, 320)),
        (OccluderNetwork, OCCLUDER_WEIGHTS_PATH, (3, 128, 256)),
    ],
)
def test_onnx_graph_matches_pytorch_module(network_class, weights_path, input_shape):
    inputs = np.random.default_rng(0).standard_normal(input_shape, np.float32)
    expected = load_network(network_class, weights_path)(torch.from_numpy(inputs)[None])[0]
    np.testing.assert_allclose(run_network(weights_path, inputs), expected, atol=1e-3)


def test_inference_starts_no_thread_disables_telemetry_and_survives_fork(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    subprocess.run([sys.executable, "-c", INFERENCE_SCRIPT], cwd=ROOT, check=True, timeout=120)


def test_truncated_weights_raise_model_error(tmp_path):
    (tmp_path / "parser.safetensors").write_bytes(b"cut")
    with pytest.raises(ModelError, match=r"parser\.safetensors is missing or damaged"):
        read_weights(tmp_path / "parser.safetensors")


def test_missing_graph_raises_model_error(tmp_path):
    weights_path = tmp_path / "remover.safetensors"
    shutil.copyfile(REMOVER_WEIGHTS_PATH, weights_path)
    with pytest.raises(ModelError, match=r"remover\.onnx is missing or damaged"):
        run_network(weights_path, np.zeros((8, 128, 320), np.float32))


@pytest.fixture(scope="module")
def portraits(portrait_file):
    return load_portraits(portrait_file.parent, portrait_file.name)


@pytest.fixture
def small_groups(monkeypatch, portraits):
    """Make both training scripts use `portraits` and groups of two examples."""
    for script in (train_parser, train_remover):
        monkeypatch.setattr(script, "load_portraits", lambda *_: portraits)
        monkeypatch.setattr(script, "_GROUP_SIZE", 2)


def test_training_uses_only_cc0_faces_by_default(portrait_file):
    with pytest.raises(InputError, match="faker_"):
        train_remover.main(portrait_file.parent, portrait_file.parent / "run")


@pytest.mark.parametrize("effect", list(dict(CLEAR_LENS_EFFECTS + DARK_LENS_EFFECTS)))
def test_effect_changes_the_image_with_glasses_and_not_the_target(effect, wearer_window):
    window = copy.deepcopy(wearer_window)
    for seed in range(3):
        effect(window, np.random.default_rng(seed))
    assert np.array_equal(window.original, wearer_window.original) and window.image.dtype == np.float32
    assert 0.01 < np.abs(window.image - wearer_window.image).max() < 2
    assert (window.frame + window.lens).max() < 1.01


@pytest.fixture(scope="module")
def wearer_window(portraits):
    return next(generate_wearers(portraits, np.random.default_rng(0), is_for_removal=True))[0]


def test_replayed_batch_depends_only_on_its_step():
    def create_buffer():
        return ReplayBuffer(lambda rng: rng.random((3, 1, 2, 8)), 3, 2, 1.5, 0)

    continued = create_buffer()
    batches = [continued.sample_batch(step, 4) for step in range(120)]  # more groups than the buffer holds
    assert torch.equal(create_buffer().sample_batch(119, 4), batches[119])
    assert batches[0].shape == (2, 1, 2, 4) and not torch.equal(batches[0], batches[1])


def test_unfolding_batch_norm_preserves_the_loss(portraits, small_groups):
    images, labels = torch.from_numpy(train_parser.create_group(portraits, np.random.default_rng(1))).split(3, 1)
    folded = load_network(ParserNetwork, PARSER_WEIGHTS_PATH)
    unfolded = BatchNormNetwork(ParserNetwork(), load_file(PARSER_WEIGHTS_PATH), images).network
    actual, expected = (train_parser.compute_loss(images, labels, network(images)) for network in (unfolded, folded))
    assert actual.item() == pytest.approx(expected.item(), rel=0.02)


def test_parser_training_continues_from_the_shipped_weights(small_groups, tmp_path):
    train_parser.main(tmp_path, tmp_path / "run", 1, 1, start=PARSER_WEIGHTS_PATH)
    shipped = load_file(PARSER_WEIGHTS_PATH)
    trained = load_file(tmp_path / "run" / PARSER_WEIGHTS_PATH.name)
    assert trained.keys() == shipped.keys() and not torch.equal(trained["head.weight"], shipped["head.weight"])


def test_remover_training_resumes_and_writes_loadable_weights(small_groups, tmp_path, capsys):
    for step_count in (1, 1, 2):
        train_remover.main(tmp_path, tmp_path / "run", step_count, 1)
    assert [json.loads(line)["step"] for line in capsys.readouterr().out.splitlines()] == [1, 2]
    load_network(RemoverNetwork, tmp_path / "run" / REMOVER_WEIGHTS_PATH.name)
