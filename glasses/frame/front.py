"""The frame front: rims, bridge, endpieces and nose pads, on a surface with face-form wrap and pantoscopic tilt.

Each function builds the half at x > 0. Lengths are in millimetres, in head axes. A `ComplexArray` is in the front view.
"""

from dataclasses import dataclass

import numpy as np

from glasses.arrays import ComplexArray, FloatArray, IntArray, smoothstep
from glasses.design.design import Design
from glasses.design.shape import OUTLINE_POINTS, Shape, compute_outline_normals
from glasses.frame.materials import BODY, LENS_BEVEL, LENS_EDGE, METAL_COLOURS, NOSE_PAD, TRIM
from glasses.frame.mesh import SweptBar

WRAP_RADIUS_MM = 330.0
PANTOSCOPIC_SLOPE = np.tan(np.radians(7))
LENS_CENTRE_MM = 34.0, -3.0
LENS_RECESS_MM = 1.0  # from the front surface back to the lens
GROOVE_DEPTH_MM = 0.4
CLOSED_RIMS = "full", "double_bridge"
_STANDOFF_MM = 19.5  # from the eye corners to the front surface, such that the back of the bridge touches the nose
_RIM_CURVE_RADIUS_MM = 170.0
# Indices of the two sides of a lens outline, each from bottom to top.
_NASAL_INDICES = np.arange(OUTLINE_POINTS // 4, 3 * OUTLINE_POINTS // 4 + 1)[::-1]
_TEMPORAL_INDICES = np.arange(-OUTLINE_POINTS // 4, OUTLINE_POINTS // 4 + 1)
_T = np.linspace(0, 1, 9)[:, None]
_BEZIER_BASIS = np.hstack([(1 - _T) ** 3, 3 * _T * (1 - _T) ** 2, 3 * _T**2 * (1 - _T), _T**3])
_CORNER_ANGLES = np.linspace(0, np.pi / 2, 5)[1:]
_ELLIPSE_POSITIONS = np.array([-1, -0.85, -0.45, 0.45, 0.85, 1])  # of the cross sections, along an ellipse's axis
_Z_AXIS = np.array([0.0, 0, 1])


@dataclass(frozen=True)
class Hinge:
    """The start of a temple, and the temple's cross section there."""

    position: FloatArray
    height: float
    thickness: float


@dataclass(frozen=True)
class FrameFront:
    body: list[SweptBar]  # rims, bridge and endpiece
    hardware: list[SweptBar]  # nose pad, screws, rivets and hinge barrel
    opening: ComplexArray  # the inner edge of the rim
    normals: ComplexArray  # outward unit normals of `opening`
    depth: float
    hinge: Hinge

    @property
    def lens_outline(self) -> ComplexArray:
        """The lens extends beyond `opening`, into the rim's groove."""
        return self.opening + self.normals * GROOVE_DEPTH_MM


def compute_surface_z(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the z of the front surface, which is wrapped around the head, tilted, and domed over each lens."""
    squared_radius = (np.sqrt(x * x + 150) - LENS_CENTRE_MM[0]) ** 2 + (y - LENS_CENTRE_MM[1]) ** 2
    sagitta = squared_radius / (2 * _RIM_CURVE_RADIUS_MM)
    return _STANDOFF_MM + 1.5 - x * x / (2 * WRAP_RADIUS_MM) + y * PANTOSCOPIC_SLOPE - sagitta


def map_to_surface(points: ComplexArray, recess: float | FloatArray = 0.0) -> FloatArray:
    """Return the ... x 3 positions of front-view `points`, `recess` mm behind the front surface."""
    positions = np.empty((*points.shape, 3))
    positions[..., 0] = points.real
    positions[..., 1] = points.imag
    positions[..., 2] = compute_surface_z(points.real, points.imag) - recess
    return positions


def build_front(shape: Shape, design: Design) -> FrameFront:
    opening = shape.lens @ (1, 1j)
    normals = compute_outline_normals(shape.lens) @ (1, 1j)
    is_metal = design.material in METAL_COLOURS
    is_rimless = design.rim == "rimless"
    is_wire = is_metal or is_rimless
    has_upper_rim = design.rim in ("half", "browline")

    depth = 2.1 if is_metal else float(np.clip(1.6 + 0.8 * float(shape.rim.mean()), 2.2, 5.2))
    rim_widths = shape.rim * (1.1 + 0.2 * np.maximum(normals.imag, 0) if design.rim == "browline" else 1)
    if not is_metal:  # the rim of an acetate front is narrower below the lens than above it
        rim_widths = rim_widths * (1 + 0.06 * (normals.imag - normals.imag.mean()))
    outer_edge = opening + normals * rim_widths
    # Metal parts are slimmer than the template's cross sections.
    bridge_height = max(shape.bridge_height * (0.75 if is_metal else 1), 1.3)
    endpiece_height = max(shape.endpiece_height * (0.95 if is_metal else 1.1), 1.8)
    if is_rimless:  # the bridge and the endpiece attach inside the lens
        depth = 1.5
        outer_edge = opening - normals * 3.5
        rim_widths = np.full_like(rim_widths, 0.3)
        bridge_height = min(bridge_height, 1.4)
        endpiece_height = min(endpiece_height, 2.4)

    tip_x = max((opening.real + rim_widths * normals.real).max() + shape.endpiece_length, opening.real.max() + 4)
    max_endpiece_y = outer_edge[_TEMPORAL_INDICES].imag.max() - endpiece_height / 2 - (4.5 if is_rimless else 1.2)
    endpiece_y = min(shape.endpiece_y, max_endpiece_y)
    silhouette = outer_edge
    if not is_wire:
        tip = tip_x - 0.45 * depth + 1j * endpiece_y
        silhouette = _blend_rim_into_endpiece(opening, normals, rim_widths, tip, endpiece_height)
    upper_indices, taper = _locate_upper_rim(
        opening, shape.bridge_y - bridge_height - 5, endpiece_y - endpiece_height - 4
    )
    if has_upper_rim:
        outer_edge = opening + (outer_edge - opening) * taper
        silhouette = opening + (silhouette - opening) * taper

    endpiece, hardware, hinge = _build_endpiece(
        outer_edge, endpiece_y, endpiece_height, tip_x + 1.2 * is_wire, rim_widths.mean(), depth, is_wire
    )
    body = [endpiece]
    if design.rim in CLOSED_RIMS:
        body.append(_build_surface_bar(opening, silhouette, depth, BODY, is_closed=True))
    if has_upper_rim:
        upper_edges = _resample_outline(opening, upper_indices), _resample_outline(silhouette, upper_indices)
        body.append(_build_surface_bar(*upper_edges, depth, BODY))
    if design.rim == "browline":
        eyewire_edge = opening + normals * 1.1
        body.append(_build_surface_bar(opening, eyewire_edge, 1.8, TRIM, recess=0.9, is_closed=True))
        body.append(_build_bridge(eyewire_edge, shape.bridge_y, 2.0, 0.8, 1.8, TRIM, recess=0.6))
    else:
        rim_width = rim_widths.mean() * (0.6 if is_metal else 1)
        body.append(_build_bridge(outer_edge, shape.bridge_y, bridge_height, rim_width, depth, BODY))
    if design.rim == "double_bridge":
        rim_centreline = opening + normals * rim_widths / 2
        body.append(_build_brow_bar(rim_centreline, min(0.8 * bridge_height, 2.6), min(depth, 2.6)))
    if is_rimless:
        mounts = (_NASAL_INDICES, body[-1].edge_a[-1, 1] + bridge_height / 2), (_TEMPORAL_INDICES, endpiece_y)
        hardware += [_build_rivet(_find_edge_points(outer_edge, side, y)[0], 1.1, -0.3) for side, y in mounts]
    if is_metal or design.rim not in CLOSED_RIMS:
        hardware += _build_nose_pad(opening, shape.bridge_y)
    return FrameFront(body, hardware, opening, normals, depth, hinge)


def build_lens_edge(front: FrameFront, thickness_mm: FloatArray) -> tuple[SweptBar, SweptBar]:
    """Return the lens's ground edge, including its internal reflection, and the dark bevel around it.

    `thickness_mm` has one value for each point of the outline.
    """
    inner = front.opening - front.normals * (0.25 + 0.25 * thickness_mm)
    outer = front.opening - front.normals * 0.1
    outlines = np.array([inner, outer, outer - front.normals * 0.1, front.lens_outline])
    edge_inner, edge_outer, bevel_inner, bevel_outer = map_to_surface(outlines, 0.5 + thickness_mm / 2)
    half_depth = np.outer(thickness_mm / 2, _Z_AXIS)
    return (
        SweptBar(edge_inner, edge_outer, half_depth, 0.5, LENS_EDGE, is_closed=True),
        SweptBar(bevel_inner, bevel_outer, 0.85 * half_depth, 0.5, LENS_BEVEL, is_closed=True),
    )


def _blend_rim_into_endpiece(
    opening: ComplexArray, normals: ComplexArray, rim_widths: FloatArray, tip: complex, height: float
) -> ComplexArray:
    """Return the outer edge of an acetate rim. Near a high endpiece it widens toward the convex hull of both parts."""
    points = opening[_TEMPORAL_INDICES]
    directions = normals[_TEMPORAL_INDICES]
    temporal_widths = rim_widths[_TEMPORAL_INDICES]
    hull_points = np.r_[points + directions * temporal_widths, tip + 0.5j * height, tip - 0.5j * height]
    # A ray leaves the convex hull where it first crosses one of the hull's supporting lines.
    support = (hull_points[:, None] * directions.conjugate()).real.max(0)
    line_distances = support - (points[:, None] * directions.conjugate()).real
    cosines = (directions[:, None] * directions.conjugate()).real
    hull_distances = (line_distances / np.maximum(cosines, 1e-3)).min(1)
    height_weight = smoothstep(0.55, 0.75, (tip.imag - points.imag.min()) / np.ptp(points.imag))
    weights = height_weight * smoothstep(-height / 2 - 11, height / 2 - 2, points.imag - tip.imag) ** 2
    extra_widths = np.clip(hull_distances - temporal_widths, 0, 8) * weights * smoothstep(0, 0.25, directions.real)
    widths = rim_widths.copy()
    widths[_TEMPORAL_INDICES] += extra_widths
    return opening + normals * widths


def _build_surface_bar(
    edge_a: ComplexArray, edge_b: ComplexArray, depth: float, material_index: int,
    recess: float = 0.0, is_closed: bool = False,
) -> SweptBar:  # fmt: skip
    """Return a bar whose front face is `recess` mm behind the front surface."""
    edges = map_to_surface(np.array([edge_a, edge_b]), depth / 2 + recess)
    return SweptBar(edges[0], edges[1], _Z_AXIS * depth / 2, 0.46 + 0.04 * depth, material_index, is_closed)


def _find_edge_points(
    outline: ComplexArray, side_indices: IntArray, y: float, arc_offset: float = 0.0
) -> tuple[complex, complex]:
    """Return the point at `y` on one side of `outline`, and the point `arc_offset` mm further up the curve."""
    points = outline[side_indices]
    arc_lengths = np.concatenate([[0], np.abs(points[1:] - points[:-1]).cumsum()])
    arc_length = np.interp(y, np.maximum.accumulate(points.imag), arc_lengths)
    point, offset_point = np.interp([arc_length, arc_length + arc_offset], arc_lengths, points)
    return point, offset_point


def _compute_fillet(start: complex, corner: complex, end: complex) -> ComplexArray:
    """Return a cubic Bezier curve that leaves `start` horizontally and arrives at `end` from `corner`."""
    return _BEZIER_BASIS @ np.array([start, start + 0.6 * (corner.real - start.real), corner, end])


def _locate_upper_rim(opening: ComplexArray, nasal_y: float, temporal_y: float) -> tuple[FloatArray, FloatArray]:
    """Return the fractional outline indices of a half rim's cross sections, and each outline point's width factor."""
    start = np.interp(temporal_y, np.maximum.accumulate(opening[_TEMPORAL_INDICES].imag), _TEMPORAL_INDICES)
    end = np.interp(nasal_y, np.maximum.accumulate(opening[_NASAL_INDICES].imag), _NASAL_INDICES)
    indices = (np.arange(OUTLINE_POINTS) - _TEMPORAL_INDICES[0]) % OUTLINE_POINTS + _TEMPORAL_INDICES[0]
    taper = np.sqrt(np.clip(np.minimum(indices - start, end - indices) / 3.5 + 0.15, 0.15, 1))
    return np.linspace(start, end, 48), taper


def _resample_outline(outline: ComplexArray, fractional_indices: FloatArray) -> ComplexArray:
    return np.interp(fractional_indices, np.arange(OUTLINE_POINTS), outline, period=OUTLINE_POINTS)


def _build_bridge(
    outer_edge: ComplexArray, y: float, height: float, rim_width: float, depth: float, material_index: int,
    recess: float = -0.08,
) -> SweptBar:  # fmt: skip
    y = min(y, outer_edge.imag.max() - height / 2 - 2.5)
    # A thin wire bridge arches over the nose, and a tall acetate bridge is nearly straight.
    arch_height = float(np.interp(height, [1.5, 4.5], [2.2, 0.7]))
    top_joint = _find_edge_points(outer_edge, _NASAL_INDICES, y + height / 2 - arch_height, min(1.6 * rim_width, 4))
    bottom_joint = _find_edge_points(
        outer_edge, _NASAL_INDICES, y - height / 2 - arch_height, -min(1.9 * rim_width, 4.5)
    )
    top = _compute_fillet(1j * (y + height / 2), *top_joint)
    bottom = _compute_fillet(1j * (y - height / 2), *bottom_joint)
    # The last cross section lies inside the rim, which hides the end cap. The first lies beyond x = 0.
    inset = 1j * (bottom[-1] - top[-1]) / abs(bottom[-1] - top[-1]) * 0.05 * rim_width
    top_edge = np.r_[-top[1].conjugate(), top, top[-1] * 0.7 + bottom[-1] * 0.3 + inset]
    bottom_edge = np.r_[-bottom[1].conjugate(), bottom, top[-1] * 0.3 + bottom[-1] * 0.7 + inset]
    return _build_surface_bar(bottom_edge, top_edge, depth, material_index, recess)


def _build_brow_bar(rim_centreline: ComplexArray, height: float, depth: float) -> SweptBar:
    """Return the upper bar of a double bridge."""
    end, _ = _find_edge_points(rim_centreline, _NASAL_INDICES, rim_centreline[_NASAL_INDICES].imag.max() - 1.6)
    t = np.linspace(-0.1, 1, 8)
    centreline = t * end.real + 1j * (end.imag + 0.5 * (1 - t * t))
    return _build_surface_bar(centreline - 0.5j * height, centreline + 0.5j * height, depth, BODY, 0.1)


def _build_endpiece(
    outer_edge: ComplexArray, y: float, height: float, tip_x: float, rim_width: float, depth: float, is_wire: bool
) -> tuple[SweptBar, list[SweptBar], Hinge]:
    """Return the endpiece, which extends from the rim to `tip_x` and turns backward, its hardware, and the hinge."""
    flare = rim_width * (0.6 if is_wire else 1.3)
    top_joint = _find_edge_points(outer_edge, _TEMPORAL_INDICES, y + height / 2 + 0.3, flare)
    bottom_joint = _find_edge_points(outer_edge, _TEMPORAL_INDICES, y - height / 2 - 0.3, -flare)
    corner_radius = depth / 2 + (0.9 if is_wire else 0.1)
    corner_x = max(tip_x - corner_radius - depth / 2, top_joint[0].real + 0.4, bottom_joint[0].real + 0.4)
    bottom = _compute_fillet(corner_x + 1j * (y - height / 2), *bottom_joint)[::-1]
    top = _compute_fillet(corner_x + 1j * (y + height / 2), *top_joint)[::-1]
    # The first cross section lies inside the rim, which hides the end cap.
    inset = -1j * (bottom[0] - top[0]) / abs(bottom[0] - top[0]) * 0.15 * rim_width
    bottom_edge = np.r_[bottom[0] * 0.7 + top[0] * 0.3 + inset, bottom]
    top_edge = np.r_[top[0] * 0.7 + bottom[0] * 0.3 + inset, top]
    front_part = _build_surface_bar(bottom_edge, top_edge, depth, BODY, -0.08)
    endpiece = _append_corner(front_part, depth, corner_radius, 6.0 if is_wire else 3.0)

    end = (endpiece.edge_a[-1] + endpiece.edge_b[-1]) / 2
    rivet_offsets = () if is_wire or height < 4 else (0.1, 1.7)
    rivets = [_build_rivet(corner_x + 1j * y - offset, 0.48, -0.05) for offset in rivet_offsets]
    axis = end - (depth / 2 + 0.3, 0, 0) + np.outer([-1, 1], [0, min(0.36 * height, 2), 0])
    barrel = SweptBar(axis - _Z_AXIS * 1.4, axis + _Z_AXIS * 1.4, np.array([1.0, 0, 0]), 1.0, TRIM)
    thickness = 1.4 if is_wire else 0.8 * depth
    return endpiece, [barrel, *rivets], Hinge(end + np.array([(depth - thickness) / 2, 0, -0.5]), height, thickness)


def _append_corner(bar: SweptBar, depth: float, radius: float, straight_length: float) -> SweptBar:
    """Extend `bar` with a quarter turn from +x to -z, and then with a straight segment."""
    sin = np.sin(_CORNER_ANGLES)
    cos = np.cos(_CORNER_ANGLES)
    zeros = np.zeros_like(_CORNER_ANGLES)
    offsets = np.c_[radius * sin, zeros, radius * (cos - 1)]
    offsets = np.vstack([offsets, offsets[-1] - _Z_AXIS * straight_length])
    half_depths = [np.tile(bar.half_depth, (len(bar.edge_a), 1)), np.c_[sin, zeros, cos] * depth / 2, [depth / 2, 0, 0]]
    edge_a = np.vstack([bar.edge_a, bar.edge_a[-1] + offsets])
    edge_b = np.vstack([bar.edge_b, bar.edge_b[-1] + offsets])
    return SweptBar(edge_a, edge_b, np.vstack(half_depths), bar.bevel_radius, bar.material_index)


def _build_rivet(centre: complex, radius: float, recess: float) -> SweptBar:
    centreline = centre + radius * _ELLIPSE_POSITIONS
    half_widths = 1j * radius * np.sqrt(1.08 - _ELLIPSE_POSITIONS**2)
    return _build_surface_bar(centreline - half_widths, centreline + half_widths, 0.7, TRIM, recess - 0.25)


def _build_nose_pad(opening: ComplexArray, bridge_y: float) -> list[SweptBar]:
    """Return a transparent nose pad, the pad arm that joins it to the rim, and its metal insert."""
    joint, _ = _find_edge_points(opening, _NASAL_INDICES, bridge_y - 6)
    centre = np.array([min(joint.real - 1.3, 9.2), bridge_y - 11.5, _STANDOFF_MM - 6.0])
    centreline = centre + np.outer(_ELLIPSE_POSITIONS, [-1.7, 5.6, 0.8])
    half_widths = np.outer(np.sqrt(1.1 - _ELLIPSE_POSITIONS**2), [1.5, 0.2, -2.5])
    start = map_to_surface(np.array(joint - 0.4), 1.8)
    pad_arm = _BEZIER_BASIS @ np.array(
        [start, start + np.array([-2.6, 1.0, -3]), centre + np.array([2.4, 2.5, 2]), centre + np.array([0.8, 0, 0.6])]
    )
    arm_half_width = np.array([0.4, 0, 0])
    insert = centreline[2:4] * 0.5 + centre / 2
    insert_half_width = half_widths[2] * 0.3
    return [
        SweptBar(centreline - half_widths, centreline + half_widths, np.array([0.7, 0.15, 0.42]), 0.7, NOSE_PAD),
        SweptBar(pad_arm - arm_half_width, pad_arm + arm_half_width, np.array([0, 0.28, 0.28]), 0.4, TRIM),
        SweptBar(insert - insert_half_width, insert + insert_half_width, np.array([0.9, 0.2, 0.54]), 0.6, TRIM),
    ]
