"""Console output of the eye commands."""

import os
import sys
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from eyeseg.data.dataset import Dataset


def print_line(line: str, err: bool = False) -> None:
    """Print only on rank 0 of a distributed run, and replace control characters, which a file name may contain."""
    if os.environ.get("RANK", "0") == "0":
        typer.echo("".join(character if character.isprintable() else "?" for character in line), err=err)


def print_dataset_summary(dataset: "Dataset") -> "Dataset":
    """Print the file counts and the class mapping of `dataset`, and return it."""
    for line in dataset.describe():
        print_line(line)
    return dataset


def print_skipped(message: str) -> None:
    print_notice(f"Skipped: {message}")


def print_notice(line: str) -> None:
    """Print to standard error, above any progress bar."""
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stderr):
        print_line(line, err=True)
