"""The `measure` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

import glasses
from eyeforge.cli.glasses import FaceIndexOption

commands = typer.Typer()


@commands.command("measure")
def measure_face(
    photo: Path,
    has_card: Annotated[
        bool, typer.Option("--card", help="Take the scale from a bank-sized card held against the forehead.")
    ] = False,
    corners: Annotated[
        str | None,
        typer.Option(help="The card's corners in the upright photo's pixels: 'X,Y X,Y X,Y X,Y'. Implies --card."),
    ] = None,
    face: FaceIndexOption = 0,
    is_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print a face's pupillary distance, width and pose, with their errors."""
    from glasses.face.card.geometry import split_points

    corners_px = None if corners is None else split_points(corners)
    fitting = glasses.TryOn().prepare(
        photo, face, scale_reference="card" if has_card or corners is not None else "iris", card_corners_px=corners_px
    )
    measurement = fitting.measure_face()
    typer.echo(json.dumps(measurement.to_dict()) if is_json else str(measurement))
