"""Times each feature through the API, command line and page: `python -m benchmarks [PART]... [--faces DIR]`."""

import os
import platform
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.harness import load_astronaut
from eyebase.files import HOME_VARIABLE
from eyebase.images import image_files

PARTS = "glasses", "designs", "stylegan", "eyes", "jobs", "crowd", "availability"
_SIDE_PX = 1024


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}. [default: all]")] = None,
    faces: Annotated[Path | None, typer.Option(help="Aligned 1024 px faces without glasses.")] = None,
) -> None:
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"There is no part '{min(unknown)}'; choose from {', '.join(PARTS)}.")
    face_paths = image_files.list_images(faces.resolve()) if faces else []
    face_paths = [path for path in face_paths if image_files.read_upright_size(path, path.name) == (_SIDE_PX, _SIDE_PX)]
    if faces and not face_paths:
        raise typer.BadParameter(f"{faces} has no image of {_SIDE_PX} x {_SIDE_PX} pixels.")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for part in parts or PARTS:
        print(f"\n{part}", flush=True)
        with TemporaryDirectory() as directory:
            os.environ[HOME_VARIABLE] = directory
            image_files.write_image(example := Path(directory, "astronaut.jpg"), load_astronaut(_SIDE_PX))
            import_module(f"benchmarks.speed.{part}").main(Path(directory), face_paths or [example])


typer.run(main)
