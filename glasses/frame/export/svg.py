"""The technical drawing as an SVG that prints at a scale of 1:1."""

from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from glasses.arrays import FloatArray
from glasses.design.design import Design
from glasses.design.shape import Shape
from glasses.frame.export.technical_drawing import TEXT_HEIGHT_MM, Dimension, TechnicalDrawing

_MARGIN_MM = 8.0
_TICK_OFFSETS_MM = np.array([[-0.8, -0.8], [0.8, 0.8]])


def encode_svg(shape: Shape, design: Design) -> bytes:
    drawing = TechnicalDrawing.from_design(shape, design)
    left, bottom = drawing.caption_origin
    *_, right, top = (dimension.line_position for dimension in drawing.dimensions)
    box = np.array([left, -top, right - left, top - bottom]) + _MARGIN_MM * np.array([-1, -1, 2, 2])
    size = {"width": f"{box[2]:.3f}mm", "height": f"{box[3]:.3f}mm", "viewBox": " ".join(f"{x:.3f}" for x in box)}
    style = {"fill": "none", "stroke-width": "0.2", "font-family": "sans-serif", "font-size": f"{TEXT_HEIGHT_MM:g}"}
    svg = Element("svg", size | style, xmlns="http://www.w3.org/2000/svg")
    body_path = _format_path(drawing.body_outlines, "Z")
    SubElement(svg, "path", {"fill-rule": "evenodd"}, id="front", d=body_path, fill="#ddd", stroke="#000")
    SubElement(svg, "path", id="lenses", d=_format_path(drawing.lens_outlines, "Z"), stroke="#06c")
    annotations = SubElement(svg, "g", id="dimensions")
    for dimension in drawing.dimensions:
        _add_dimension(annotations, dimension)
    for (x, y), line in drawing.caption_lines:
        SubElement(annotations, "text", x=f"{x:.3f}", y=f"{-y:.3f}", fill="#000").text = line
    return tostring(svg, "utf-8", xml_declaration=True)


def _add_dimension(parent: Element, dimension: Dimension) -> None:
    points = np.array([dimension.start, dimension.end])
    dimension_line = points.copy()
    dimension_line[:, 1 - dimension.axis] = dimension.line_position
    extension_lines = np.stack([points, dimension_line], axis=1)
    lines = [dimension_line, *extension_lines, *(end + _TICK_OFFSETS_MM for end in dimension_line)]
    SubElement(parent, "path", {"stroke-width": "0.1"}, d=_format_path(lines), stroke="#666")
    x, y = dimension_line.mean(0)
    placement = {"transform": f"translate({x:.3f} {-y:.3f}) rotate({-90 * dimension.axis})", "text-anchor": "middle"}
    label = SubElement(parent, "text", placement, id=dimension.name.replace(" ", "-"), y="-1", fill="#000")
    label.text = f"{dimension.length_mm:.1f}"


def _format_path(polylines: list[FloatArray], close_command: str = "") -> str:
    """Return SVG path data, with y flipped to point down."""
    return " ".join("M" + " ".join(f"{x:.3f},{-y:.3f}" for x, y in points) + close_command for points in polylines)
