import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import linalg
from typer.testing import CliRunner

import eyeseg
from eyebase.errors import InputError, OutputError
from eyebase.frechet import compute_frechet_distance
from eyeforge.cli import app
from eyeseg import Dataset, Plan, preset
from eyeseg.data.decoding import convert_to_grey
from eyeseg.evaluation import report, runner, training_sets
from eyeseg.evaluation.metrics import compute_scores
from eyeseg.evaluation.report import EvaluationResults, ExperimentResult
from eyeseg.geometry import measure
from eyeseg.networks import ritnet
from eyeseg.training.domains import load_domains

PLAN = Plan(preset("tiny", steps=4, validate_every=2), segmenter_steps=2, seeds=2)
EXPERIMENT_KEYS = ["renders", "matched", "cyclegan", "geomaskgan", "real", "geomaskgan-and-real"]


def create_test_set(directory, save_array, seeds):
    for seed in seeds:
        image, mask = eyeseg.render_eye(eyeseg.Eye(view_mm=19, seed=seed), (48, 48))
        save_array(directory / f"images/{seed}.png", convert_to_grey(image) // 3)
        save_array(directory / f"masks/{seed}.png", mask * (mask > 1))
    return Dataset.open(directory)


def read_results(output_directory):
    return json.loads((output_directory / "results.json").read_text())


def build_results(plan, seed_scores):
    experiments = plan.list_experiments(4)
    rows = [
        ExperimentResult(experiment, scores, {}) for experiment, scores in zip(experiments, seed_scores, strict=True)
    ]
    return EvaluationResults(plan, {"renders": 1, "real": 1, "unlabelled": 1, "test": 1}, rows)


@pytest.fixture(scope="module", autouse=True)
def fake_feature_extractor():
    """Use pixels as features, to avoid downloading ResNet-18."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "load_resnet_extractor", lambda _: lambda images: images[:, 16, ::4])
        yield


@pytest.fixture(scope="module", autouse=True)
def shallow_ritnet():
    """Give RITnet one level instead of four. These tests check the bookkeeping, not the scores."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ritnet, "_DEPTH", 1)
        yield


@pytest.fixture
def empty_chart(reference_evaluation, monkeypatch):
    """Skip plotting, after `reference_evaluation` has drawn the real chart."""
    monkeypatch.setattr(report, "_plot_mean_iou", lambda _: Figure(figsize=(1, 1)))


@pytest.fixture(scope="module")
def test_set(tmp_path_factory, save_array):
    return create_test_set(tmp_path_factory.mktemp("test"), save_array, range(20, 23))


@pytest.fixture(scope="module")
def reference_evaluation(training_datasets, test_set, tmp_path_factory):
    """The directory of an uninterrupted evaluation of `PLAN`."""
    output_directory = tmp_path_factory.mktemp("evaluation")
    eyeseg.evaluate(*training_datasets, test_set, output_directory, PLAN)
    return output_directory


def test_scores_match_analytic_values():
    no_sclera = np.array([[0, 0, 2, 2, 3, 3]], np.uint8), np.array([[1, 2, 2, 2, 2, 3]], np.uint8)
    no_pupil = np.array([[0, 2, 2]], np.uint8), np.array([[0, 3, 2]], np.uint8)
    closed_eye = np.array([[0]], np.uint8), np.array([[3]], np.uint8)
    assert compute_scores([no_sclera, no_pupil, closed_eye]) == pytest.approx(
        {
            "background_iou": 2 / 4,
            "sclera_iou": None,
            "iris_iou": 4 / 6,
            "pupil_iou": 1 / 3,
            "mean_iou": 1 / 2,
            "pixel_accuracy": 7 / 10,
            "pupil_error_px": 0.5,
        }
    )
    missed_pupil = np.full((3, 4), 3, np.uint8), np.zeros((3, 4), np.uint8)
    assert compute_scores([missed_pupil])["pupil_error_px"] == 5


def test_frechet_distance_matches_the_matrix_square_root_formula():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(40, 5))
    second = 1 + rng.normal(size=(30, 5)) @ rng.normal(size=(5, 5))
    first_covariance = np.cov(first.T)
    second_covariance = np.cov(second.T)
    trace = np.trace(first_covariance + second_covariance - 2 * linalg.sqrtm(first_covariance @ second_covariance))
    expected = np.square(first.mean(0) - second.mean(0)).sum() + trace
    assert compute_frechet_distance(first, second) == pytest.approx(expected.real)
    assert compute_frechet_distance(first[:3], first[:3]) == pytest.approx(0, abs=1e-9)


def test_comparisons_match_analytic_values():
    means = [0.5, 0.55, 0.6, 0.8, 0.9, 0.92]
    seed_scores = [[{"mean_iou": mean + offset, "pupil_iou": mean / 2} for offset in (-0.01, 0.01)] for mean in means]
    results = build_results(PLAN, seed_scores)
    assert results.compute_comparisons() == pytest.approx(
        {
            "gap_closed": 0.75,
            "lead_over_cyclegan": 0.2,
            "gain_with_real": 0.02,
            "error_removed": 0.2,
            "pupil_gain": 0.15,
        }
    )
    assert "| GeoMaskGAN | 0.800 ± 0.014 | 0.400 ± 0.000 |" in results.format_table()


