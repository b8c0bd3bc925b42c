import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import eyeseg
from eyebase.errors import InputError, ModelError, OutputError, TrainingError
from eyeseg import preset
from eyeseg.networks import losses, ritnet
from eyeseg.settings import LOSSES
from eyeseg.training import trainer
from eyeseg.training.batches import TranslationBatchSampler
from eyeseg.training.domains import compute_class_levels, load_domains
from eyeseg.training.step import TrainingStep

TINY = preset("tiny", steps=6, validate_every=2)
SMALL_NETWORKS = {"size": 32, "width": 4, "discriminator_width": 4, "synthetic_discriminator_width": 4}
SMALL_PAPER = preset("paper", **SMALL_NETWORKS)


def create_training_step(datasets, settings):
    return TrainingStep(load_domains(*datasets, settings, pytest.fail), settings, "cpu")


def read_log(run_directory):
    """Return the log's records without their times."""
    records = [json.loads(line) for line in (run_directory / "log.jsonl").read_text().splitlines()]
    return [{name: value for name, value in record.items() if name != "seconds"} for record in records]


def assert_same_tensors(first_path, second_path):
    first = load_file(first_path)
    second = load_file(second_path)
    assert first.keys() == second.keys()
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture(scope="module", autouse=True)
def shallow_ritnet():
    """Give RITnet one level instead of four. Building, stepping and saving the other levels dominates a tiny run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ritnet, "_DEPTH", 1)
        yield


@pytest.fixture(scope="module")
def domains(training_datasets):
    """Valid for `TINY` with any loss or discriminator switched off."""
    return load_domains(*training_datasets, TINY, pytest.fail)


@pytest.fixture(scope="module")
def reference_run(training_datasets, tmp_path_factory):
    """The directory of an uninterrupted `TINY` run."""
    run_directory = tmp_path_factory.mktemp("run")
    eyeseg.train(*training_datasets, run_directory, TINY)
    return run_directory


@pytest.fixture
def fake_clock(monkeypatch):
    """Advance the trainer's clock by 10 seconds at each reading."""
    times = count(step=10)
    monkeypatch.setattr(trainer, "monotonic", lambda: next(times))


def test_paper_preset_has_the_published_hyperparameters(training_datasets):
    paper = preset("paper")
    assert [getattr(paper, loss) for loss in LOSSES] == [1, 1, 0.1, 0.1, 0, 0]
    assert (paper.learning_rate, paper.betas, paper.size) == (2e-4, (0.5, 0.999), 256)
    model = create_training_step(training_datasets, SMALL_PAPER).model
    assert (len(model.generators), len(model.discriminators)) == (2, 6)
    terms = {"adversarial": 1.0, "cycle": 10.0, "gradient": 100.0, "style": 2000.0, "critics": 3.0, "guide": 4.0}
    objectives = model.compute_objectives({name: torch.tensor(value) for name, value in terms.items()})
    assert [float(objective) for objective in objectives] == pytest.approx([1 + 10 + 10 + 200, 7])


@pytest.mark.parametrize("settings", [TINY, SMALL_PAPER], ids=["compact", "paper"])
def test_only_the_image_discriminator_gets_unlabelled_images(training_datasets, settings):
    training_step = create_training_step(training_datasets, settings)
    model = training_step.model
    batch = training_step.sampler.sample(np.random.default_rng(0))
    networks_with_nan_input = set()
    for name, network in [*model.generators.items(), *model.discriminators.items(), ("guide", model.guide)]:
        network.register_forward_pre_hook(
            lambda _, inputs, name=name: networks_with_nan_input.add(name) if inputs[0].isnan().any() else None
        )
    model.compute_losses(batch._replace(real_images=batch.real_images * np.nan), torch.Generator())
    assert networks_with_nan_input == {"image_real"}


