"""A run directory: its settings, log, sample sheets, checkpoint and best model."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from eyebase.errors import InputError, OutputError
from eyebase.files import write_file
from eyebase.images.image_files import write_image
from eyeseg.camera import SensorProfile
from eyeseg.model_files import MODEL_FILE, VERSION, open_tensors, restore_tuples, write_tensors
from eyeseg.settings import Settings
from eyeseg.training.step import TrainingStep
from eyeseg.training.validation import TranslatorValidation

CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "log.jsonl"


def read_run_settings(run_directory: Path) -> Settings:
    """Return the settings in the run's checkpoint. Raises `InputError` if there is none."""
    if not (run_directory / CHECKPOINT_FILE).is_file():
        raise InputError(f"{run_directory} has no checkpoint to resume from; start the run without --resume.")
    with open_tensors(run_directory / CHECKPOINT_FILE, "checkpoint") as (_, record):
        return Settings(**restore_tuples(record["settings"]))


def read_run_progress(run_directory: Path) -> tuple[int, float] | None:
    """Return the step count and the training seconds of the run's checkpoint, or None if there is none."""
    if not (run_directory / CHECKPOINT_FILE).is_file():
        return None
    with open_tensors(run_directory / CHECKPOINT_FILE, "checkpoint") as (_, record):
        return record["step"], record["seconds"]


def check_directory_is_empty(directory: Path) -> None:
    """Raise `OutputError` if `directory` is a file or has an entry that is not hidden."""
    if directory.exists() and (
        not directory.is_dir() or any(not path.name.startswith(".") for path in directory.iterdir())
    ):
        raise OutputError(f"{directory} is not empty; choose a new directory, or add --resume to continue its run.")


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. Raises `OutputError` at once if another process holds it."""
    lock = FileLock(directory / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another process is training in {directory}; stop it first.") from error
    except OSError as error:
        raise OutputError(f"Cannot write to {directory} ({error.strerror}); choose another directory.") from error
    try:
        yield
    finally:
        lock.release()


@dataclass
class TrainingRun:
    """Every process reads `directory`, and only the main process writes to it."""

    directory: Path
    training_step: TrainingStep
    camera: SensorProfile
    data_fingerprint: str
    best_score: float | None = None
    elapsed_seconds: float = 0.0

    def resume(self, compute_legacy_fingerprint: Callable[[], str]) -> None:
        """Load the checkpoint. Raises `InputError` if its data, or any setting other than `steps`, differs."""
        with open_tensors(self.directory / CHECKPOINT_FILE, "checkpoint") as (tensors, record):
            settings = self.training_step.settings
            if replace(Settings(**restore_tuples(record["settings"])), steps=settings.steps) != settings:
                raise InputError(f"{self.directory} was started with other settings; resume it with those.")
            if record["data"] != self.data_fingerprint and record["data"] != compute_legacy_fingerprint():
                raise InputError(f"{self.directory} was started on other data; resume it with the same files.")
            self.training_step.load_state(tensors, record["step"])
            self.best_score = record["best_score"]
            self.elapsed_seconds = record["seconds"]

    def initialize_directory(self) -> None:
        """Write the checkpoint and the settings, and drop the log lines that follow the checkpoint's step."""
        if self._is_main_process:
            self.save_checkpoint()
            write_file(self.directory / "settings.json", json.dumps(self._build_record(), indent=2).encode())
            log_path = self.directory / LOG_FILE
            lines = log_path.read_bytes().splitlines(keepends=True) if log_path.is_file() else []
            valid_lines = [
                line for line in lines if line.endswith(b"\n") and json.loads(line)["step"] <= self.training_step.step
            ]
            write_file(log_path, b"".join(valid_lines))

    def log_metrics(self, metrics: dict[str, float]) -> None:
        if self._is_main_process:
            line = json.dumps({"step": self.training_step.step, "seconds": round(self.elapsed_seconds, 1), **metrics})
            try:
                with (self.directory / LOG_FILE).open("a") as file:
                    file.write(line + "\n")
            except OSError as error:
                raise OutputError(
                    f"Cannot write to {self.directory} ({error.strerror}); fix that and resume."
                ) from error

    def record_validation(self, validation: TranslatorValidation) -> None:
        """Log the scores, write the sample sheet, and save the averaged generator if its score is the best so far."""
        step = self.training_step.step
        self.log_metrics(
            {"score": validation.score, "distance": validation.patch_distance, "guide_iou": validation.guide_iou}
        )
        write_image(self.directory / "samples" / f"{step:07}.png", validation.sample_sheet)
        if self.best_score is None or validation.score < self.best_score:
            self.best_score = validation.score
            record = {**self._build_record(), "step": step, "score": validation.score}
            weights = self.training_step.model.average.state_dict()
            write_tensors(self.directory / MODEL_FILE, "translator", weights, record)

    def save_checkpoint(self) -> None:
        record = {
            **self._build_record(),
            "step": self.training_step.step,
            "best_score": self.best_score,
            "seconds": self.elapsed_seconds,
            "data": self.data_fingerprint,
        }
        write_tensors(self.directory / CHECKPOINT_FILE, "checkpoint", self.training_step.get_state(), record)

    @property
    def _is_main_process(self) -> bool:
        return self.training_step.processes.is_main_process

    def _build_record(self) -> dict[str, Any]:
        return {"version": VERSION, "settings": asdict(self.training_step.settings), "camera": asdict(self.camera)}
