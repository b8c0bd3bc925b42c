"""The `tryon`, `design`, `compare` and `export` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import glasses
from eyebase.files import check_no_overwrite

if TYPE_CHECKING:
    from glasses import Design, Fitting, TryOn
    from glasses.tryon import FaceChoice

commands = typer.Typer()

EngineOption = Annotated[str, typer.Option(help="The engine: render or stylegan.")]
SettingsOption = Annotated[
    list[str] | None,
    typer.Option("--set", help="Such as size=0.5, axis3=-1, material=gold, lens=tinted, power=-2.25 or index=1.6."),
]
DesignOption = Annotated[str | None, typer.Option("--design", help="Start from this design file or link.")]
LikeOption = Annotated[
    Path | None, typer.Option("--like", help="Start from the frame in this product shot or portrait.")
]
SizesOption = Annotated[str | None, typer.Option(help="Lens width, bridge and temple length, such as 52-18-140.")]
SubspaceOption = Annotated[str | None, typer.Option(help="A subspace made by `fit`: a file or a Hub id.")]
FaceIndexOption = Annotated[int, typer.Option(min=0, help="The index of a usable face; 0 is the largest.")]
FaceOption = Annotated[
    str, typer.Option(metavar="N|all", help="The index of a usable face (0 is the largest), or all.")
]
PdOption = Annotated[
    str | None, typer.Option(help="The pupillary distance in millimetres: 63, or right/left as 31/32.")
]
KeepGlassesOption = Annotated[bool, typer.Option("--keep-glasses", help="Do not remove the glasses in the photo.")]

_EXISTING_GLASSES_NOTICES = {"removed": "were taken off first; --keep-glasses leaves them on", "kept": "are still on"}


@commands.command("tryon")
def render_photos(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or directories of photos.")],
    output_path: Annotated[
        Path, typer.Option("-o", "--out", help="A directory, or a .jpg, .png or .webp file for one photo.")
    ],
    engine: EngineOption = "render",
    settings: SettingsOption = None,
    design_source: DesignOption = None,
    reference_image: LikeOption = None,
    sizes: SizesOption = None,
    subspace: SubspaceOption = None,
    face: FaceOption = "0",
    pd: PdOption = None,
    keep_glasses: KeepGlassesOption = False,
) -> None:
    """Render glasses on photos."""
    from glasses.batch import try_on_files

    face_choice = _parse_face_choice(face)
    models = glasses.TryOn(engine, subspace)
    design = _build_design(models, design_source, reference_image, settings, sizes)
    other_inputs = [design_source, reference_image, subspace]
    has_errors = False
    for result in try_on_files(models, photos, output_path, design, face_choice, pd, keep_glasses, other_inputs):
        typer.echo(str(result.error or result.output_path), err=result.error is not None)
        _print_existing_glasses(result.input_path, result.own_glasses)
        has_errors |= result.error is not None
    raise typer.Exit(int(has_errors))


@commands.command("design")
def create_design(
    output_path: Annotated[Path | None, typer.Option("-o", "--out", help="The .json file to write.")] = None,
    settings: SettingsOption = None,
    design_source: DesignOption = None,
    reference_image: LikeOption = None,
    sizes: SizesOption = None,
    subspace: SubspaceOption = None,
    photo: Annotated[Path | None, typer.Option(help="Size the frame for this face. [default: an average one]")] = None,
    face: FaceIndexOption = 0,
    pd: PdOption = None,
    app_url: Annotated[str | None, typer.Option("--link", help="Print a link to the app at this URL.")] = None,
) -> None:
    """Print a design's sizes, and save it as a file or a link."""
    if pd and not photo:
        raise typer.BadParameter("--pd sets the scale of a photo; add --photo.")
    check_no_overwrite([design_source, reference_image, subspace, photo], [output_path])
    models = glasses.TryOn(subspace=subspace)
    design = _build_design(models, design_source, reference_image, settings, sizes)
    resolver: Fitting | TryOn = models.prepare(photo, face, pd) if photo else models
    typer.echo("\n".join(resolver.report(design).lines()))
    if output_path:
        resolver.resolve(design).save(output_path)
    if app_url:
        typer.echo(glasses.to_link(resolver.resolve(design), app_url))


@commands.command("compare")
def compare_designs(
    photo: Path,
    design_sources: Annotated[list[str], typer.Argument(metavar="designs", help="Up to six design files or links.")],
    output_path: Annotated[Path, typer.Option("-o", "--out", help="The .jpg, .png or .webp file to write.")],
    engine: EngineOption = "render",
    subspace: SubspaceOption = None,
    face: FaceOption = "0",
    pd: PdOption = None,
    keep_glasses: KeepGlassesOption = False,
) -> None:
    """Render designs side by side on one face, or on all faces of a group."""
    from eyebase.images.image_files import write_image

    check_no_overwrite([photo, *design_sources, subspace], [output_path])
    designs = [_load_design(source) for source in design_sources]
    fitting = glasses.TryOn(engine, subspace).prepare(photo, _parse_face_choice(face), pd, keep_glasses)
    write_image(output_path, fitting.compare(designs))
    _print_existing_glasses(photo, fitting.own_glasses)
    typer.echo(output_path)


@commands.command("export")
def export_design(
    design_source: Annotated[str, typer.Argument(metavar="DESIGN", help="A design file or link.")],
    output_path: Annotated[Path, typer.Option("-o", "--out", help="The .svg, .dxf, .stl or .glb file to write.")],
    settings: SettingsOption = None,
    sizes: SizesOption = None,
    subspace: SubspaceOption = None,
) -> None:
    """Write a design as a 1:1 drawing, a printable front, or a 3D model."""
    from glasses.frame.export.size_note import get_size_note

    check_no_overwrite([design_source, subspace], [output_path])
    models = glasses.TryOn(subspace=subspace)
    design = _build_design(models, design_source, None, settings, sizes)
    models.export(design, output_path)
    typer.echo(get_size_note(design), err=True)
    typer.echo(output_path)


def _parse_face_choice(text: str) -> "FaceChoice":
    if text == "all":
        return "all"
    if not text.isdecimal():
        raise typer.BadParameter(f"--face must be 'all' or an integer of 0 or more, got {text!r}.")
    return int(text)


def _load_design(source: str) -> "Design":
    """Load `source` as a link if it looks like a URL, and otherwise as a file."""
    from glasses.design.links import LINK_FRAGMENT

    return glasses.from_link(source) if LINK_FRAGMENT in source or "://" in source else glasses.Design.load(source)


def _build_design(
    models: "TryOn", source: str | None, reference_image: Path | None, settings: list[str] | None, sizes: str | None
) -> "Design":
    """Apply `--design` or `--like`, then `--set`, then `--sizes`."""
    if source and reference_image:
        raise typer.BadParameter("--design and --like are mutually exclusive; give one of them.")
    if source:
        design = _load_design(source)
    elif reference_image:
        design = models.match(reference_image)
    else:
        design = glasses.Design()
    design = design.with_settings(settings or [])
    return models.with_sizes(design, sizes) if sizes else design


def _print_existing_glasses(photo: Path, status: str) -> None:
    if status in _EXISTING_GLASSES_NOTICES:
        typer.echo(f"The glasses in {photo.name} {_EXISTING_GLASSES_NOTICES[status]}.", err=True)
