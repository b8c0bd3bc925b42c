"""The front view of a frame in millimetres, with y up: its outlines and its dimensions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from eyebase.errors import InputError
from glasses.arrays import ComplexArray, FloatArray
from glasses.design.design import Design
from glasses.design.shape import Shape
from glasses.frame.export.size_note import get_size_note
from glasses.frame.front import FrameFront, build_front
from glasses.frame.mesh import build_mesh
from glasses.frame.sizes import FrameSizes

Point = tuple[float, float]
TEXT_HEIGHT_MM = 3.0
_CLEARANCE_MM = 7.0
_LINE_SPACING_MM = 4.5
_SIMPLIFY_TOLERANCE_MM = 0.01
_PRECISION_MM = 0.001  # a union on a fixed-precision grid cannot fail from rounding errors
_CUTTER_RADIUS_MM = 0.5  # the minimum radius of an inner corner
_MIN_HOLE_AREA_MM2 = 4.0
_MIN_BRIDGE_MM = 4.0


class Dimension(NamedTuple):
    """The distance from `start` to `end` along `axis`, which is 0 for x and 1 for y."""

    name: str
    start: Point
    end: Point
    axis: int
    line_position: float  # the dimension line's coordinate on the other axis

    @property
    def length_mm(self) -> float:
        return abs(self.end[self.axis] - self.start[self.axis])


@dataclass(frozen=True)
class TechnicalDrawing:
    front: FrameFront
    body: shapely.Geometry  # the silhouette of the front
    lens_outlines: list[FloatArray]  # at x < 0 and at x > 0
    sizes: FrameSizes
    size_note: str

    @classmethod
    def from_design(cls, shape: Shape, design: Design) -> "TechnicalDrawing":
        front = build_front(shape, design)
        lens_outlines = mirror_outline(front.lens_outline)
        if front.lens_outline.real.min() < _MIN_BRIDGE_MM / 2 or not shapely.Polygon(lens_outlines[0]).is_valid:
            raise InputError("This frame's lenses touch or cross; bring the eigen-axes nearer to 0 and export again.")
        mesh = build_mesh(front.body)
        triangles = shapely.polygons(mesh.vertices[mesh.triangles, :2])
        # The triangles of one winding order cover the silhouette of a closed surface.
        is_anticlockwise = shapely.is_ccw(shapely.get_exterior_ring(triangles))
        half = shapely.union_all(triangles[is_anticlockwise], grid_size=_PRECISION_MM)
        body = shapely.union(half, shapely.transform(half, lambda points: points * (-1, 1)), grid_size=_PRECISION_MM)
        sizes = FrameSizes.from_front(front, design)
        return cls(front, clean_polygons(body), lens_outlines, sizes, get_size_note(design))

    @property
    def body_outlines(self) -> list[FloatArray]:
        return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(self.body))]

    @property
    def caption_lines(self) -> list[tuple[Point, str]]:
        """Each line of text with its start point, from top to bottom."""
        x, y = self.caption_origin
        title = f"{self.sizes}. Millimetres, 1:1, front view. Arms {self.sizes.temple_length:.1f} mm."
        return [((x, y + _LINE_SPACING_MM), title), ((x, y), self.size_note)]

    @property
    def caption_origin(self) -> Point:
        """The start point of the caption's last line, which is the drawing's bottom left corner."""
        return self.body.bounds[0], self.dimensions[0].line_position - _CLEARANCE_MM - _LINE_SPACING_MM

    @property
    def dimensions(self) -> list[Dimension]:
        lens = self.lens_outlines[1]
        all_points = np.vstack([*self.body_outlines, *self.lens_outlines])
        (nasal, bottom), (temporal, top) = (lens[select(lens, 0)].tolist() for select in (np.argmin, np.argmax))
        left, right = (all_points[select(all_points[:, 0])].tolist() for select in (np.argmin, np.argmax))
        lower_line_y = all_points[:, 1].min() - _CLEARANCE_MM
        upper_line_y = all_points[:, 1].max() + _CLEARANCE_MM
        return [
            Dimension("lens width", nasal, temporal, 0, lower_line_y),
            Dimension("bridge", (-nasal[0], nasal[1]), nasal, 0, lower_line_y),
            Dimension("lens height", bottom, top, 1, right[0] + _CLEARANCE_MM),
            Dimension("total width", left, right, 0, upper_line_y),
        ]


def mirror_outline(outline: ComplexArray) -> list[FloatArray]:
    """Return the mirror image of `outline` at x < 0 and the original at x > 0. Both are N x 2 and anticlockwise."""
    points = np.c_[outline.real, outline.imag]
    return [points[::-1] * (-1, 1), points]


def clean_polygons(geometry: shapely.Geometry) -> shapely.Geometry:
    """Remove the narrow gaps, small holes and redundant vertices that a union leaves."""
    geometry = geometry.buffer(_CUTTER_RADIUS_MM, quad_segs=4).buffer(-_CUTTER_RADIUS_MM, quad_segs=4)
    parts = [
        shapely.Polygon(
            part.exterior, [ring for ring in part.interiors if shapely.Polygon(ring).area > _MIN_HOLE_AREA_MM2]
        )
        for part in shapely.get_parts(geometry)
    ]
    return shapely.union_all(parts).simplify(_SIMPLIFY_TOLERANCE_MM)
