"""A subspace as a job's result: its file, the variance of each axis, and a strip of images along each axis."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from skimage import data

import glasses
from eyebase.errors import FaceError
from eyebase.images.image_files import Pixels, write_image
from eyeforge.jobs.context import JobReport, ReportFigure
from eyeforge.tryon_service import render_front_view
from glasses.design.controls import CONTROLS
from glasses.design.design import Design
from glasses.subspace.subspace import HUB_FILE, Subspace

_AXIS_VALUES = -2.5, -1.25, 0.0, 1.25, 2.5  # in standard deviations
_CLOSE_UP_SIZE_PX = 288


def write_subspace_report(subspace: Subspace, directory: Path, requested_axis_count: int = 0) -> JobReport:
    """Write the subspace and its strips to `directory`, and return the report that lists them."""
    render_design = _create_renderer(subspace)
    mean_image = render_design(Design())
    figures = []
    for axis, (label, variance) in enumerate(zip(subspace.labels, subspace.variance.tolist(), strict=True)):
        figures.append(ReportFigure(f"axis{axis + 1}.jpg", f"{axis + 1}. {label}", variance))
        strip = [render_design(Design(axes=[*[0.0] * axis, value])) if value else mean_image for value in _AXIS_VALUES]
        write_image(directory / figures[-1].file, np.hstack(strip))
    subspace.save(directory / HUB_FILE)
    return JobReport(_describe_subspace(subspace, requested_axis_count), figures, download=HUB_FILE)


def _describe_subspace(subspace: Subspace, requested_axis_count: int) -> list[str]:
    axis_count = len(subspace.labels)
    notes = [
        f"{len(subspace.template_coordinates)} frames gave {axis_count} {'axes' if axis_count > 1 else 'axis'}, with "
        f"{subspace.variance.sum():.1%} of their variance. "
        f"Each strip runs from {_AXIS_VALUES[0]} to +{_AXIS_VALUES[-1]} standard deviations."
    ]
    if axis_count < requested_axis_count:
        notes.append(f"You asked for {requested_axis_count} axes; these frames vary enough for only {axis_count}.")
    if subspace.engine != "render":  # the stylegan fit's notes list the controls that failed its validation
        return notes
    if missing_labels := [CONTROLS[name].label for name in subspace.unsupported_controls]:
        notes.append(f"No slider for: {', '.join(missing_labels)}. Those need more varied frames, or more axes.")
    return notes


def _create_renderer(subspace: Subspace) -> Callable[[Design], Pixels]:
    """Return a function that renders the frame alone, or on the example face if the engine needs a face."""
    tryon = glasses.TryOn(subspace.engine, subspace)
    if subspace.engine == "render":
        return lambda design: render_front_view(tryon, design)
    fitting = tryon.prepare(data.astronaut()).close_up(_CLOSE_UP_SIZE_PX)

    def render_on_face(design: Design) -> Pixels:
        try:
            return fitting.render(design).image
        except FaceError:  # at an extreme axis value, the generator may draw no glasses
            return fitting.photo.get_pixels()

    return render_on_face
