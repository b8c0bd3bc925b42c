"""e4e and StyleGAN2 against the authors' outputs, and the loader's validation."""

import json
import runpy

import numpy as np
import pytest
import torch

from eyebase.errors import InputError, ModelError
from glasses.face.alignment import GLASSES_WINDOW
from glasses.stylegan import load
from glasses.stylegan.networks.checkpoint_layout import NetworkWidths, get_tensor_shapes
from glasses.stylegan.networks.loading import E4eNetworks
from tests.support import small_networks

pytestmark = pytest.mark.usefixtures("home")


def test_networks_match_the_reference_implementation(shared_data, tmp_path):
    directory = shared_data.parent / "e4e"
    path = tmp_path / "untrained.pt"
    published_shapes = json.loads((directory / "layout.json").read_text())
    assert get_tensor_shapes(NetworkWidths()) == {name: tuple(shape) for name, shape in published_shapes.items()}
    torch.save(runpy.run_path(str(directory / "make_checkpoint.py"))["checkpoint"](), path)
    networks = load(path, "cpu")
    expected = np.load(directory / "expected.npz")
    path.unlink()
    w = torch.from_numpy(expected["w_plus"]).reshape(1, 18, 512)
    image = networks.synthesize(w)[0]
    computed = {
        "w_plus": networks.encode(torch.from_numpy(expected["encoder_input"]).permute(2, 0, 1)[None] / 127.5 - 1),
        "w_of_z": networks.map(torch.from_numpy(expected["z"])),
        "image_every_8th": image[:, ::8, ::8],
        "image_rows_448_to_464": image[:, 448:464],
        "image_corner": image[:, -32:, -32:],
    }
    errors = {name: np.abs(value.numpy() - expected[name]).max() for name, value in computed.items()}
    errors["window"] = (
        (networks.synthesize(w, GLASSES_WINDOW)[0] - image[(..., *GLASSES_WINDOW.slices)]).abs().max().item()
    )
    assert max(errors.values()) < 1e-4, errors


@pytest.fixture(scope="module")
def random_networks():
    rng = torch.Generator().manual_seed(0)
    state = {
        name: torch.randn(shape, generator=rng) for name, shape in get_tensor_shapes(small_networks.WIDTHS).items()
    }
    state = {name: value * (0.2 if "decoder" in name else 0) for name, value in state.items()}
    return E4eNetworks(state, torch.zeros(18, 8), torch.device("cpu")), torch.randn(2, 18, 8, generator=rng)


def test_window_equals_the_crop_of_the_full_image(random_networks):
    networks, w = random_networks
    full_image = networks.synthesize(w[:1])
    rng = np.random.default_rng(0)
    edge_cases = [(0, 1, 0, 1), (1023, 1024, 1023, 1024), (0, 1024, 511, 513), (1, 4, 1, 1023)]
    for top, bottom, left, right in edge_cases + [np.sort(rng.choice(1025, (2, 2), False)).ravel() for _ in range(20)]:
        window = networks.synthesize(w[:1], (top, bottom, left, right))
        assert (window - full_image[..., top:bottom, left:right]).abs().max() < 1e-4


def test_batched_synthesis_equals_single_synthesis(random_networks):
    networks, w = random_networks
    assert torch.allclose(
        networks.synthesize(w, GLASSES_WINDOW)[1], networks.synthesize(w[1:], GLASSES_WINDOW)[0], atol=1e-4
    )


def test_invalid_shapes_and_windows_are_rejected(random_networks):
    networks, w = random_networks
    with pytest.raises(InputError, match="not a window"):
        networks.synthesize(w, (10, 10, 0, 1025))
    with pytest.raises(InputError, match="N x 18 x 8"):
        networks.synthesize(w[0])
    with pytest.raises(InputError, match="N x 3 x 256 x 256 floats"):
        networks.encode(torch.zeros(1, 3, 256, 256, dtype=torch.uint8))


def test_bfloat16_is_used_only_if_it_matches_float32(monkeypatch):
    monkeypatch.setattr("glasses.stylegan.networks.loading.has_fast_bfloat16", lambda device: True)
    state = small_networks.build_checkpoint()["state_dict"]
    assert E4eNetworks(state, torch.zeros(18, 8), torch.device("cpu"), half=True).precision == torch.bfloat16
    state["decoder.noises.noise_12"] += 300 / 2**0.5  # the same face, as a small difference of large numbers
    state["decoder.convs.11.activate.bias"] -= 300 / 2**0.5
    assert E4eNetworks(state, torch.zeros(18, 8), torch.device("cpu"), half=True).precision == torch.float32


@pytest.fixture(scope="module")
def valid_checkpoint():
    return small_networks.deduplicate_tensors(small_networks.build_checkpoint())


class CodeOnUnpickle:
    def __reduce__(self):
        return print, ("unpickled",)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda checkpoint: {"g_ema": checkpoint["state_dict"]}, "no state_dict"),
        (lambda checkpoint: checkpoint | {"state_dict": {"weight": torch.zeros(2)}}, "layer names do not match"),
        (
            lambda checkpoint: checkpoint | {"state_dict": checkpoint["state_dict"] | {"extra": torch.zeros(2)}},
            "extra is missing, unexpected",
        ),
        (lambda checkpoint: checkpoint | {"opts": {"encoder_type": "GradualStyleEncoder"}}, "encoder_type"),
        (lambda checkpoint: checkpoint | {"latent_avg": None}, "no mean latent"),
        (lambda checkpoint: checkpoint | {"opts": CodeOnUnpickle()}, "plain tensors"),
    ],
)
@pytest.mark.parametrize("is_zip", [True, False])
def test_incompatible_checkpoint_is_rejected(modify, message, is_zip, valid_checkpoint, tmp_path, capsys):
    torch.save(modify(valid_checkpoint), tmp_path / "other.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(ModelError, match=message):
        load(tmp_path / "other.pt")
    assert "unpickled" not in capsys.readouterr().out


def test_legacy_format_loads_and_truncated_or_missing_file_raises(small_checkpoint, valid_checkpoint, tmp_path):
    torch.save(valid_checkpoint, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    w = torch.full((1, 18, 8), 0.5)
    assert torch.equal(load(tmp_path / "old.pt").synthesize(w, GLASSES_WINDOW), load().synthesize(w, GLASSES_WINDOW))
    small_checkpoint.write_bytes(small_checkpoint.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="cut off"):
        load()
    with pytest.raises(ModelError, match="no checkpoint at"):
        load(tmp_path / "absent.pt")


def test_out_of_memory_raises_model_error(small_checkpoint, monkeypatch):
    def raise_out_of_memory(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")

    networks = load()
    monkeypatch.setattr(torch.nn.functional, "conv2d", raise_out_of_memory)
    with pytest.raises(ModelError, match="ran out of memory"):
        networks.synthesize(torch.zeros(1, 18, 8))
    monkeypatch.setattr("glasses.stylegan.memory.get_available_bytes", lambda: 200_000_000)
    with pytest.raises(ModelError, match=r"0\.2 GB is free"):
        load()
