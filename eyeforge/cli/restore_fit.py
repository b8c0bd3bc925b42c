"""The command that reinstalls an earlier stylegan fit."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def restore_fit(
    file: Annotated[Path | None, typer.Argument(help="A stylegan subspace. [default: the last one replaced]")] = None,
) -> None:
    """Install the stylegan fit that the current one replaced."""
    from glasses.stylegan import get_subspace_path
    from glasses.stylegan.fitting import history

    if backup_path := history.restore_fit(file):
        typer.echo(f"The fit that was installed until now is kept as {backup_path}.", err=True)
    typer.echo(get_subspace_path())