@pytest.mark.parametrize(
    ("preset_name", "labels", "expected_classes", "expected_generator"),
    [
        ("compact", [0, 2, 3], "3 classes that the test masks label (background, iris, pupil)", "not the paper's"),
        ("paper", [0, 1, 2, 3], "4 classes that the test masks label (background, sclera, iris, pupil)", "the ResNet "),
    ],
)
def test_table_names_the_averaged_classes_and_the_generator(preset_name, labels, expected_classes, expected_generator):
    mask = np.array([labels], np.uint8)
    table = build_results(Plan(preset(preset_name)), [[compute_scores([(mask, mask)])]] * 6).format_table()
    assert expected_classes in table and expected_generator in table and f"{preset_name} preset" in table


def test_ablations_match_the_paper_and_share_one_budget():
    experiments = Plan(preset("paper"), ablations=True).list_experiments(200)
    specs = {experiment.key: experiment.translator for experiment in experiments if experiment.is_ablation}
    all_kinds = ("image", "pair", "semantic")
    assert {
        key: (spec.mask_count, spec.settings.gradient, spec.settings.discriminators) for key, spec in specs.items()
    } == {
        "full": (200, 0.1, all_kinds),
        "masks-50": (50, 0.1, all_kinds),
        "masks-100": (100, 0.1, all_kinds),
        "gradient-0": (200, 0, all_kinds),
        "gradient-0.5": (200, 0.5, all_kinds),
        "pair": (200, 0.1, ("pair",)),
        "pair-semantic": (200, 0.1, ("pair", "semantic")),
    }
    assert {(spec.settings.steps, spec.settings.size) for spec in specs.values()} == {(66_666, 128)}


def test_limit_masks_makes_the_remaining_images_unlabelled(training_datasets):
    synthetic, real, unlabelled = training_datasets
    domains = load_domains(synthetic, training_sets.limit_masks(real, 1), unlabelled, PLAN.settings, pytest.fail)
    assert (len(domains.real), len(domains.unlabelled)) == (1, 9)


def test_every_training_set_has_the_real_framing(training_datasets, translator):
    domains = load_domains(*training_datasets, replace(PLAN.settings, size=128), pytest.fail)
    renders = training_sets.build_render_set(domains)
    matched = training_sets.build_histogram_matched_set(domains)
    translated = training_sets.build_translated_set(domains, translator, pytest.fail)
    assert renders.shape == translated.shape and renders.shape[1:] == domains.real.shape[1:]
    assert np.array_equal(renders[:, 1], matched[:, 1])
    assert matched[:, 0].mean() == pytest.approx(domains.real[:, 0].mean(), rel=0.2)
    for before, after in zip(map(measure, renders[:, 1]), map(measure, translated[:, 1]), strict=True):
        assert np.abs(domains.framings - (*before.pupil.centre, before.iris_diameter)).max(axis=1).min() < 2
        assert after.pupil.centre == pytest.approx(before.pupil.centre, abs=1.5)


def test_evaluation_writes_a_table_a_chart_and_json(reference_evaluation):
    results = read_results(reference_evaluation)
    table = (reference_evaluation / "table.md").read_text()
    assert results["counts"] == {"renders": 12, "real": 4, "unlabelled": 6, "test": 3}
    assert [row["key"] for row in results["rows"]] == EXPERIMENT_KEYS
    for row in results["rows"]:
        assert [name for name, value in row["mean"].items() if value is None] == ["sclera_iou"]
        assert row["seeds"][0] != row["seeds"][1]
        assert f"| {row['label']} | {row['mean']['mean_iou']:.3f} ±" in table
    assert Image.open(reference_evaluation / "chart.png").width > 800


@pytest.mark.usefixtures("empty_chart")
def test_resumed_evaluation_equals_an_uninterrupted_one(training_datasets, test_set, reference_evaluation, tmp_path):
    steps = []

    def interrupt_twice(progress):
        steps.append(progress.done)
        if len(steps) in (3, 12):  # in a segmenter, and in a translator after its first checkpoint
            raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            eyeseg.evaluate(*training_datasets, test_set, tmp_path, PLAN, on_progress=interrupt_twice)
    eyeseg.evaluate(*training_datasets, test_set, tmp_path, PLAN, on_progress=interrupt_twice)
    assert steps == [*range(1, 4), *range(3, 12), *range(11, 33)]
    assert read_results(tmp_path) == read_results(reference_evaluation)


@pytest.mark.usefixtures("empty_chart")
def test_training_does_not_depend_on_the_test_set(training_datasets, reference_evaluation, save_array, tmp_path):
    other_test_set = create_test_set(tmp_path / "other", save_array, [40])
    eyeseg.evaluate(*training_datasets, other_test_set, tmp_path / "out", replace(PLAN, seeds=1, segmenter_steps=1))
    for name in ("translators/geomaskgan/model.safetensors", *(f"samples/{key}.png" for key in EXPERIMENT_KEYS[:-1])):
        assert (tmp_path / "out" / name).read_bytes() == (reference_evaluation / name).read_bytes()


