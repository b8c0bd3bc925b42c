"""The files that a fit leaves: a backup of the replaced fit, and no data from the user's faces."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from eyebase.errors import InputError, ModelError
from eyebase.files import HOME_VARIABLE, WEIGHTS_DIRECTORY, write_file
from eyeforge.cli import app
from glasses import Subspace, stylegan
from glasses.stylegan import FitConfig
from glasses.stylegan.fitting import validation
from glasses.stylegan.latent_cache import LatentCache
from tests.support import small_networks

pytestmark = pytest.mark.usefixtures("home")


def restore_fit(*arguments):
    return CliRunner().invoke(app, ["restore-fit", *map(str, arguments)], catch_exceptions=False)


def test_restore_fit_alternates_between_the_last_two_fits(small_checkpoint, small_installation, home):
    with pytest.raises(InputError, match="none to restore"):
        restore_fit()
    path = stylegan.get_subspace_path()
    earlier = Path(small_installation[HOME_VARIABLE], path.name).read_bytes()
    write_file(path, earlier)
    with small_networks.mock_validation():
        result = stylegan.fit(small_networks.load_templates()[:3], axes=3, config=FitConfig(1, 1))
    later = path.read_bytes()
    assert later != earlier and "restore-fit" in result.notes[-1]
    for expected in (earlier, later, earlier):
        restore_fit()
        assert path.read_bytes() == expected
    with pytest.raises(ModelError, match="for the render engine"):
        restore_fit(WEIGHTS_DIRECTORY / "subspace-render.safetensors")
    assert Subspace.load_default("stylegan").to_bytes() == earlier


def test_cached_latents_are_encrypted(tmp_path):
    images = np.zeros((1, 8, 8, 3), np.uint8)
    latents = np.random.default_rng(0).normal(size=(1, 512)).astype(np.float32)
    LatentCache(tmp_path, "model").get_or_encode(images, lambda _: latents)
    (path,) = tmp_path.iterdir()
    assert not any(pair.tobytes() in path.read_bytes() for pair in latents.reshape(-1, 2))
    assert np.array_equal(LatentCache(tmp_path, "model").get_or_encode(images, None), latents)


def test_fit_deletes_abandoned_latents_and_omits_user_faces_from_the_contact_sheet(
    small_checkpoint, photo, home, tmp_path, monkeypatch
):
    monkeypatch.setattr(validation, "_is_control_effective", lambda engine, cases, name: name == "size")
    monkeypatch.setattr(validation, "_is_colour_effective", lambda engine, cases: False)

    def interrupt_discovery(_):
        if any(home.glob("latents/*")):
            raise KeyboardInterrupt

    red_photo = (photo * (1, 0.7, 0.4)).astype(np.uint8)
    for name, pixels in {
        "abandoned/a": photo[:, ::-1],
        "user/a": photo,
        "user/b": red_photo,
        "user/c": red_photo,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    templates = small_networks.load_templates()
    with pytest.raises(KeyboardInterrupt):
        stylegan.fit(templates, tmp_path / "abandoned", on_progress=interrupt_discovery, config=FitConfig(1, 1))
    write_file(home / "latents" / f"{'0' * 64}.npy", b"cached by an earlier release")
    write_file(home / "latents/notes.txt", b"not a latent")

    result = stylegan.fit(templates, tmp_path / "user", config=FitConfig(1, 2))

    assert [path.name for path in home.glob("latents/*")] == ["notes.txt"]
    tiles = [
        tile
        for row in np.split(result.contact_sheet, len(result.contact_sheet) // 128)
        for tile in np.split(row, 5, axis=1)
    ]
    user_tile, generated_tile = tiles[:2]
    assert not np.ptp(user_tile, axis=2).any() and np.median(user_tile) == 220 and (user_tile[30:] < 60).any()
    generated_colour = np.median(generated_tile, (0, 1))
    assert np.abs(np.median(tiles[7], (0, 1)) - generated_colour).max() < 8  # a control at 0
