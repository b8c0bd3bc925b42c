"""The frame front as a watertight STL in millimetres: curved, without lenses, with a V groove in each rim.

A rimless front is three solids: the bridge and the two endpieces. Every other front is one solid.
"""

import numpy as np
import shapely
import trimesh

from eyebase.errors import InputError
from glasses.arrays import FloatArray
from glasses.design.design import Design
from glasses.design.shape import Shape
from glasses.frame.export.size_note import get_size_note
from glasses.frame.export.technical_drawing import TechnicalDrawing, clean_polygons, mirror_outline
from glasses.frame.front import GROOVE_DEPTH_MM, compute_surface_z
from glasses.frame.mesh import triangulate_grid

_MIN_WALL_MM = 0.9  # outside the groove; a thinner rim can neither be printed nor hold a lens
_MIN_DEPTH_MM = 2.4
_GROOVE_WIDTH_MM = 1.4
_MAX_EDGE_LENGTH_MM = 2.0
_HEADER_BYTES = 80


def encode_stl(shape: Shape, design: Design) -> bytes:
    drawing = TechnicalDrawing.from_design(shape, design)
    is_rimless = design.rim == "rimless"
    depth_mm = max(drawing.front.depth, _MIN_DEPTH_MM)
    profile, groove_points = (drawing.body, {}) if is_rimless else _build_rimmed_profile(drawing)
    profile = shapely.orient_polygons(profile)
    triangulation = shapely.orient_polygons(shapely.constrained_delaunay_triangles(profile))
    triangles_2d = shapely.get_coordinates(triangulation).reshape(-1, 4, 2)[:, :3]
    triangles = [_append_z(triangles_2d, 0), _append_z(triangles_2d[:, ::-1], depth_mm)]
    ring_depths_mm = [0, *(depth_mm + _GROOVE_WIDTH_MM * np.array([-1, 0, 1])) / 2, depth_mm]
    for ring in shapely.get_rings(shapely.get_parts(profile)):
        outline = shapely.get_coordinates(ring)[:-1]
        groove = np.array([groove_points.get(tuple(point), point) for point in outline])
        triangles.append(_triangulate_wall([outline, outline, groove, outline, outline], ring_depths_mm))
    # Validate the solid in float32, the precision of the file.
    solid = trimesh.Trimesh(**trimesh.triangles.to_kwargs(np.vstack(triangles).astype(np.float32)))
    if not solid.is_volume or not (is_rimless or isinstance(profile, shapely.Polygon)):
        raise InputError("This frame is not one solid piece; bring the eigen-axes nearer to 0 and export again.")
    header = f"Eyeforge, mm, 1:1. {get_size_note(design)}".encode().ljust(_HEADER_BYTES)
    return header + trimesh.exchange.stl.export_stl(solid)[_HEADER_BYTES:]


def _build_rimmed_profile(drawing: TechnicalDrawing) -> tuple[shapely.Geometry, dict[tuple[float, ...], FloatArray]]:
    """Return the front view with its lens openings, and the groove's bottom for each grooved vertex of an opening."""
    openings = np.array(mirror_outline(drawing.front.opening))
    lenses = np.array(drawing.lens_outlines)
    # Thicken the rim to _MIN_WALL_MM only where the design has a rim.
    dilated_body = drawing.body.buffer(GROOVE_DEPTH_MM + _MIN_WALL_MM)
    walls = shapely.intersection(shapely.buffer(shapely.polygons(lenses), _MIN_WALL_MM), dilated_body)
    silhouette = clean_polygons(shapely.union_all([drawing.body, *walls])).segmentize(_MAX_EDGE_LENGTH_MM)
    is_grooved = shapely.contains_xy(silhouette.buffer(-_MIN_WALL_MM / 2), lenses[..., 0], lenses[..., 1])
    groove_points = dict(zip(map(tuple, openings[is_grooved]), lenses[is_grooved], strict=True))
    return silhouette.difference(shapely.multipolygons(openings)), groove_points


def _append_z(points: FloatArray, depth_mm: float) -> FloatArray:
    """Return the ... x 3 positions of ... x 2 `points`, `depth_mm` behind the front surface."""
    return np.concatenate([points, compute_surface_z(points[..., :1], points[..., 1:]) - depth_mm], axis=-1)


def _triangulate_wall(rings: list[FloatArray], depths_mm: list[float]) -> FloatArray:
    """Return the T x 3 x 3 triangles that join `rings` from front to back. The solid is on each ring's left."""
    vertices = np.vstack([_append_z(ring, depth_mm) for ring, depth_mm in zip(rings, depths_mm, strict=True)])
    return vertices[triangulate_grid(len(rings), len(rings[0]), wrap_columns=True)]
