"""Triangle meshes, and the primitive of every frame part: a rounded rectangle swept between two curves."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glasses.arrays import MIRROR_X, FloatArray, IntArray
from glasses.jit import inline, kernel

_RING_VERTEX_COUNT = 12  # vertices around a cross section: three on each bevelled corner
_FACE_CURVATURE_RADIANS = 0.14  # polishing rounds the flat faces by this angle
_WAVINESS_AMPLITUDE = 0.07
_MAX_BEVEL_FRACTION = 0.9  # of a cross section's half width and half depth
_CAP_LENGTH_FRACTION = 0.4  # of the smaller of the two
_CORNER_ANGLES = _FACE_CURVATURE_RADIANS, np.pi / 4, np.pi / 2 - _FACE_CURVATURE_RADIANS
_RING_ANGLES = np.array([quadrant * np.pi / 2 + angle for quadrant in range(4) for angle in _CORNER_ANGLES])
_RING_COS = np.cos(_RING_ANGLES)
_RING_SIN = np.sin(_RING_ANGLES)
_BAR, _SECTION, _PREVIOUS_SECTION, _NEXT_SECTION, _CAP_SIGN = range(5)  # columns of the ring table
_Vector = tuple[float, float, float]


@dataclass(frozen=True)
class SweptBar:
    """A solid with N cross sections. Each is a rounded rectangle from `edge_a` to `edge_b`. Lengths are in mm."""

    edge_a: FloatArray  # N x 3
    edge_b: FloatArray  # N x 3
    half_depth: FloatArray  # 3, or N x 3: from the middle of a cross section to one of its faces
    bevel_radius: float
    material_index: int
    is_closed: bool = False

    def mirror(self) -> "SweptBar":
        """Return the reflection in the plane x = 0."""
        vectors = self.edge_a * MIRROR_X, self.edge_b * MIRROR_X, self.half_depth * MIRROR_X
        return SweptBar(*vectors, self.bevel_radius, self.material_index, self.is_closed)


@dataclass(frozen=True)
class Mesh:
    vertices: FloatArray  # V x 3, in mm
    normals: FloatArray  # V x 3, unit length
    triangles: IntArray  # T x 3 vertex indices
    material_indices: IntArray  # T


def build_mesh(bars: Sequence[SweptBar]) -> Mesh:
    layout = tuple((len(bar.edge_a), bar.is_closed, bar.material_index) for bar in bars)
    triangles, material_indices, rings = _build_topology(layout)
    sections = np.empty((3, sum(len(bar.edge_a) for bar in bars), 3))
    start = 0
    for bar in bars:
        stop = start + len(bar.edge_a)
        sections[0, start:stop] = bar.edge_a
        sections[1, start:stop] = bar.edge_b
        sections[2, start:stop] = bar.half_depth
        start = stop
    outlines = _compute_section_outlines(sections, np.array([bar.bevel_radius for bar in bars], float), rings)
    vertices, normals = _sweep_sections(sections, outlines, rings)
    return Mesh(vertices.reshape(-1, 3), normals.reshape(-1, 3), triangles, material_indices)


def triangulate_grid(
    row_count: int, column_count: int, wrap_rows: bool = False, wrap_columns: bool = False
) -> IntArray:
    """Return T x 3 uint32 indices into a row-major grid of vertices. The two triangles of a quad are consecutive."""
    indices = np.arange(row_count * column_count).reshape(row_count, column_count)
    indices = np.pad(indices, ((0, int(wrap_rows)), (0, int(wrap_columns))), "wrap")
    quads = np.stack([indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]], axis=-1).reshape(-1, 4)
    # With unsigned indices, Numba omits the wraparound test for negative ones.
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).astype(np.uint32)


@functools.lru_cache(maxsize=256)
def _build_topology(layout: tuple[tuple[int, bool, int], ...]) -> tuple[IntArray, IntArray, IntArray]:
    """Return the triangles, their material indices, and the ring table, which has a row for each ring of vertices.

    An open bar has an extra ring at each end, which is collapsed to a point to form a cap.
    """
    triangles = []
    material_indices = []
    rings: list[tuple[int, ...]] = []
    section_offset = 0
    for bar_index, (section_count, is_closed, material_index) in enumerate(layout):
        last_section = section_count - 1
        sections = np.arange(section_count) if is_closed else np.r_[0, np.arange(section_count), last_section]
        neighbours = np.c_[sections, sections - 1, sections + 1]
        neighbours = neighbours % section_count if is_closed else neighbours.clip(0, last_section)
        cap_signs = np.zeros(len(sections), int)
        if not is_closed:
            cap_signs[[0, -1]] = -1, 1
        vertex_offset = _RING_VERTEX_COUNT * len(rings)
        triangles.append(triangulate_grid(len(sections), _RING_VERTEX_COUNT, is_closed, True) + vertex_offset)
        material_indices.append(np.full(len(triangles[-1]), material_index, np.uint32))
        rings += np.c_[np.full(len(sections), bar_index), neighbours + section_offset, cap_signs].tolist()
        section_offset += section_count
    return np.concatenate(triangles), np.concatenate(material_indices), np.array(rings, np.int32)


@kernel
def _compute_section_outlines(sections: FloatArray, bevel_radii: FloatArray, rings: IntArray) -> FloatArray:
    """Return the rounded rectangle of each cross section, as N x _RING_VERTEX_COUNT x 3 points.

    `sections` is 3 x N x 3: the bars' `edge_a`, `edge_b` and `half_depth`.
    """
    outlines = np.empty((sections.shape[1], _RING_VERTEX_COUNT, 3))
    for ring in range(len(rings)):
        section = rings[ring, _SECTION]
        width_axis, half_width, depth_axis, half_depth = _compute_section_axes(sections, section)
        radius = min(bevel_radii[rings[ring, _BAR]], _MAX_BEVEL_FRACTION * half_width, _MAX_BEVEL_FRACTION * half_depth)
        for k in range(_RING_VERTEX_COUNT):
            u = np.sign(_RING_COS[k]) * (half_width - radius) + radius * _RING_COS[k]
            v = np.sign(_RING_SIN[k]) * (half_depth - radius) + radius * _RING_SIN[k]
            for axis in range(3):
                centre = (sections[0, section, axis] + sections[1, section, axis]) / 2
                outlines[section, k, axis] = centre + u * width_axis[axis] + v * depth_axis[axis]
    return outlines


@kernel
def _sweep_sections(sections: FloatArray, outlines: FloatArray, rings: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the vertices and normals of each ring."""
    vertices = np.empty((len(rings), _RING_VERTEX_COUNT, 3))
    normals = np.empty((len(rings), _RING_VERTEX_COUNT, 3))
    for ring in range(len(rings)):
        section = rings[ring, _SECTION]
        previous_section = rings[ring, _PREVIOUS_SECTION]
        next_section = rings[ring, _NEXT_SECTION]
        cap_sign = rings[ring, _CAP_SIGN]
        width_axis, half_width, depth_axis, half_depth = _compute_section_axes(sections, section)
        for k in range(_RING_VERTEX_COUNT):
            start = outlines[previous_section, k]
            end = outlines[next_section, k]
            tangent, _ = _normalize_vector(end[0] - start[0], end[1] - start[1], end[2] - start[2])
            normal = _compute_outward_normal(tangent, width_axis, depth_axis, _RING_COS[k], _RING_SIN[k])
            normal = _add_waviness(normal, outlines[section, 0, 0], outlines[section, 0, 1], outlines[section, 0, 2])
            for axis in range(3):
                vertices[ring, k, axis] = outlines[section, k, axis]
                normals[ring, k, axis] = normal[axis]
                if cap_sign:
                    offset = cap_sign * tangent[axis] * _CAP_LENGTH_FRACTION * min(half_width, half_depth)
                    vertices[ring, k, axis] = (sections[0, section, axis] + sections[1, section, axis]) / 2 + offset
                    normals[ring, k, axis] = cap_sign * tangent[axis]
    return vertices, normals


