"""The translator's training loop."""

import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic

from eyebase.errors import InputError, TrainingError
from eyebase.progress import MessageCallback, Progress, ProgressCallback, ignore_update
from eyeseg.data.dataset import Dataset
from eyeseg.inference.translator import Translator
from eyeseg.labels import build_label_lookup
from eyeseg.model_files import MODEL_FILE
from eyeseg.settings import Settings, preset
from eyeseg.training.domains import Domains, load_domains
from eyeseg.training.memory_maps import compute_fingerprint
from eyeseg.training.migration import compute_legacy_fingerprint
from eyeseg.training.run import TrainingRun, check_directory_is_empty, lock_run_directory, read_run_settings
from eyeseg.training.step import TrainingStep
from eyeseg.training.validation import validate_translator

_LOG_INTERVAL_STEPS = 10


def train(
    synthetic: Dataset,
    real: Dataset,
    unlabelled: Dataset | None,
    folder: str | Path,
    settings: Settings | None = None,
    *,
    start: str | Path | None = None,
    minutes: float | None = None,
    resume: bool = False,
    device: str | None = None,
    on_progress: ProgressCallback = ignore_update,
    on_message: MessageCallback = ignore_update,
) -> Path:
    """Train in `folder` until `settings.steps` or for `minutes`, whichever is first. Returns the best model's path.

    `start` names a translator for a new run to fine-tune. `settings` defaults to `get_default_settings`. Ctrl-C, or an
    exception from `on_progress`, leaves the last checkpoint intact. Under `accelerate launch`, every process makes the
    same call.
    """
    run_directory = Path(folder)
    if minutes is not None and not minutes > 0:
        raise InputError(f"minutes must be greater than 0, got {minutes:g}.")
    deadline = monotonic() + 60 * (minutes or math.inf)
    if not resume:
        check_directory_is_empty(run_directory)
    defaults = get_default_settings(run_directory, start, resume)
    settings = settings or defaults
    domains = load_domains(synthetic, real, unlabelled, settings, on_message)
    training_step = TrainingStep(domains, settings, device)
    fingerprint = compute_fingerprint(domains.synthetic, domains.real, domains.unlabelled)
    run = TrainingRun(run_directory, training_step, domains.camera, fingerprint)
    if resume:
        run.resume(partial(compute_legacy_fingerprint, synthetic, real, unlabelled, settings))
    elif start is not None:
        training_step.model.load_pretrained(Translator.load(start, "cpu").generator)
    training_step.processes.wait_for_everyone()  # every process checks the directory before the main one writes to it
    is_main_process = training_step.processes.is_main_process
    with lock_run_directory(run_directory) if is_main_process else nullcontext():
        run.initialize_directory()
        _run_training_loop(run, domains, deadline, on_progress if is_main_process else ignore_update)
    training_step.processes.wait_for_everyone()
    return run_directory / MODEL_FILE


def get_default_settings(run_directory: Path, start: str | Path | None, resume: bool) -> Settings:
    """Return the run's settings if `resume`, otherwise those of the translator `start`, otherwise `compact`."""
    if resume:
        return read_run_settings(run_directory)
    settings = preset() if start is None else Translator.load(start, "cpu").settings
    return replace(settings, steps=max(settings.steps, preset().steps))  # fine-tuning does not inherit a short budget


def _run_training_loop(run: TrainingRun, domains: Domains, deadline: float, on_progress: ProgressCallback) -> None:
    training_step = run.training_step
    settings = training_step.settings
    renders, real_images = (tensor.to(training_step.device) for tensor in training_step.sampler.build_validation_set())
    label_lookup = build_label_lookup(domains.real[:, 1])
    start_time = monotonic()
    first_step = training_step.step
    previous_seconds = run.elapsed_seconds
    is_finished = first_step >= settings.steps
    while not is_finished:
        losses = training_step.run()
        step = training_step.step
        if losses is None:
            raise TrainingError(
                f"A loss stopped being finite at step {step + 1}; {run.directory} keeps the last good checkpoint. "
                "Start again with a lower learning rate."
            )
        now = monotonic()
        run.elapsed_seconds = previous_seconds + now - start_time
        is_finished = training_step.is_set_on_any_process(now >= deadline) or step >= settings.steps
        if step % _LOG_INTERVAL_STEPS == 0 or is_finished:
            run.log_metrics(losses)
        if (step % settings.validate_every == 0 or is_finished) and training_step.processes.is_main_process:
            run.record_validation(
                validate_translator(training_step.model, renders, real_images, domains.camera, label_lookup)
            )
            run.save_checkpoint()
        seconds_to_last_step = (now - start_time) / (step - first_step) * (settings.steps - step)
        on_progress(Progress(step, settings.steps, max(0, min(seconds_to_last_step, deadline - now))))
