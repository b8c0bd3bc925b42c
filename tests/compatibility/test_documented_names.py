"""Every Python name, command, option and variable that the manual showed at commit 20ccd2c still exists."""

import dataclasses
import inspect
from pkgutil import resolve_name

import pytest
import typer.main

import eyeseg
import glasses
from benchmarks.harness import ROOT
from eyeforge.cli import app

# Each callable's leading parameters in order, then after "*" those that the manual shows only as keywords.
SIGNATURES = {
    "glasses:TryOn": "engine subspace landmarker",
    "glasses:TryOn.prepare": "self photo face pd_mm keep_glasses",
    "glasses:TryOn.product_shot": "self design width yaw pitch",
    "glasses:TryOn.match": "self picture",
    "glasses:TryOn.with_sizes": "self design",
    "glasses:TryOn.report": "self design",
    "glasses:TryOn.resolve": "self design",
    "glasses:TryOn.export": "self design",
    "glasses:Fitting.render": "self design",
    "glasses:Fitting.report": "self design",
    "glasses:Fitting.resolve": "self design",
    "glasses:Fitting.close_up": "self side",
    "glasses:Fitting.compare": "self designs",
    "glasses:Design": "* controls axes material colour rim lens tint darkness prescription subspace shape arm_mm",
    "glasses:Design.load": "",
    "glasses:Design.save": "self",
    "glasses:Prescription": "right left index",
    "glasses:Subspace.load": "",
    "glasses:Subspace.save": "self",
    "glasses:fit_subspace": "templates engine faces axes",
    "glasses:from_link": "",
    "glasses:to_link": "",
    "glasses.landmarks:Landmarker.detect": "self",
    "glasses.landmarks:Landmarker.landmarks": "self",
    "glasses.stylegan:estimate_fit": "",
    "glasses.stylegan:fit": "",
    "glasses.stylegan:load": "",
    "eyeseg:Eye": "* gaze_right_deg pupil_mm",
    "eyeseg:render_eye": "",
    "eyeseg:render_folder": "",
    "eyeseg:measure": "",
    "eyeseg:preset": "",
    "eyeseg:Plan": "* seeds",
    "eyeseg:Dataset.open": "",
    "eyeseg:Segmenter.load": "",
    "eyeseg:Segmenter.segment": "self image",
    "eyeseg:Translator.load": "",
    "eyeseg:Translator.translate": "self image mask",
    "eyeseg:Translator.translate_fully": "self image mask",
    "eyeseg:translate_all": "* crop on_progress on_message",
    "eyeseg:train": "synthetic real unlabelled folder * on_progress on_message",
    "eyeseg:train_within": "synthetic real folder start minutes * on_progress on_message",
    "eyeseg:train_segmenter": "* on_progress on_message",
    "eyeseg:evaluate": "synthetic real unlabelled test folder * on_progress on_message",
}
ERROR_BASES = {
    "InputError": "EyeforgeError",
    "LimitError": "InputError",
    "FaceError": "InputError",
    "ModelError": "EyeforgeError",
    "OutputError": "EyeforgeError",
    "TrainingError": "EyeforgeError",
}
OPTIONS = {
    "serve": "--public --host --port --examples",
    "tryon": "-o --set --engine --subspace --face --keep-glasses --like",
    "design": "-o --like --photo --pd --design --sizes --link",
    "compare": "-o",
    "export": "-o",
    "fit": "-o --engine --faces --count --axes",
    "publish": "--public --update --license --data",
    "render-eyes": "-n -o --size --seed",
    "translate": "-o --model --crop --masks --classes --predict-missing --seed --check --device",
    "train": "-o --synthetic --real --unlabelled --start --preset --minutes --steps --resume --off --set "
    "--synthetic-classes --real-classes",
    "train-segmenter": "-o",
    "evaluate tryon": "-o --engine --set --no-initialize --no-blend",
    "evaluate eyes": "-o --synthetic --real --test --unlabelled --preset --set --steps --segmenter-steps --seeds "
    "--segmenter-size --ablations --ablation-steps --no-frechet",
}
DESIGN_VALUES = {
    **dict.fromkeys(("size", "height", "roundness", "squareness", "cat_eye", "thickness"), "-1 1"),
    **dict.fromkeys(("axis1", "axis16"), "-6 6"),
    **dict.fromkeys(("power", "power_right", "power_left"), "-12 +8 -2,25 plano"),
    **dict.fromkeys(("colour", "tint"), "brown #8a2f3b"),
    "material": "gloss matte tortoise crystal gold silver gunmetal",
    "rim": "full half rimless browline double_bridge",
    "lens": "clear tinted gradient mirror",
    "darkness": "0 1",
    "index": "1.49 1.9",
}
TRAINING_SETTINGS = (
    "size width discriminator_width synthetic_discriminator_width masks adversarial cycle gradient style agreement "
    "structure most_stretch looks surround least_squares log_tone augment batch learning_rate average_decay "
    "mixed_precision steps validate_every seed"
)
TRAINING_SWITCHES = "adversarial cycle gradient style agreement structure image pair semantic masks"
VARIABLES = "EXAMPLES HOME MODELS DEVICE E4E STYLEGAN_SUBSPACE"


