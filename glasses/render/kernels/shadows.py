"""Soft shadows of the frame on the surface behind it, with one shadow map for each light."""

from dataclasses import dataclass

import cv2
import numpy as np

from glasses.arrays import FloatArray, IntArray, blur_image, normalize_vectors, sample_image, smoothstep
from glasses.face.camera import PinholeCamera
from glasses.frame.assembly import FrameGeometry
from glasses.imaging.polygons import fill_polygons
from glasses.jit import inline, kernel
from glasses.render.kernels.rasterization import render_depth_map

FRAME_SHADOW, LENS_SHADOW = range(2)  # channels of the result of `cast_shadows`
_TEXELS_PER_MM = 0.8
_VIEW_CENTRE_MM = np.array([0.0, -3, -25])
_SHADOW_CONTRAST = 1.35  # a camera's tone curve darkens shadows by more than the blocked light
# Occluders are binned by their distance from the surface. Each bin has its own blur, and the last casts no shadow.
_BIN_DISTANCES_MM = np.array([2.0, 8.0, 19.0, 34.0], np.float32)
_MIN_OCCLUDER_DISTANCE_MM = -5
_LENS_DISTANCE_MM = 9.0


@dataclass(frozen=True)
class ShadowMap:
    camera: PinholeCamera  # orthographic, along the light's direction
    depth: FloatArray  # of the receiving surface, in that camera
    coordinates: FloatArray  # for each cell of the scene's grid, its (column, row) in `depth`
    intensity: FloatArray  # for each cell, the fraction of its illumination that comes from this light
    angular_radius: float  # of the light, in radians


def build_shadow_map(
    direction: FloatArray, angular_radius: float, intensity: FloatArray, vertices: FloatArray, triangles: IntArray,
    cell_positions: FloatArray, size_mm: tuple[int, int],
) -> ShadowMap:  # fmt: skip
    """`direction` points toward the light, and `vertices` and `triangles` are the receiving surface, in head axes.

    `intensity` (H x W) and `cell_positions` (H x W x 3, on that surface) have one entry for each cell of the grid.
    """
    x_axis = normalize_vectors(np.cross([0, 1, 1e-3 - direction[1] ** 8], direction))
    size = round(size_mm[0] * _TEXELS_PER_MM), round(size_mm[1] * _TEXELS_PER_MM)
    camera = PinholeCamera(np.array([x_axis, np.cross(direction, x_axis), direction]), np.zeros(2), _TEXELS_PER_MM, 0.0)
    camera = camera.crop_view(camera.project(_VIEW_CENTRE_MM)[:2] - np.array(size) / 2)
    depth = render_depth_map(camera.project(vertices), triangles, size)
    projected_cells = camera.project(cell_positions)
    coordinates = (projected_cells[..., :2] - 0.5).astype(np.float32)
    visibility = blur_image(smoothstep(-16, -4, projected_cells[..., 2] - sample_image(depth, coordinates)), 2.5)
    return ShadowMap(camera, depth, coordinates, (intensity * visibility).astype(np.float32), angular_radius)


def cast_shadows(
    shadow_maps: tuple[ShadowMap, ...], frame: FrameGeometry, material_opacity: FloatArray, is_tinted: bool
) -> FloatArray:
    """Return H x W x 2 float32: the fraction of each cell's light that the frame blocks, and that passes a tint."""
    mesh = frame.mesh
    shadows = np.zeros((*shadow_maps[0].intensity.shape, 2), np.float32)
    for shadow_map in shadow_maps:
        projected = shadow_map.camera.project(mesh.vertices)
        bins = _bin_occluders(projected, mesh.triangles, mesh.material_indices, material_opacity, shadow_map.depth)
        occlusion = sum(
            _blur_penumbra(occluders, shadow_map, distance_mm)
            for occluders, distance_mm in zip(bins, _BIN_DISTANCES_MM, strict=False)
        )
        shadows[..., FRAME_SHADOW] += _project_to_cells(shadow_map, np.minimum(_SHADOW_CONTRAST * occlusion, 1))
        if is_tinted:
            outlines = shadow_map.camera.project(frame.lens_outlines)[..., :2]
            lens_mask = fill_polygons(shadow_map.depth.shape[::-1], outlines) / np.float32(255)
            occlusion = _blur_penumbra(lens_mask, shadow_map, _LENS_DISTANCE_MM)
            shadows[..., LENS_SHADOW] += _project_to_cells(shadow_map, occlusion)
    return shadows


def _project_to_cells(shadow_map: ShadowMap, occlusion: FloatArray) -> FloatArray:
    values = cv2.remap(occlusion, shadow_map.coordinates, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
    return shadow_map.intensity * values


def _blur_penumbra(occlusion: FloatArray, shadow_map: ShadowMap, distance_mm: float) -> FloatArray:
    sigma = 0.5 + 0.36 * shadow_map.angular_radius * distance_mm * _TEXELS_PER_MM
    return np.asarray(cv2.GaussianBlur(occlusion, (2 * round(2.2 * sigma) + 1,) * 2, sigma))


@kernel
def _bin_occluders(
    projected: FloatArray, triangles: IntArray, material_indices: IntArray, opacity: FloatArray, depth: FloatArray
) -> FloatArray:
    """Return an occlusion image for each distance bin except the last.

    A triangle is smaller than any penumbra, so its area is splatted at its centroid, into the two nearest bins.
    """
    height, width = depth.shape
    bins = np.zeros((len(_BIN_DISTANCES_MM), height, width), np.float32)
    for triangle in range(len(triangles)):
        corners = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        x = _average_corners(projected, corners, 0) - 0.5
        y = _average_corners(projected, corners, 1) - 0.5
        if not (0 <= x < width - 1 and 0 <= y < height - 1):
            continue
        distance_mm = _average_corners(projected, corners, 2) - depth[int(y + 0.5), int(x + 0.5)]
        if not _MIN_OCCLUDER_DISTANCE_MM < distance_mm < _BIN_DISTANCES_MM[-1]:
            continue
        # Halve the area, because the front and the back faces of a solid are both splatted.
        area = _compute_area(projected, corners) / 2 * opacity[material_indices[triangle]]
        near_bin = int(distance_mm > _BIN_DISTANCES_MM[1]) + int(distance_mm > _BIN_DISTANCES_MM[2])
        near_mm = _BIN_DISTANCES_MM[near_bin]
        far_weight = max(distance_mm - near_mm, 0) / (_BIN_DISTANCES_MM[near_bin + 1] - near_mm)
        for dy in range(2):
            for dx in range(2):
                texel_area = area * abs(1 - dy - y % 1) * abs(1 - dx - x % 1)
                bins[near_bin, int(y) + dy, int(x) + dx] += texel_area * (1 - far_weight)
                bins[near_bin + 1, int(y) + dy, int(x) + dx] += texel_area * far_weight
    return bins[:-1]


@inline
def _average_corners(projected: FloatArray, corners: tuple[int, int, int], axis: int) -> float:
    i, j, k = corners
    return (projected[i, axis] + projected[j, axis] + projected[k, axis]) / 3


@inline
def _compute_area(projected: FloatArray, corners: tuple[int, int, int]) -> float:
    i, j, k = corners
    x1 = projected[j, 0] - projected[i, 0]
    y1 = projected[j, 1] - projected[i, 1]
    x2 = projected[k, 0] - projected[i, 0]
    y2 = projected[k, 1] - projected[i, 1]
    return abs(x1 * y2 - x2 * y1) / 2
