"""Shading of a rasterized tile into a premultiplied layer.

Radiance is the square of the pixel value, which approximates sRGB's transfer function at the cost of one square root.
Samples are averaged as pixel values, not as radiance, because that is how photos are resized.
"""

from typing import Any, NamedTuple

import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray, IntArray
from glasses.frame.materials import BEVELLED, TORTOISE_TEXELS_PER_MM, TORTOISE_TEXTURE_SIZE, LensMaterial, Materials
from glasses.jit import inline, kernel
from glasses.render.kernels.pixel_maps import FRAME_HAIR, TEMPLE_HAIR, PixelMaps

# A layer's channels: premultiplied RGB, an alpha for each colour, the covered area, and padding for SIMD.
COLOUR_CHANNEL = 0
ALPHA_CHANNEL = 3
COVERAGE_CHANNEL = 6
CHANNEL_COUNT = 8
# A fragment is the part of one triangle in one pixel. Its offsets are the centroid of its samples in that pixel.
_ROW, _COLUMN, _TRIANGLE = range(3)  # columns of `fragment_indices`
_OFFSET_X, _OFFSET_Y, _DEPTH, _AREA = range(4)  # columns of `fragment_values`

_GRAZING_REFLECTANCE = 0.12  # far below Fresnel's 1, because at a grazing angle a frame reflects its own shadow
_INTERNAL_REFLECTANCE = 0.05
_MAX_PIXEL_VALUE = 1.9  # a highlight may exceed white, so that the blur spreads it like a camera's bloom
_MID_GREY = 0.55
_DEPTH_BIAS_MM = 2.5  # the head mesh is approximate, so the frame stays visible this far inside it
_OCCLUSION_FADE_MM = 1.5
_TEMPLE_FADE_MM = 7.0  # the length over which a temple fades out behind the ear or the hair
_TEMPLE_START_Z_MM = -2.0
_MIN_DEPTH_BEHIND_LENS_MM = 4.0
_FLAT_NORMAL_SQUARED_LENGTH = 0.97  # the mean of a curved triangle's vertex normals is shorter than this
_TEXTURE_ORIGIN_MM = 200  # makes texture coordinates positive
_TEXTURE_SIDE_SHIFT = 97  # texels between the patterns of the frame's two halves
_Vector = tuple[float, float, float]
_Corners = tuple[int, int, int]
_as_index: Any = np.uint32  # with an unsigned index, Numba omits the wraparound test for a negative one


class ProjectedMesh(NamedTuple):
    projected: FloatArray  # V x 3: x and y in pixels, and depth
    normals: FloatArray  # V x 3, in view axes
    vertices: FloatArray  # V x 3, in head axes
    triangles: IntArray
    material_indices: IntArray
    temple_end_z: FloatArray  # where the temple at x < 0, and the one at x > 0, has faded out


class ShadingParameters(NamedTuple):
    reflection_maps: FloatArray  # surface types x S x S x 3
    key_direction: FloatArray
    key_fraction: float
    white_point: FloatArray
    black_level: FloatArray
    tortoise_texture: FloatArray


@kernel
def shade_tile(
    mesh: ProjectedMesh, materials: Materials, parameters: ShadingParameters, lens_material: LensMaterial,
    maps: PixelMaps, lens_mask: Pixels, left: int, top: int, sample_offsets: FloatArray,
    depth_buffer: FloatArray, triangle_buffer: IntArray, coverage_masks: IntArray, blur_kernel: FloatArray,
) -> FloatArray:  # fmt: skip
    """Return the tile's float32 layer, blurred with the separable `blur_kernel` and padded by that kernel's radius.

    The buffers are those of `rasterize_triangles`.
    """
    fragment_indices, fragment_values = _collect_fragments(
        coverage_masks, triangle_buffer, depth_buffer, sample_offsets
    )
    fragment_channels = _shade_fragments(
        fragment_indices, fragment_values, mesh, materials, parameters, lens_material, maps, lens_mask, left, top
    )
    height, width = coverage_masks.shape
    return _accumulate_layer(fragment_indices, fragment_channels, height, width, blur_kernel)