def find_command(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    return command


@pytest.mark.parametrize("name", SIGNATURES)
def test_callable_keeps_its_parameters(name):
    positional, _, keywords = (part.split() for part in SIGNATURES[name].partition("*"))
    parameters = list(inspect.signature(resolve_name(name)).parameters)
    assert parameters[: len(positional)] == positional and set(keywords) <= set(parameters)


@pytest.mark.parametrize("name", ERROR_BASES)
def test_error_keeps_its_base_class(name):
    error_class = resolve_name(f"eyebase.errors:{name}")
    assert issubclass(error_class, resolve_name(f"eyebase.errors:{ERROR_BASES[name]}"))
    assert issubclass(error_class, glasses.EyeforgeError)


@pytest.mark.parametrize("name", OPTIONS)
def test_command_keeps_its_options(name):
    options = {
        option for parameter in find_command(name).params for option in parameter.opts + parameter.secondary_opts
    }
    assert set(OPTIONS[name].split()) <= options


def test_tryon_results_keep_their_attributes(models, fitting):
    result = fitting.render(glasses.Design())
    assert result.labels.shape == result.image.shape[:2] and callable(result.save)
    assert (fitting.face_count, fitting.own_glasses) == (1, "none")
    assert fitting.report(glasses.Design()).lines() and not models.lacks
    assert "smallest_side" in resolve_name("glasses.landmarks:Landmarker").__annotations__


@pytest.mark.parametrize("name", DESIGN_VALUES)
def test_design_setting_keeps_its_values(name, tmp_path):
    for value in DESIGN_VALUES[name].split():
        path = tmp_path / f"{value}.json"
        find_command("design").main(["--set", f"{name}={value}", "-o", str(path)], standalone_mode=False)
        assert glasses.Design.load(path).shape


def test_training_keeps_its_settings_presets_and_switches():
    fields = {field.name for field in dataclasses.fields(resolve_name("eyeseg.settings:Settings"))}
    assert set(TRAINING_SETTINGS.split()) <= fields
    assert eyeseg.preset("paper") != eyeseg.preset("compact")
    for switch in TRAINING_SWITCHES.split():
        assert eyeseg.preset("compact", [switch]) != eyeseg.preset("compact") or switch == "style"


def test_environment_variables_are_still_read():
    packages = "eyeforge", "glasses", "eyeseg", "eyebase"
    source = "".join(path.read_text() for package in packages for path in (ROOT / package).rglob("*.py"))
    assert not [name for name in VARIABLES.split() if f'"EYEFORGE_{name}"' not in source]
