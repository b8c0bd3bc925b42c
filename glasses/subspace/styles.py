"""Converts templates and subspace coordinates to designs that the sliders can display."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eyebase.files import ASSETS_DIRECTORY
from glasses.arrays import FloatArray
from glasses.design.controls import CONTROLS
from glasses.design.design import MAX_AXIS_VALUE, Design, parse_colour
from glasses.design.shape import Shape
from glasses.engines import load_engine
from glasses.subspace.subspace import Subspace
from glasses.templates.template import BUILTIN_TEMPLATE_DIRECTORY, Template

_MAX_OUTLINE_ERROR_MM = 1.5  # a larger error is clearly visible


def load_preset_styles(subspace: Subspace) -> dict[str, Design]:
    """Return the styles in `assets/styles.json` whose templates `subspace` was fitted to."""
    styles = {}
    for settings in json.loads((ASSETS_DIRECTORY / "styles.json").read_text()):
        name = settings.pop("name")
        template_name = settings.pop("template")
        if template_name in subspace.template_coordinates:
            styles[name] = Design.from_json(create_template_design(subspace, template_name).to_json() | settings)
    return styles


def create_custom_styles(subspace: Subspace) -> dict[str, Design]:
    """Return a design for each template of `subspace` that is not built in."""
    builtin_names = {path.stem for path in BUILTIN_TEMPLATE_DIRECTORY.iterdir()}
    custom_names = sorted(subspace.template_coordinates.keys() - builtin_names)
    return {name: create_template_design(subspace, name) for name in custom_names}


def create_template_design(subspace: Subspace, template_name: str) -> Design:
    coordinates, control_values = np.split(subspace.template_coordinates[template_name], [len(subspace.spread)])
    return create_design_from_coordinates(subspace, coordinates, control_values)


def create_design_from_coordinates(subspace: Subspace, coordinates: FloatArray, control_values: FloatArray) -> Design:
    """Return the design at `coordinates`: the named controls at `control_values`, and the residual in the axes."""
    controls = {
        name: round(float(value), 2)
        for name, value in zip(CONTROLS, control_values, strict=True)
        if name in subspace.control_paths
    }
    residual = np.clip(coordinates - subspace.compute_coordinates(controls), -MAX_AXIS_VALUE, MAX_AXIS_VALUE)
    return Design(controls, residual.round(2).tolist(), subspace=subspace.hash)


def find_poorly_fitted_templates(subspace: Subspace, templates: Sequence[Template]) -> list[str]:
    """Return the names of the `templates` whose lens outline a render `subspace` reconstructs with a visible error."""
    engine = load_engine("render")

    def compute_error_mm(template: Template) -> float:
        design = create_template_design(subspace, template.name)
        coordinates = subspace.compute_coordinates(design.controls, design.axes)
        reconstructed = Shape.from_vector(subspace.edit(0, 1, coordinates)).lens
        traced = Shape.from_vector(engine.embed(None, template)).lens
        return float(np.linalg.norm(reconstructed - traced, axis=1).max())

    return [template.name for template in templates if compute_error_mm(template) > _MAX_OUTLINE_ERROR_MM]


def normalize_for_sliders(design: Design, subspace: Subspace) -> Design:
    """Return the same frame as `design`, with hex colours and with only the slider values that `subspace` supports."""
    colour, tint = ("#" + bytes(parse_colour(name)).hex() if name else None for name in (design.colour, design.tint))
    design = replace(design, colour=colour, tint=str(tint))
    if design.shape is None:
        return design
    controls = {name: round(value, 2) for name, value in design.controls.items() if name in subspace.control_paths}
    axes = np.round(design.axes, 2).tolist() if design.subspace == subspace.hash else []
    shape = replace(design.shape, controls=controls, axes=axes)
    return replace(design, controls=controls, axes=axes, subspace=subspace.hash, shape=shape)
