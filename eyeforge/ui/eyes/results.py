"""Values for the Eyes tab's output components. This module does not import PyTorch."""

from pathlib import Path
from typing import Any

import gradio as gr

from eyeseg.geometry import Geometry, tabulate_geometry
from eyeseg.labels import Array

# Three images, the geometry table, the report and the download button. Batch results add the gallery.
Outputs = list[Any]


def create_results(previews: list[Array], before: Geometry, after: Geometry, report: str, archive: Path) -> Outputs:
    return [*previews, _format_geometry_table(before, after), report, gr.update(value=archive, interactive=True)]


def create_empty_results(message: str, input_image: Array | None = None) -> Outputs:
    return [input_image, None, None, "", message, gr.update(value=None, interactive=False)]


def create_empty_batch_results(message: str) -> Outputs:
    return [*create_empty_results(message), gr.update(value=None, visible=False)]


def _format_geometry_table(before: Geometry, after: Geometry) -> str:
    """Return a Markdown table."""
    rows = ["| How the geometry moved | Before | After | Change |", "|---|--:|--:|--:|"]
    new_values = tabulate_geometry(after)
    for name, old_value in tabulate_geometry(before).items():
        new_value = new_values[name]
        change = "" if old_value is None or new_value is None else f"{new_value - old_value:+z.1f}"
        cells = [name, *("" if value is None else f"{value:.1f}" for value in (old_value, new_value)), change]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)