@inline
def _normalize_vector(x: float, y: float, z: float) -> tuple[_Vector, float]:
    """Return the unit vector and the length."""
    length = np.sqrt(x * x + y * y + z * z) + 1e-9
    return (x / length, y / length, z / length), length


@inline
def _compute_section_axes(sections: FloatArray, section: int) -> tuple[_Vector, float, _Vector, float]:
    """Return a cross section's width axis, half width, depth axis and half depth."""
    edge_a = sections[0, section]
    edge_b = sections[1, section]
    depth_vector = sections[2, section]
    width_axis, width = _normalize_vector(edge_b[0] - edge_a[0], edge_b[1] - edge_a[1], edge_b[2] - edge_a[2])
    depth_axis, half_depth = _normalize_vector(depth_vector[0], depth_vector[1], depth_vector[2])
    return width_axis, width / 2, depth_axis, half_depth


@inline
def _compute_outward_normal(
    tangent: _Vector, width_axis: _Vector, depth_axis: _Vector, cos: float, sin: float
) -> _Vector:
    """Return the unit vector that is perpendicular to the bar's `tangent` and to the ring's tangent at one angle."""
    ring_x = depth_axis[0] * cos - width_axis[0] * sin
    ring_y = depth_axis[1] * cos - width_axis[1] * sin
    ring_z = depth_axis[2] * cos - width_axis[2] * sin
    (x, y, z), _ = _normalize_vector(
        tangent[1] * ring_z - tangent[2] * ring_y,
        tangent[2] * ring_x - tangent[0] * ring_z,
        tangent[0] * ring_y - tangent[1] * ring_x,
    )
    width_component = x * width_axis[0] + y * width_axis[1] + z * width_axis[2]
    depth_component = x * depth_axis[0] + y * depth_axis[1] + z * depth_axis[2]
    return (x, y, z) if width_component * cos + depth_component * sin >= 0 else (-x, -y, -z)


@inline
def _add_waviness(normal: _Vector, x: float, y: float, z: float) -> _Vector:
    """Perturb `normal` with the low-frequency waviness of hand polishing, which breaks a highlight into glints."""
    wave_x = _approximate_sine(0.043 * abs(x) + 0.061 * y + 0.03 * z)
    wave_y = _approximate_sine(0.057 * abs(x) - 0.037 * y + 0.041 * z + 0.3)
    return _normalize_vector(
        normal[0] + _WAVINESS_AMPLITUDE * wave_x * np.sign(x), normal[1] + _WAVINESS_AMPLITUDE * wave_y, normal[2]
    )[0]


@inline
def _approximate_sine(cycles: float) -> float:
    """Return a piecewise parabolic approximation of -sin(2 pi `cycles`)."""
    phase = 2 * (cycles - np.floor(cycles)) - 1
    return 4 * phase * (1 - abs(phase))
