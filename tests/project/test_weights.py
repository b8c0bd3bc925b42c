"""The model files in weights/."""

from benchmarks.harness import ROOT


def test_every_shipped_model_is_small_and_has_a_card():
    models = list((ROOT / "weights").glob("*.safetensors"))
    assert len(models) == 7
    for model in models:
        assert model.stat().st_size < 10**7 and model.with_suffix(".md").is_file(), model