def test_unlabelled_images_are_sampled_only_into_real_images(domains):
    sampler = TranslationBatchSampler(replace(domains, unlabelled=np.full((50, 32, 32), 200, np.uint8)), TINY)
    batches = [sampler.sample(np.random.default_rng(seed)) for seed in range(5)]
    assert any(image.std() < 1e-4 for batch in batches for image in batch.real_images)
    assert all(pair[0].std() > 0.05 for batch in batches for pair in (*batch.real, *batch.synthetic))


def test_class_missing_from_real_masks_is_hidden_from_discriminators(domains):
    training_step = TrainingStep(domains, TINY, "cpu")
    sclera_areas = []
    for network in training_step.model.discriminators.values():
        network.register_forward_pre_hook(lambda _, inputs: sclera_areas.append(inputs[0][:, 2:3].detach().sum()))
    training_step.run()
    assert len(sclera_areas) == 12 and not any(sclera_areas)


def test_unlabelled_class_gets_the_level_of_the_enclosing_class():
    pairs = np.array([[[[255, 255, 0, 51]], [[0, 0, 3, 2]]]], np.uint8)
    np.testing.assert_allclose(compute_class_levels(pairs, log=False), [1, 1, -0.6, -1], atol=1e-6)


def test_appearance_model_excludes_closed_eyes(domains):
    with_closed_eyes = replace(domains, real=np.concatenate([np.zeros((600, 2, 32, 32), np.uint8), domains.real]))
    expected = TrainingStep(domains, TINY, "cpu").model.average.looks.mean
    assert torch.equal(TrainingStep(with_closed_eyes, TINY, "cpu").model.average.looks.mean, expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_can_be_switched_off(domains, loss):
    assert set(LOSSES) - TrainingStep(domains, preset("tiny", [loss], style=0.1), "cpu").run().keys() == {loss}


def test_wide_camera_view_disables_the_surround_and_the_structure_loss(training_datasets, domains):
    close_up = TrainingStep(domains, TINY, "cpu")
    wide = create_training_step([training_datasets[0], training_datasets[0], None], TINY)
    assert close_up.sampler.canvas_size > close_up.sampler.view_size
    assert wide.sampler.canvas_size == wide.sampler.view_size
    assert close_up.run().keys() - wide.run().keys() == {"structure"}


@pytest.mark.parametrize("kind", ["image", "pair", "semantic"])
def test_each_discriminator_can_be_switched_off(domains, kind):
    training_step = TrainingStep(domains, preset("tiny", [kind]), "cpu")
    assert training_step.run() and len(training_step.model.discriminators) == 4
    assert not any(name.startswith(kind) for name in training_step.model.discriminators)


@pytest.mark.parametrize("preset_name", ["tiny", "paper"])
def test_switching_masks_off_trains_cyclegan(training_datasets, eye_pair, tmp_path, preset_name):
    eyeseg.train(*training_datasets, tmp_path, preset(preset_name, ["masks"], steps=1, **SMALL_NETWORKS))
    assert read_log(tmp_path)[0].keys() & set(LOSSES) == {"adversarial", "cycle"}
    keys = load_file(tmp_path / "checkpoint.safetensors")
    assert {key.split(".")[2] for key in keys if "discriminators" in key} == {"image_real", "image_synthetic"}
    assert np.array_equal(eyeseg.Translator.load(tmp_path).translate(*eye_pair)[1], eye_pair[1])


@pytest.mark.parametrize("seed", range(3))
def test_untrained_cyclegan_output_correlates_positively_with_its_input(domains, seed):
    training_step = TrainingStep(domains, preset("tiny", ["masks"], seed=seed), "cpu")
    renders = training_step.sampler.build_validation_set()[0]
    output_images = training_step.model.average(renders, torch.Generator()).image
    assert np.corrcoef(output_images.flatten(), renders[:, 0].flatten())[0, 1] > 0.9


def test_run_writes_its_log_samples_and_best_model(reference_run, eye_pair):
    scores = {record["step"]: record["score"] for record in read_log(reference_run) if "score" in record}
    assert [int(path.stem) for path in sorted((reference_run / "samples").iterdir())] == list(scores) == [2, 4, 6]
    contents = (reference_run / "model.safetensors").read_bytes()
    header = json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")])
    assert json.loads(header["__metadata__"]["eyeforge"])["step"] == min(scores, key=scores.get)
    assert eyeseg.Translator.load(reference_run).translate(*eye_pair)[0].shape == eye_pair[0].shape


def test_resumed_run_equals_an_uninterrupted_run(training_datasets, reference_run, tmp_path):
    def interrupt_at_step_3(progress):
        if progress.done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        eyeseg.train(*training_datasets, tmp_path, TINY, on_progress=interrupt_at_step_3)
    with (tmp_path / "log.jsonl").open("a") as log_file:
        log_file.write('{"step": 3}\n{"ste')
    eyeseg.train(*training_datasets, tmp_path, resume=True)
    for name in ("checkpoint.safetensors", "model.safetensors"):
        assert_same_tensors(tmp_path / name, reference_run / name)
    assert read_log(tmp_path) == read_log(reference_run)


def test_fine_tuning_copies_the_weights_and_refits_warp_and_appearance(training_datasets, reference_run, tmp_path):
    renders = training_datasets[0]
    settings = replace(TINY, steps=1, seed=5, learning_rate=1e-8)
    tuned = load_file(eyeseg.train(renders, renders, None, tmp_path, settings, start=reference_run))
    pretrained = load_file(reference_run / "model.safetensors")
    changed_keys = [key for key in pretrained if not torch.allclose(pretrained[key], tuned[key], rtol=0.01, atol=1e-6)]
    assert changed_keys == ["looks.axes", "looks.glints", "looks.mean", "warp.usual"]


def test_fine_tuning_rejects_another_architecture(training_datasets, tmp_path):
    with pytest.raises(InputError, match="another generator"):
        eyeseg.train(*training_datasets, tmp_path / "run", TINY, start="infrared")
    assert not (tmp_path / "run").exists()


def test_fine_tuning_inherits_the_settings_except_a_short_step_count(reference_run, tmp_path):
    assert trainer.get_default_settings(tmp_path, reference_run, resume=False) == replace(TINY, steps=preset().steps)


def test_train_within_keeps_its_budget_across_restarts(training_datasets, reference_run, tmp_path, fake_clock):
    steps = []
    for minutes in (0.5, 0.3, 0.6):
        model_path = eyeseg.train_within(
            *training_datasets[:2],
            tmp_path,
            reference_run,
            minutes,
            lambda progress, minutes=minutes: steps.append((minutes, progress.done)),
        )
    assert steps == [(0.5, 1), (0.5, 2), (0.6, 3)]
    assert eyeseg.Translator.load(model_path).settings.width == TINY.width


def test_train_within_accepts_str_paths(training_datasets, reference_run, tmp_path):
    for _ in range(2):  # the second call has no budget left
        model_path = eyeseg.train_within(
            *training_datasets[:2], str(tmp_path), str(reference_run), minutes=1e-9, settings=TINY
        )
        assert model_path == tmp_path / "model.safetensors" and model_path.is_file()


def test_time_budget_ends_the_run_and_limits_seconds_left(training_datasets, tmp_path, fake_clock):
    updates = []
    settings = replace(TINY, steps=99)
    assert eyeseg.train(*training_datasets, tmp_path, settings, minutes=0.6, on_progress=updates.append).is_file()
    assert [(progress.done, progress.seconds_left) for progress in updates] == [(1, 16), (2, 6), (3, 0)]


def test_negative_time_budget_is_rejected(training_datasets, tmp_path):
    with pytest.raises(InputError, match="minutes must be greater than 0, got -5"):
        eyeseg.train(*training_datasets, tmp_path, TINY, minutes=-5)


def test_non_finite_loss_keeps_the_last_checkpoint(training_datasets, reference_run, tmp_path, monkeypatch):
    def inject_infinite_loss(progress):
        if progress.done == 3:
            monkeypatch.setattr(losses, "cycle_loss", lambda _, reconstruction: reconstruction.mean() * np.inf)

    with pytest.raises(TrainingError, match="step 4"):
        eyeseg.train(*training_datasets, tmp_path, TINY, on_progress=inject_infinite_loss)
    monkeypatch.undo()
    eyeseg.train(*training_datasets, tmp_path, resume=True)
    assert_same_tensors(tmp_path / "checkpoint.safetensors", reference_run / "checkpoint.safetensors")


def test_overwriting_a_run_and_resuming_with_other_inputs_are_rejected(training_datasets, reference_run, tmp_path):
    with pytest.raises(OutputError, match="not empty"):
        eyeseg.train(*training_datasets, reference_run, TINY)
    with pytest.raises(InputError, match="other settings"):
        eyeseg.train(*training_datasets, reference_run, replace(TINY, gradient=0.5), resume=True)
    with pytest.raises(InputError, match="other data"):
        eyeseg.train(*training_datasets[:2], None, reference_run, resume=True)
    with pytest.raises(InputError, match="no checkpoint"):
        eyeseg.train(*training_datasets, tmp_path, resume=True)


# Trains `TINY` in two processes, and saves their states as OUTPUT/RANK.safetensors. The arguments are OUTPUT and the
# data sets. It forks after the imports, which take longer than the training.
DISTRIBUTED_SCRIPT = """
import multiprocessing, os, sys
from eyeforge.garbage_collection import reduce_garbage_collection
reduce_garbage_collection()
import torch._dynamo
from safetensors.torch import save_file
import eyeseg
from eyeseg.networks import ritnet
from eyeseg.training import trainer

run_training_loop = trainer._run_training_loop

def run_loop_and_save_state(run, *args):
    run_training_loop(run, *args)
    state = {name: tensor.contiguous() for name, tensor in run.training_step.get_state().items()}
    save_file(state, f"{sys.argv[1]}/{run.training_step.processes.process_index}.safetensors")

def train_rank(rank):
    os.environ.update(RANK=rank, LOCAL_RANK=rank)
    settings = eyeseg.preset("tiny", steps=6, validate_every=2)
    eyeseg.train(*map(eyeseg.Dataset.open, sys.argv[2:]), sys.argv[1] + "/run", settings, device="cpu")

trainer._run_training_loop = run_loop_and_save_state
ritnet._DEPTH = 1
processes = [multiprocessing.get_context("fork").Process(target=train_rank, args=[rank], daemon=True) for rank in "01"]
for process in processes:
    process.start()
for process in processes:
    process.join(90)
exit_codes = [process.exitcode for process in processes]
assert exit_codes == [0, 0], exit_codes
"""


def test_two_processes_train_one_model(training_datasets, reference_run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    environment = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", DISTRIBUTED_SCRIPT, tmp_path, *(dataset.source for dataset in training_datasets)]
    subprocess.run(command, env=os.environ | environment, check=True)
    assert_same_tensors(tmp_path / "0.safetensors", tmp_path / "1.safetensors")
    assert_same_tensors(tmp_path / "0.safetensors", tmp_path / "run/checkpoint.safetensors")
    records = read_log(tmp_path / "run")
    reference_records = read_log(reference_run)
    assert len(records) == len(reference_records)
    assert records[-2]["cycle"] != pytest.approx(reference_records[-2]["cycle"], rel=1e-3)  # the batches differ


def test_invalid_model_files_are_rejected(reference_run, tmp_path):
    save_file({}, tmp_path / "version2", {"eyeforge": json.dumps({"kind": "translator", "version": 2})})
    (tmp_path / "truncated").write_bytes((reference_run / "model.safetensors").read_bytes()[:-9])
    expected_messages = {
        tmp_path / "version2": "newer",
        tmp_path / "truncated": "damaged",
        reference_run / "checkpoint.safetensors": "is a checkpoint",
        "visible": "no translator 'visible'",
    }
    for name, message in expected_messages.items():
        with pytest.raises(ModelError, match=message):
            eyeseg.Translator.load(name)
