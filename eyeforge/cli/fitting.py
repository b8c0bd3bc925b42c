"""The `fit` and `evaluate tryon` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eyebase.errors import InputError
from eyebase.files import check_no_overwrite
from eyeforge.cli.evaluation import evaluate_commands
from eyeforge.cli.glasses import EngineOption, SettingsOption, SubspaceOption
from eyeforge.cli.options import create_count_option
from eyeforge.cli.progress_bar import show_progress

if TYPE_CHECKING:
    from glasses import Subspace
    from glasses.templates.template import Template

commands = typer.Typer()


@commands.command("fit")
def run_fit(
    template_directory: Annotated[
        Path | None,
        typer.Argument(metavar="templates", help="A directory of front views. [default: the built-in templates]"),
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option("-o", "--out", help="The .safetensors file to write. If omitted, a stylegan fit is installed."),
    ] = None,
    engine: EngineOption = "render",
    face_directory: Annotated[
        Path | None, typer.Option("--faces", help="For stylegan: a directory of faces without glasses.")
    ] = None,
    face_count: Annotated[
        int | None,
        create_count_option("--count", help="For stylegan: the number of faces. [default: 24, or 1000 on a GPU]"),
    ] = None,
    axes: Annotated[int, typer.Option(min=1, help="The maximum number of eigen-axes.")] = 16,
) -> None:
    """Fit the sliders' subspace to frame templates. An unusable image is reported and skipped."""
    from glasses import fit_subspace
    from glasses.engines import get_engine_spec

    get_engine_spec(engine)  # validates the name
    if engine == "stylegan":
        return _fit_stylegan(template_directory, output_path, face_directory, face_count, axes)
    if face_count is not None:
        raise InputError(f"The {engine} engine's frames do not depend on a face; omit --count.")
    if output_path is None:
        raise InputError(f"A fit for the {engine} engine needs an output file; add -o FILE.safetensors.")
    check_no_overwrite(_list_input_images(template_directory, face_directory), [output_path])
    templates, exit_code = _read_usable_templates(template_directory)
    subspace = fit_subspace(templates, engine, face_directory, axes)
    subspace.save(output_path)
    _print_axes(subspace)
    if subspace.unsupported_controls:
        typer.echo(f"These frames vary too little for: {', '.join(subspace.unsupported_controls)}")
    typer.echo(output_path)
    raise typer.Exit(exit_code)


def _fit_stylegan(
    template_directory: Path | None,
    output_path: Path | None,
    face_directory: Path | None,
    face_count: int | None,
    axes: int,
) -> None:
    from glasses import stylegan
    from glasses.stylegan.installation import get_contact_sheet_path

    config = None if face_count is None else stylegan.FitConfig.from_face_count(face_count)
    subspace_path = output_path or stylegan.get_subspace_path()
    sheet_path = get_contact_sheet_path(subspace_path)
    output_paths = [subspace_path, sheet_path, get_contact_sheet_path(subspace_path, has_failed=True)]
    check_no_overwrite(_list_input_images(template_directory, face_directory), output_paths)
    templates, exit_code = _read_usable_templates(template_directory)
    typer.echo(stylegan.estimate_fit(config, axes), err=True)
    with show_progress() as on_progress:
        result = stylegan.fit(templates, face_directory, axes, on_progress, subspace_path, config)
    _print_axes(result.subspace)
    typer.echo("\n".join([*result.notes, f"Its contact sheet is {sheet_path}.", str(subspace_path)]))
    raise typer.Exit(exit_code)


@evaluate_commands.command("tryon")
def evaluate_tryon(
    face_directory: Annotated[Path, typer.Argument(metavar="faces", help="A directory of faces without glasses.")],
    engine: EngineOption = "render",
    settings: SettingsOption = None,
    subspace: SubspaceOption = None,
    blend: Annotated[bool, typer.Option(help="If off, stylegan's whole face replaces the photo's.")] = True,
    initialize: Annotated[bool, typer.Option(help="If off, b is 1 on every face.")] = True,
    output_path: Annotated[Path | None, typer.Option("-o", "--out", help="A .json file for the metrics.")] = None,
) -> None:
    """Compute GlassesGAN's MSE, identity distance, FID and failure rate."""
    if output_path and output_path.suffix != ".json":
        raise InputError(f"--out must end in .json, got {output_path}.")
    check_no_overwrite([*_list_input_images(face_directory), subspace], [output_path])

    from glasses import Design, evaluation

    design = Design().with_settings(settings or [])
    with show_progress() as on_progress:
        models = evaluation.load_tryon(engine, subspace, blend, initialize)
        table = evaluation.evaluate(models, face_directory, design, on_progress)
    typer.echo(table)
    if output_path:
        table.save(output_path)


def _list_input_images(*directories: Path | None) -> list[Path]:
    from eyebase.images.image_files import list_images

    return [path for directory in directories if directory and directory.is_dir() for path in list_images(directory)]


def _read_usable_templates(directory: Path | None) -> tuple[list["Template"], int]:
    """Print the error of each unusable image. Return the other templates, and exit code 1 if any was skipped."""
    from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, read_templates

    errors: list[InputError] = []
    templates = read_templates(directory or BUILTIN_TEMPLATE_DIRECTORY, errors.append)
    for error in errors:
        typer.echo(error, err=True)
    return templates, int(bool(errors))


def _print_axes(subspace: "Subspace") -> None:
    for number, (label, variance_ratio) in enumerate(zip(subspace.labels, subspace.variance, strict=True), 1):
        typer.echo(f"axis{number:<3}{variance_ratio:7.2%}  {label}")
