"""The eye commands. Each imports its dependencies when it runs, so that `--help` stays fast."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import eyeseg
from eyebase.errors import InputError
from eyebase.files import check_no_overwrite
from eyeforge.cli.evaluation import evaluate_commands
from eyeforge.cli.eyes_console import print_dataset_summary, print_line, print_notice, print_skipped
from eyeforge.cli.options import create_count_option
from eyeforge.cli.progress_bar import show_progress
from eyeseg.evaluation.plan import Plan
from eyeseg.settings import GeometryMode, override_settings, parse_overrides

if TYPE_CHECKING:
    from eyeseg.data.dataset import Dataset

commands = typer.Typer()

_CLASSES_HELP = "indices, grey, rit-eyes, mobius, or a mapping such as '1=iris,2=pupil'. Inferred if omitted."
_RUN_FILES = ("*.safetensors", "settings.json", "log.jsonl", "samples/*.png")
_EVALUATION_FILES = ("chart.png", "results.json", "table.md", "pieces/*", "samples/*.png", "translators/**/*.*")
OutputOption = Annotated[Path, typer.Option("--output", "-o", help="The output directory.")]
ClassesOption = Annotated[str | None, typer.Option(help=f"What the masks' values mean: {_CLASSES_HELP}")]
DeviceOption = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. A GPU is used if there is one.")]
SyntheticOption = Annotated[Path, typer.Option(help="Renders with masks: a directory or a ZIP.")]
RealOption = Annotated[Path, typer.Option(help="Real images. Their masks may lack a class, and some may have none.")]
UnlabelledOption = Annotated[Path | None, typer.Option(help="More real images, without masks.")]
PresetOption = Annotated[str | None, typer.Option(help="compact (the default) or paper, which needs a GPU.")]
OverridesOption = Annotated[list[str] | None, typer.Option("--set", help="Override a setting, as in gradient=0.5.")]
CheckOption = Annotated[bool, typer.Option("--check", help="Print the file counts and the class mapping, then exit.")]


@commands.command("render-eyes")
def render_eyes(
    output: OutputOption,
    count: Annotated[int, create_count_option("--count", "-n", help="The number of eyes.")] = 100,
    size: Annotated[str, typer.Option(help="Width x height in pixels.")] = "400x300",
    seed: Annotated[int, typer.Option(help="The random seed.")] = 0,
) -> None:
    """Render synthetic eyes with exact masks."""
    size_match = re.fullmatch(r"(\d{1,9})(?:\s*x\s*(\d{1,9}))?", size.lower())
    if not size_match:
        raise InputError(f"--size must be a width and a height; write it like 640x400, not '{size}'.")
    size_px = int(size_match[1]), int(size_match[2] or size_match[1])
    with show_progress() as on_progress:
        eyeseg.render_folder(output, count, size_px, seed, on_progress)
    typer.echo(f"{count:,} eyes in {output}")


@commands.command()
def translate(
    source: Annotated[Path, typer.Argument(help="Renders with masks: a directory, a ZIP or one image.")],
    output: OutputOption,
    model: Annotated[str, typer.Option(help="A shipped name, a run directory or a Hub id.")] = "infrared",
    masks: Annotated[Path | None, typer.Option(help="The masks, if they are not beside the renders.")] = None,
    classes: ClassesOption = None,
    crop: Annotated[bool, typer.Option("--crop", help="Crop to the real camera's framing and size.")] = False,
    geometry: Annotated[
        GeometryMode | None,
        typer.Option(
            help="keep (the default) leaves the pupil, iris and lids as given; adapt moves them toward the camera's."
        ),
    ] = None,
    predict_missing: Annotated[
        bool, typer.Option("--predict-missing", help="Predict a missing mask even when other renders have theirs.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The seed of each eye's appearance.")] = 0,
    device: DeviceOption = None,
    check: CheckOption = False,
) -> None:
    """Make eye renders look like a real camera's, with masks that still fit. Run it again to continue."""
    dataset = print_dataset_summary(eyeseg.Dataset.open(source, masks, classes, excluded_directory=output))
    if check:
        return
    translator = eyeseg.Translator.load(model, device)
    with show_progress() as on_progress:
        summary = eyeseg.translate_all(
            dataset,
            translator,
            output,
            crop=crop,
            seed=seed,
            predict_missing=predict_missing,
            geometry=geometry,
            on_progress=on_progress,
            on_message=print_skipped,
            on_notice=print_notice,
        )
    if not summary.translated + summary.already_done:
        raise InputError("No eye could be translated; fix the files named above.")
    typer.echo(f"{summary}; the results are in {output}")


