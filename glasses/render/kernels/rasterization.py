"""A multisampled scanline rasterizer with a depth buffer.

Projected vertices are V x 3 float32: x and y in pixels, and a depth that increases toward the camera.
"""

import functools

import numpy as np

from glasses.arrays import FloatArray, IntArray
from glasses.jit import inline, kernel

FAR_DEPTH = -1000.0  # the depth where there is no surface
_MIN_FRONT_FACING_NORMAL_Z = -0.02
_MIN_DOUBLE_AREA = 1e-7
_SAMPLE_STRIDES = {1: 1, 5: 2, 8: 3, 13: 5}  # by sample count: Fibonacci lattices


@functools.cache
def get_sample_offsets(sample_count: int) -> FloatArray:
    """Return an N-rooks pattern: for each of a pixel's `sample_count` rows, the x of its sample, in (0, 1)."""
    stride = _SAMPLE_STRIDES[sample_count]
    columns = (np.arange(sample_count) * stride + sample_count // 2 * (1 - stride)) % sample_count
    return (columns + 0.5).astype(np.float32) / sample_count


def render_depth_map(projected: FloatArray, triangles: IntArray, size: tuple[int, int]) -> FloatArray:
    """Return the H x W float32 depth at each pixel's centre, or FAR_DEPTH. `size` is (width, height)."""
    depth_buffer = np.full(size[::-1], FAR_DEPTH, np.float32)
    buffers = depth_buffer, np.empty(depth_buffer.shape, np.int32), np.empty(depth_buffer.shape, np.int32)
    projected = np.ascontiguousarray(projected, np.float32)
    rasterize_triangles(projected, triangles, np.arange(len(triangles)), 0, 0, get_sample_offsets(1), *buffers)
    return depth_buffer


@kernel
def cull_back_faces(projected: FloatArray, normals: FloatArray, triangles: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the indices of the front-facing triangles, and their bounding boxes as (left, top, right, bottom)."""
    triangle_indices = np.empty(len(triangles), np.int64)
    boxes = np.empty((len(triangles), 4), np.float32)
    count = 0
    for triangle in range(len(triangles)):
        i, j, k = _get_corners(triangles, triangle)
        if max(normals[i, 2], normals[j, 2], normals[k, 2]) > _MIN_FRONT_FACING_NORMAL_Z:
            for axis in range(2):
                boxes[count, axis] = min(projected[i, axis], projected[j, axis], projected[k, axis])
                boxes[count, axis + 2] = max(projected[i, axis], projected[j, axis], projected[k, axis])
            triangle_indices[count] = triangle
            count += 1
    return triangle_indices[:count], boxes[:count]


@kernel
def select_tile_triangles(
    triangle_indices: IntArray, boxes: FloatArray, left: int, top: int, right: int, bottom: int
) -> IntArray:
    """Return those of `triangle_indices` whose bounding box overlaps the tile."""
    selected = np.empty(len(triangle_indices), np.int64)
    count = 0
    for i in range(len(triangle_indices)):
        selected[count] = triangle_indices[i]
        count += (boxes[i, 2] >= left) & (boxes[i, 0] <= right) & (boxes[i, 3] >= top) & (boxes[i, 1] <= bottom)
    return selected[:count]


@kernel
def rasterize_triangles(
    projected: FloatArray, triangles: IntArray, triangle_indices: IntArray, left: int, top: int,
    sample_offsets: FloatArray, depth_buffer: FloatArray, triangle_buffer: IntArray, coverage_masks: IntArray,
) -> None:  # fmt: skip
    """Rasterize `triangles[triangle_indices]` into the buffers of the tile whose corner is (`left`, `top`).

    `depth_buffer` and `triangle_buffer` have one row for each row of samples. `coverage_masks` has one element for
    each pixel, with one bit for each covered sample. `triangle_buffer` is undefined at the other samples.
    """
    sample_count = len(sample_offsets)
    row_count, width = depth_buffer.shape
    for triangle in triangle_indices:
        i, j, k = _sort_corners_by_y(projected, triangles, triangle)
        x0, y0, z0 = _get_sample_coordinates(projected, i, left, top, sample_count)
        x1, y1, z1 = _get_sample_coordinates(projected, j, left, top, sample_count)
        x2, y2, z2 = _get_sample_coordinates(projected, k, left, top, sample_count)
        double_area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if not abs(double_area) > _MIN_DOUBLE_AREA:  # also true for NaN
            continue
        dz_dx = ((z1 - z0) * (y2 - y0) - (z2 - z0) * (y1 - y0)) / double_area
        dz_dy = ((z2 - z0) * (x1 - x0) - (z1 - z0) * (x2 - x0)) / double_area
        slope_02 = (x2 - x0) / (y2 - y0)
        slope_01 = (x1 - x0) / (y1 - y0)
        slope_12 = (x2 - x1) / (y2 - y1)
        first_row = _round_up_in_range(y0, row_count)
        pixel_row = first_row // sample_count
        sample = first_row % sample_count
        for row in range(first_row, _round_up_in_range(y2, row_count)):
            offset = sample_offsets[sample]
            long_edge_x = x0 + (row - y0) * slope_02 - offset
            short_edge_x = (x0 + (row - y0) * slope_01 if row < y1 else x1 + (row - y1) * slope_12) - offset
            row_start_z = z0 + (row - y0) * dz_dy + (offset - x0) * dz_dx
            start = _round_up_in_range(min(long_edge_x, short_edge_x), width)
            stop = _round_up_in_range(max(long_edge_x, short_edge_x), width)
            for column in range(start, stop):
                z = row_start_z + column * dz_dx
                index = np.uint64(row), np.uint64(column)  # unsigned, so that Numba omits the wraparound test
                if z > depth_buffer[index]:
                    depth_buffer[index] = z
                    triangle_buffer[index] = triangle
                    coverage_masks[np.uint64(pixel_row), np.uint64(column)] |= 1 << sample
            sample += 1
            if sample == sample_count:
                pixel_row += 1
                sample = 0


@inline
def _get_corners(triangles: IntArray, triangle: int) -> tuple[int, int, int]:
    return triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]


@inline
def _sort_corners_by_y(projected: FloatArray, triangles: IntArray, triangle: int) -> tuple[int, int, int]:
    i, j, k = _get_corners(triangles, triangle)
    if projected[j, 1] < projected[i, 1]:
        i, j = j, i
    if projected[k, 1] < projected[j, 1]:
        j, k = k, j
    if projected[j, 1] < projected[i, 1]:
        i, j = j, i
    return i, j, k


@inline
def _get_sample_coordinates(
    projected: FloatArray, vertex: int, left: int, top: int, sample_count: int
) -> tuple[float, float, float]:
    """Return x in pixels and y in sample rows, both relative to the tile, and the depth."""
    return projected[vertex, 0] - left, (projected[vertex, 1] - top) * sample_count - 0.5, projected[vertex, 2]


@inline
def _round_up_in_range(value: float, max_value: int) -> int:
    return int(np.ceil(min(max(value, 0), max_value)))
