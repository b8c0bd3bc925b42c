"""The `evaluate` command group. `fitting.py` and `eyes.py` each register one command in it."""

import typer

evaluate_commands = typer.Typer(help="Compute the papers' metrics on your data.", no_args_is_help=True)
