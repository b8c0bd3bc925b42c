"""Training within a time budget that persists across restarts."""

from dataclasses import replace
from pathlib import Path

from eyebase.progress import MessageCallback, ProgressCallback, ignore_update
from eyeseg.data.dataset import Dataset
from eyeseg.model_files import MODEL_FILE
from eyeseg.settings import Settings
from eyeseg.training.run import read_run_progress
from eyeseg.training.trainer import get_default_settings, train

_MAX_CHECKPOINT_INTERVAL = 100  # steps; bounds the work lost to a kill, and the age of the latest sample sheet


def train_within(
    synthetic: Dataset,
    real: Dataset,
    folder: str | Path,
    start: str | Path | None,
    minutes: float,
    on_progress: ProgressCallback = ignore_update,
    on_message: MessageCallback = ignore_update,
    *,
    settings: Settings | None = None,
    device: str | None = None,
) -> Path:
    """Start or resume the run in `folder`, train until it totals `minutes`, and return the best model's path.

    `start` names a translator to fine-tune. Images in `real` without a mask count as unlabelled.
    """
    run_directory = Path(folder)
    saved_progress = read_run_progress(run_directory)
    step, elapsed_seconds = saved_progress or (0, 0.0)
    if step:
        on_message(f"Resuming from step {step:,}.")
        if elapsed_seconds >= 60 * minutes:
            return run_directory / MODEL_FILE
    if not (saved_progress or settings):
        defaults = get_default_settings(run_directory, start, resume=False)
        settings = replace(defaults, validate_every=min(defaults.validate_every, _MAX_CHECKPOINT_INTERVAL))
    return train(
        synthetic,
        real,
        None,
        run_directory,
        settings,
        start=start,
        minutes=minutes - elapsed_seconds / 60,
        resume=saved_progress is not None,
        device=device,
        on_progress=on_progress,
        on_message=on_message,
    )