@commands.command()
def train(
    synthetic: SyntheticOption,
    real: RealOption,
    output: OutputOption,
    unlabelled: UnlabelledOption = None,
    start: Annotated[
        str | None, typer.Option(help="Fine-tune this translator: a shipped name, a run directory or a Hub id.")
    ] = None,
    preset: PresetOption = None,
    minutes: Annotated[float | None, typer.Option(help="The time limit; --resume continues.")] = None,
    steps: Annotated[int | None, create_count_option(help="Stop at this step.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in the output directory.")] = False,
    off: Annotated[
        list[str] | None, typer.Option(help="A loss or discriminator to disable. '--off masks' gives CycleGAN.")
    ] = None,
    assignments: OverridesOption = None,
    synthetic_classes: ClassesOption = None,
    real_classes: ClassesOption = None,
    device: DeviceOption = None,
    check: CheckOption = False,
) -> None:
    """Train a translator from renders to your own camera."""
    datasets = _open_training_datasets(synthetic, real, unlabelled, output, synthetic_classes, real_classes)
    overrides = _collect_overrides(assignments, steps)
    if check:
        return
    _check_no_input_overwritten(
        datasets, output, _RUN_FILES, [start, Path(start, "model.safetensors")] if start else []
    )
    from eyeseg.training.trainer import get_default_settings

    base_settings = eyeseg.preset(preset) if preset else get_default_settings(output, start, resume)
    settings = override_settings(base_settings, off or [], **overrides)
    with show_progress() as on_progress:
        model_path = eyeseg.train(
            *datasets,
            output,
            settings,
            start=start,
            minutes=minutes,
            resume=resume,
            device=device,
            on_progress=on_progress,
            on_message=print_skipped,
        )
    print_line(f"The best model is {model_path}; use it with --model {output}")


@commands.command("train-segmenter")
def train_segmenter(
    source: Annotated[Path, typer.Argument(help="Images with masks: a directory or a ZIP.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    steps: Annotated[int | None, create_count_option(help="The number of training steps.")] = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
) -> None:
    """Train the segmenter that proposes masks."""
    from eyeseg.training.segmenter_training import SegmenterSettings

    dataset = print_dataset_summary(eyeseg.Dataset.open(source, classes=classes))
    check_no_overwrite(dataset.list_paths(), [output])
    settings = SegmenterSettings(steps=steps) if steps else SegmenterSettings()
    with show_progress() as on_progress:
        eyeseg.train_segmenter(
            dataset, output, settings, device=device, on_progress=on_progress, on_message=print_skipped
        )
    typer.echo(f"The segmenter is {output}")


@evaluate_commands.command("eyes")
def evaluate_eyes(
    synthetic: SyntheticOption,
    real: RealOption,
    test: Annotated[Path, typer.Option(help="Real images with masks to score on, of other people.")],
    output: OutputOption,
    unlabelled: UnlabelledOption = None,
    preset: PresetOption = None,
    steps: Annotated[int | None, create_count_option(help="Steps for each of the two main translators.")] = None,
    segmenter_steps: Annotated[int, create_count_option(help="Steps for each segmenter.")] = Plan.segmenter_steps,
    segmenter_size: Annotated[int | None, typer.Option(help="In pixels; by default, the translator's.")] = None,
    seeds: Annotated[int, typer.Option(help="Segmenters for each row.")] = Plan.seeds,
    ablations: Annotated[bool, typer.Option("--ablations", help="Add the paper's ablations.")] = False,
    ablation_steps: Annotated[int | None, create_count_option(help="By default, a third of --steps.")] = None,
    frechet: Annotated[bool, typer.Option(help="Fréchet distances, which download a ResNet-18.")] = True,
    assignments: OverridesOption = None,
    synthetic_classes: ClassesOption = None,
    real_classes: ClassesOption = None,
    device: DeviceOption = None,
    check: CheckOption = False,
) -> None:
    """Measure whether translated eyes train a better segmenter. Run it again to continue."""
    datasets = _open_training_datasets(synthetic, real, unlabelled, output, synthetic_classes, real_classes)
    test_dataset = print_dataset_summary(eyeseg.Dataset.open(test, classes=real_classes, excluded_directory=output))
    settings = eyeseg.preset(preset or "compact", **_collect_overrides(assignments, steps))
    plan = Plan(settings, segmenter_steps, seeds, ablations, ablation_steps, segmenter_size)
    if check:
        return
    _check_no_input_overwritten([*datasets, test_dataset], output, _EVALUATION_FILES)
    with show_progress() as on_progress:
        results = eyeseg.evaluate(
            *datasets,
            test_dataset,
            output,
            plan,
            frechet=frechet,
            device=device,
            on_progress=on_progress,
            on_stage=print_notice,
            on_message=print_skipped,
        )
    typer.echo(f"\n{results.format_table()}\nThe table, the chart and the JSON are in {output}")


def _open_training_datasets(
    synthetic: Path, real: Path, unlabelled: Path | None, output: Path, classes: str | None, real_classes: str | None
) -> tuple["Dataset", "Dataset", "Dataset | None"]:
    """Open each dataset without the files under `output`, and print its summary."""
    return (
        print_dataset_summary(eyeseg.Dataset.open(synthetic, classes=classes, excluded_directory=output)),
        print_dataset_summary(eyeseg.Dataset.open(real, classes=real_classes, excluded_directory=output)),
        print_dataset_summary(eyeseg.Dataset.open_images(unlabelled, excluded_directory=output))
        if unlabelled
        else None,
    )


def _check_no_input_overwritten(
    datasets: Iterable["Dataset | None"],
    output_directory: Path,
    output_patterns: Iterable[str],
    model_paths: Iterable[str | Path] = (),
) -> None:
    """Raise `OutputError` if an input matches `output_patterns`, the files that a resumed run overwrites."""
    output_paths = [path for pattern in output_patterns for path in output_directory.resolve().glob(pattern)]
    if output_paths:
        dataset_paths = [path for dataset in datasets if dataset for path in dataset.list_paths()]
        check_no_overwrite([*model_paths, *dataset_paths], output_paths)


def _collect_overrides(assignments: list[str] | None, steps: int | None) -> dict[str, Any]:
    return parse_overrides(assignments or []) | ({"steps": steps} if steps else {})