@pytest.mark.usefixtures("empty_chart")
def test_smaller_segmenter_gets_the_full_view_in_training_and_test(training_datasets, test_set, tmp_path, monkeypatch):
    fit_segmenter = runner.fit_segmenter
    recorded_sizes = set()

    def fit_and_record_sizes(pair_sets, stored_scale, settings, *args):
        recorded_sizes.add((pair_sets[0].shape[2:], stored_scale, settings.view))
        network = fit_segmenter(pair_sets, stored_scale, settings, *args)
        network.register_forward_pre_hook(lambda _, inputs: recorded_sizes.add(inputs[0].shape[2:]))
        return network

    monkeypatch.setattr(runner, "fit_segmenter", fit_and_record_sizes)
    plan = Plan(preset("tiny", steps=1, size=64), segmenter_steps=1, seeds=1, segmenter_size=32)
    eyeseg.evaluate(*training_datasets, test_set, tmp_path, plan, frechet=False)
    assert recorded_sizes == {((64, 64), 2, (32, 32)), (32, 32)}
    with pytest.raises(OutputError, match="other segmenter size"):
        eyeseg.evaluate(*training_datasets, test_set, tmp_path, replace(plan, segmenter_size=48))


@pytest.mark.usefixtures("empty_chart")
def test_skipped_renders_are_named_and_counted(training_datasets, test_set, eye_pair, save_array, tmp_path):
    renders_directory = shutil.copytree(training_datasets[0].source, tmp_path / "renders")
    image, mask = eye_pair
    displaced_pupil = mask.clip(0, 2)
    displaced_pupil[52:68, 30:46] = 3
    for name, invalid_mask in (("closed", mask * 0), ("displaced", displaced_pupil)):
        save_array(renders_directory / f"images/{name}.png", image)
        save_array(renders_directory / f"masks/{name}.png", invalid_mask)
    datasets = Dataset.open(renders_directory, classes="indices"), *training_datasets[1:], test_set
    plan = Plan(preset("tiny", steps=1), segmenter_steps=1, seeds=1)
    messages = []
    for _ in range(2):  # the second call reads every result from the cache
        eyeseg.evaluate(*datasets, tmp_path / "out", plan, frechet=False, on_message=messages.append)
        assert any("GeoMaskGAN skips images/displaced.png: The mask's pupil lies outside" in text for text in messages)
        results = read_results(tmp_path / "out")
        table = (tmp_path / "out/table.md").read_text()
        assert [text.split()[0] for text in results["skipped_files"]] == ["images/closed.png"]
        assert [len(row["skipped_renders"]) for row in results["rows"]] == [0, 0, 1, 1, 0, 1]
        assert "left out of every row: 1." in table and "that GeoMaskGAN could not translate: 1." in table


@pytest.mark.usefixtures("empty_chart")
def test_results_are_written_to_a_str_path(training_datasets, test_set, reference_evaluation, tmp_path):
    eyeseg.evaluate(*training_datasets, test_set, str(reference_evaluation), PLAN).write(str(tmp_path))
    assert read_results(tmp_path) == read_results(reference_evaluation)


def test_invalid_inputs_are_rejected(training_datasets, test_set, reference_evaluation, renders_directory):
    with pytest.raises(InputError, match="4 of the test images are also training images"):
        eyeseg.evaluate(*training_datasets, training_datasets[1], reference_evaluation, PLAN)
    with pytest.raises(OutputError, match="other segmenter steps"):
        eyeseg.evaluate(*training_datasets, test_set, reference_evaluation, replace(PLAN, segmenter_steps=3))
    with pytest.raises(OutputError, match="other data"):
        eyeseg.evaluate(*training_datasets[:2], None, test_set, reference_evaluation, PLAN)
    with pytest.raises(OutputError, match="holds other files"):
        eyeseg.evaluate(*training_datasets, test_set, renders_directory, PLAN)
    with pytest.raises(InputError, match="seeds"):
        Plan(seeds=0)
    with pytest.raises(InputError, match="from 32 to 128"):
        Plan(segmenter_size=256)


def test_command_runs_the_ablations(training_datasets, test_set, tmp_path):
    synthetic, real, _ = training_datasets
    paths = ["--synthetic", synthetic.source, "--real", real.source, "--test", test_set.source, "-o", tmp_path]
    options = ["--preset", "tiny", "--steps", 1, "--segmenter-steps", 1, "--seeds", 1, "--no-frechet", "--ablations"]
    result = CliRunner().invoke(app, ["evaluate", "eyes", *map(str, paths + options)], catch_exceptions=False)
    assert "| Pair discriminator alone |" in result.stdout and "Image FD" not in result.stdout
    assert len(read_results(tmp_path)["rows"]) == 11
