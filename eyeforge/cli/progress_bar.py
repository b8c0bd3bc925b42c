"""Displays a command's progress on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from eyebase.progress import Progress, ProgressCallback

_LOG_INTERVAL_SECONDS = 10


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates a bar on a terminal, and otherwise prints a line every 10 seconds."""
    from tqdm import tqdm

    bar_format = "{percentage:3.0f}%|{bar:20}| {desc}"
    logged_at = time.monotonic()
    with tqdm(total=1, bar_format=bar_format, leave=False, miniters=0, disable=not sys.stderr.isatty()) as bar:

        def update_bar(progress: Progress) -> None:
            nonlocal logged_at
            if not bar.disable:
                bar.set_description_str(progress.stage or str(progress), refresh=False)
                bar.update(progress.fraction - bar.n)
            elif time.monotonic() - logged_at >= _LOG_INTERVAL_SECONDS:
                logged_at = time.monotonic()
                typer.echo(progress, err=True)

        yield update_bar
