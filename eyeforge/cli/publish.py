"""The command that publishes a model."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command("publish")
def publish_model(
    source: Annotated[Path, typer.Argument(help="A subspace file, a translator file or a run directory.")],
    repo: Annotated[str, typer.Argument(help="The Hub repository, as owner/name.")],
    data: Annotated[str, typer.Option(help="For the model card: the training data and its licence terms.")] = "",
    licence: Annotated[str, typer.Option("--license", help="One of the Hub's licence ids.")] = "unknown",
    public: Annotated[bool, typer.Option("--public", help="Make a new repository public.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Replace an existing repository's model and card.")] = False,
) -> None:
    """Publish a subspace or a translator on the Hugging Face Hub, with a model card."""
    from eyeforge import publishing

    publication = publishing.publish_model(source, repo, data, licence, public, update)
    typer.echo(publication.url)
    typer.echo(f"Load this version as {publication.reference}", err=True)
