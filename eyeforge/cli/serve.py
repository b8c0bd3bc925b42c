"""The command that starts the web app."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command("serve")
def run_server(
    host: Annotated[str | None, typer.Option(help="The address to listen on. [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="[default: the first free port from 7860]")] = None,
    public: Annotated[bool, typer.Option("--public", help="Listen on all interfaces, for public use.")] = False,
    examples: Annotated[Path | None, typer.Option(help="A directory of example photos for all users.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the owner's URL in a browser, unless public.")] = True,
) -> None:
    """Start the web app."""
    from eyeforge.hosting import HostingConfig
    from eyeforge.ui import server

    server.serve(HostingConfig.from_options(host, port, public, examples), open_browser=browser)