@kernel
def _collect_fragments(
    coverage_masks: IntArray, triangle_buffer: IntArray, depth_buffer: FloatArray, sample_offsets: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return `fragment_indices` and `fragment_values`, in row-major pixel order."""
    sample_count = len(sample_offsets)
    capacity = np.count_nonzero(coverage_masks) * sample_count
    indices = np.empty((capacity, 3), np.uint32)
    values = np.empty((capacity, 4), np.float32)
    count = 0
    for row in range(coverage_masks.shape[0]):
        for column in range(coverage_masks.shape[1]):
            coverage_mask = coverage_masks[row, column]
            if not coverage_mask:
                continue
            previous_triangle = np.int32(-1)
            fragment = _as_index(0)
            for sample in range(sample_count):
                if coverage_mask >> sample & 1:
                    sample_row = _as_index(row * sample_count + sample)
                    triangle = triangle_buffer[sample_row, column]
                    if triangle >> 1 != previous_triangle >> 1:  # the two triangles of a quad are one fragment
                        fragment = _as_index(count)
                        previous_triangle = triangle
                        count += 1
                        indices[fragment, _ROW] = row
                        indices[fragment, _COLUMN] = column
                        indices[fragment, _TRIANGLE] = triangle
                        values[fragment, _OFFSET_X] = values[fragment, _OFFSET_Y] = values[fragment, _AREA] = 0
                        values[fragment, _DEPTH] = depth_buffer[sample_row, column]
                    values[fragment, _OFFSET_X] += sample_offsets[sample]
                    values[fragment, _OFFSET_Y] += (sample + 0.5) / sample_count
                    values[fragment, _AREA] += 1
    for i in range(count):
        covered_sample_count = values[i, _AREA]
        values[i, _OFFSET_X] /= covered_sample_count
        values[i, _OFFSET_Y] /= covered_sample_count
        values[i, _AREA] = covered_sample_count / sample_count
    return indices[:count], values[:count]


@kernel
def _shade_fragments(
    fragment_indices: IntArray, fragment_values: FloatArray, mesh: ProjectedMesh, materials: Materials,
    parameters: ShadingParameters, lens_material: LensMaterial, maps: PixelMaps, lens_mask: Pixels, left: int, top: int,
) -> FloatArray:  # fmt: skip
    """Return the layer channels of each fragment, weighted by its area and visibility."""
    projected, normals, vertices, triangles, material_indices, temple_end_z = mesh
    albedo, transmittance, reflectance, surface_types, is_textured, _ = materials
    reflection_maps, key_direction, key_fraction, white_point, black_level, tortoise_texture = parameters
    _, _, surface_depth, lens_depth, _, _, hair_masks = maps
    top_transmittance, bottom_transmittance, lens_reflectance = lens_material
    channels = np.zeros((len(fragment_indices), CHANNEL_COUNT), np.float32)
    for i in range(len(fragment_indices)):
        y = _as_index(top + fragment_indices[i, _ROW])
        x = _as_index(left + fragment_indices[i, _COLUMN])
        depth = fragment_values[i, _DEPTH]
        triangle = fragment_indices[i, _TRIANGLE]
        corners = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        material = material_indices[triangle]
        u, v = _compute_barycentric(
            projected, corners, x + fragment_values[i, _OFFSET_X], y + fragment_values[i, _OFFSET_Y]
        )
        position = _interpolate_attribute(vertices, corners, u, v)

        temple_fade = min((position[2] - temple_end_z[_as_index(position[0] > 0)]) / _TEMPLE_FADE_MM, 1.0)
        visibility = min((depth - surface_depth[y, x] + _DEPTH_BIAS_MM) / _OCCLUSION_FADE_MM, 1.6 * temple_fade, 1.0)
        if not visibility > 0:
            continue
        weight = visibility * fragment_values[i, _AREA] * (1 - _get_hair_opacity(hair_masks, x, y, position[2]))
        lens_coverage = lens_mask[y, x] / 255 if depth < lens_depth[y, x] - _MIN_DEPTH_BEHIND_LENS_MM else 0.0

        nx, ny, nz = _interpolate_normal(normals, corners, u, v)
        surface_type = surface_types[material, 1] if _is_curved(normals, corners) else surface_types[material, 0]
        reflection = _sample_reflection_map(reflection_maps, _as_index(surface_type), nx, ny)
        fresnel = (1 - nz) ** 5 * _GRAZING_REFLECTANCE  # Schlick's approximation
        irradiance = _compute_irradiance(key_direction, key_fraction, nx, ny, nz)
        texel = _sample_tortoise_texture(tortoise_texture, position) if is_textured[material] else 0.0
        is_transparent = transmittance[material, 1, 0] + transmittance[material, 1, 2] > 0
        # The far side of a transparent part reflects too, which gives its edges dark bands and glints.
        internal_reflection = (0.0, 0.0, 0.0)
        if is_transparent:
            internal_reflection = _sample_reflection_map(reflection_maps, BEVELLED, -0.9 * nx, -0.9 * ny)
        for c in range(3):
            part_transmittance = _interpolate_colours(transmittance, material, c, texel)
            lens_transmittance = (top_transmittance[c] + bottom_transmittance[c]) / 2
            radiance = _interpolate_colours(albedo, material, c, texel) * irradiance * white_point[c]
            specular = reflection[c] * (reflectance[material, c] + (1 - reflectance[material, c]) * fresnel)
            radiance += specular + _INTERNAL_REFLECTANCE * part_transmittance * internal_reflection[c]
            radiance *= (0.3 + 0.7 * temple_fade) * (1 + lens_coverage * (lens_transmittance - 1))
            transparency = np.sqrt(part_transmittance * (0.4 + 0.6 * nz)) if is_transparent else 0.0
            value = _encode_radiance(radiance, transparency)
            # A part behind a lens does not hide all of that lens's reflection.
            alpha = weight * (1 - lens_coverage * min(2.0 * lens_reflectance[c], 0.8))
            channels[i, COLOUR_CHANNEL + c] = alpha * (
                black_level[c] * (1 - transparency) + (1 - black_level[c]) * value
            )
            channels[i, ALPHA_CHANNEL + c] = alpha * (1 - transparency)
        channels[i, COVERAGE_CHANNEL] = weight * (1 - 0.9 * lens_coverage)
    return channels


@kernel
def _accumulate_layer(
    fragment_indices: IntArray, fragment_channels: FloatArray, height: int, width: int, blur_kernel: FloatArray
) -> FloatArray:
    """Sum each pixel's fragments, and splat the sum. Few pixels are covered, so this is faster than a convolution."""
    tap_count = len(blur_kernel)
    layer = np.zeros((height + tap_count - 1, width + tap_count - 1, CHANNEL_COUNT), np.float32)
    flat_layer = layer.reshape(-1)
    row_stride = layer.shape[1] * CHANNEL_COUNT
    for i in range(len(fragment_indices)):
        row = fragment_indices[i, _ROW]
        column = fragment_indices[i, _COLUMN]
        has_next = i + 1 < len(fragment_indices)
        if has_next and fragment_indices[i + 1, _COLUMN] == column and fragment_indices[i + 1, _ROW] == row:
            for c in range(CHANNEL_COUNT):
                fragment_channels[_as_index(i + 1), c] += fragment_channels[i, c]
            continue
        pixel = _load_channels(fragment_channels, i)
        for dy in range(tap_count):
            for dx in range(tap_count):
                start = (row + dy) * row_stride + (column + dx) * CHANNEL_COUNT
                weight = blur_kernel[dy] * blur_kernel[dx]
                for c in range(CHANNEL_COUNT):
                    flat_layer[_as_index(start + c)] += pixel[c] * weight
    return layer


@inline
def _load_channels(channels: FloatArray, i: int) -> tuple[float, ...]:
    """Return row `i` as a tuple. Unlike a view, it cannot alias the layer, so loops over it are vectorized."""
    return (
        channels[i, 0], channels[i, 1], channels[i, 2], channels[i, 3],
        channels[i, 4], channels[i, 5], channels[i, 6], channels[i, 7],
    )  # fmt: skip


@inline
def _compute_barycentric(projected: FloatArray, corners: _Corners, x: float, y: float) -> tuple[float, float]:
    """Return the weights of the second and third corners at the pixel position (`x`, `y`)."""
    i, j, k = corners
    x1 = projected[j, 0] - projected[i, 0]
    y1 = projected[j, 1] - projected[i, 1]
    x2 = projected[k, 0] - projected[i, 0]
    y2 = projected[k, 1] - projected[i, 1]
    dx = x - projected[i, 0]
    dy = y - projected[i, 1]
    inverse_determinant = 1 / (x1 * y2 - x2 * y1)
    return (dx * y2 - x2 * dy) * inverse_determinant, (x1 * dy - dx * y1) * inverse_determinant


@inline
def _interpolate_attribute(values: FloatArray, corners: _Corners, u: float, v: float) -> _Vector:
    i, j, k = corners
    w = 1 - u - v
    return (
        values[i, 0] * w + values[j, 0] * u + values[k, 0] * v,
        values[i, 1] * w + values[j, 1] * u + values[k, 1] * v,
        values[i, 2] * w + values[j, 2] * u + values[k, 2] * v,
    )


@inline
def _interpolate_normal(normals: FloatArray, corners: _Corners, u: float, v: float) -> _Vector:
    """Return the unit normal, with z clamped to the hemisphere that faces the camera."""
    x, y, z = _interpolate_attribute(normals, corners, u, v)
    inverse_length = 1 / np.sqrt(x * x + y * y + z * z + 1e-9)
    return x * inverse_length, y * inverse_length, max(z * inverse_length, 0.0)


@inline
def _is_curved(normals: FloatArray, corners: _Corners) -> bool:
    x, y, z = _interpolate_attribute(normals, corners, 1 / 3, 1 / 3)
    return x * x + y * y + z * z < _FLAT_NORMAL_SQUARED_LENGTH


@inline
def _get_hair_opacity(hair_masks: Pixels, x: int, y: int, z_mm: float) -> float:
    temple_weight = min(max((_TEMPLE_START_Z_MM - z_mm) / _TEMPLE_FADE_MM, 0.0), 1.0)
    return max(float(hair_masks[y, x, FRAME_HAIR]), temple_weight * hair_masks[y, x, TEMPLE_HAIR]) / 255


@inline
def _compute_irradiance(key_direction: FloatArray, key_fraction: float, nx: float, ny: float, nz: float) -> float:
    """Return the sum of a Lambertian key light and an ambient light that is stronger from above."""
    key_cosine = max(nx * key_direction[0] + ny * key_direction[1] + nz * key_direction[2], 0.0)
    return key_fraction * key_cosine + (1 - key_fraction) * (0.7 + 0.3 * ny)


@inline
def _sample_reflection_map(maps: FloatArray, index: int, nx: float, ny: float) -> _Vector:
    """Interpolate `maps[index]` bilinearly at the normal's components, each in [-1, 1]."""
    max_coordinate = maps.shape[1] - 1.001
    x = min(max((nx + 1) / 2, 0.0), 1.0) * max_coordinate
    y = min(max((ny + 1) / 2, 0.0), 1.0) * max_coordinate
    y0 = _as_index(y)
    x0 = _as_index(x)
    y1 = _as_index(y + 1)
    x1 = _as_index(x + 1)
    v = y - y0
    u = x - x0
    w00 = (1 - u) * (1 - v)
    w01 = u * (1 - v)
    w10 = (1 - u) * v
    w11 = u * v
    return (
        maps[index, y0, x0, 0] * w00 + maps[index, y0, x1, 0] * w01
        + maps[index, y1, x0, 0] * w10 + maps[index, y1, x1, 0] * w11,
        maps[index, y0, x0, 1] * w00 + maps[index, y0, x1, 1] * w01
        + maps[index, y1, x0, 1] * w10 + maps[index, y1, x1, 1] * w11,
        maps[index, y0, x0, 2] * w00 + maps[index, y0, x1, 2] * w01
        + maps[index, y1, x0, 2] * w10 + maps[index, y1, x1, 2] * w11,
    )  # fmt: skip


@inline
def _sample_tortoise_texture(texture: FloatArray, position: _Vector) -> float:
    """The pattern is a solid texture, and each half of the frame uses a different region of it."""
    column = (abs(position[0]) + 0.8 * position[2] + _TEXTURE_ORIGIN_MM) * TORTOISE_TEXELS_PER_MM
    row = (position[1] + _TEXTURE_ORIGIN_MM) * TORTOISE_TEXELS_PER_MM
    row_shift = _TEXTURE_SIDE_SHIFT * (position[0] > 0)
    return texture[(int(row) + row_shift) % TORTOISE_TEXTURE_SIZE, int(column) % TORTOISE_TEXTURE_SIZE]


@inline
def _interpolate_colours(colours: FloatArray, material: int, channel: int, texel: float) -> float:
    first = colours[material, 0, channel]
    return first + (colours[material, 1, channel] - first) * texel


@inline
def _encode_radiance(radiance: float, transparency: float) -> float:
    """Return the pixel value that `radiance` adds to the photo, which is approximated here by mid grey."""
    background = _MID_GREY * transparency
    return min(np.sqrt(radiance + background**2), _MAX_PIXEL_VALUE) - background
