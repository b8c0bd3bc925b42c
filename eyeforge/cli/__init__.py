"""The command line. Each command imports its dependencies when it runs, so that `--help` is fast."""

import sys

import typer

from eyebase.errors import EyeforgeError
from eyeforge.cli import eyes, fitting, glasses, measure, publish, restore_fit, serve
from eyeforge.cli.evaluation import evaluate_commands
from eyeforge.garbage_collection import reduce_garbage_collection

app = typer.Typer(
    help="Design glasses on your own photo, and turn synthetic eye renders into realistic training data.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (serve, glasses, measure, fitting, restore_fit, eyes, publish):
    app.add_typer(module.commands)
app.add_typer(evaluate_commands, name="evaluate")


def main() -> None:
    """Run the command in `sys.argv`, which defaults to `serve`. An `EyeforgeError` exits with its message."""
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments.insert(0, "serve")
    if arguments[0] != "serve":
        reduce_garbage_collection()
    try:
        app(arguments, prog_name="eyeforge")
    except EyeforgeError as error:
        sys.exit(str(error))
