"""The technical drawing as a DXF in millimetres, on the layers FRONT, LENSES and DIMENSIONS."""

import io

from ezdxf import filemanagement, units

from glasses.design.design import Design
from glasses.design.shape import Shape
from glasses.frame.export.technical_drawing import TEXT_HEIGHT_MM, TechnicalDrawing

_LAYER_COLOURS = {"FRONT": 7, "LENSES": 5, "DIMENSIONS": 8}
_DIMENSION_STYLE = {"dimtxt": TEXT_HEIGHT_MM, "dimtsz": 0.8, "dimdec": 1, "dimzin": 0, "dimdsep": ord("."), "dimtad": 1}


def encode_dxf(shape: Shape, design: Design) -> bytes:
    drawing = TechnicalDrawing.from_design(shape, design)
    document = filemanagement.new("R2010", units=units.MM)
    modelspace = document.modelspace()
    annotation_attributes = {"layer": "DIMENSIONS"}
    document.dimstyles.new("FRAME", _DIMENSION_STYLE)
    for layer, colour in _LAYER_COLOURS.items():
        document.layers.add(layer, color=colour)
    for layer, outlines in (("FRONT", drawing.body_outlines), ("LENSES", drawing.lens_outlines)):
        for outline in outlines:
            modelspace.add_lwpolyline(outline.tolist(), close=True, dxfattribs={"layer": layer})
    for _, start, end, axis, line_position in drawing.dimensions:
        base = (line_position, 0) if axis else (0, line_position)
        modelspace.add_linear_dim(
            base, start, end, angle=90 * axis, dimstyle="FRAME", dxfattribs=annotation_attributes
        ).render()
    for position, line in drawing.caption_lines:
        modelspace.add_text(line, height=TEXT_HEIGHT_MM * 0.8, dxfattribs=annotation_attributes).set_placement(position)
    buffer = io.StringIO()
    document.write(buffer)
    return buffer.getvalue().encode()
