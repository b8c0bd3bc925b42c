"""Compositing of one tile, from back to front: the photo, the shadows, the lenses and the frame's layer."""

from typing import NamedTuple

import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.frame.materials import LensMaterial
from glasses.jit import inline, kernel
from glasses.render.kernels.pixel_maps import FRAME_HAIR, MAX_GLARE, PixelMaps
from glasses.render.kernels.shading import ALPHA_CHANNEL, COLOUR_CHANNEL, COVERAGE_CHANNEL
from glasses.render.kernels.shadows import FRAME_SHADOW, LENS_SHADOW

BACKGROUND_LABEL, FRAME_LABEL, LENS_LABEL = range(3)
NOISE_TEXTURE_SIZE = 128
_MIN_FRAME_LABEL_COVERAGE = 0.4
# These are float32, because Numba would promote the arithmetic to float64 with Python literals.
_MIN_VISIBLE_SHADOW = np.float32(0.004)
_LENS_DEPTH_BIAS_MM = np.float32(2)
_ZERO = np.float32(0)
_HALF = np.float32(0.5)
_ONE = np.float32(1)
_WHITE = np.float32(255)


class CompositingParameters(NamedTuple):
    shadows: FloatArray  # the result of `cast_shadows`, on a grid of cells
    cell_size_px: int
    shadow_absorption: FloatArray  # RGB: the fraction that a full shadow removes
    lens_mask: Pixels
    lens_bottom_mm: float
    lens_top_mm: float
    black_level: FloatArray
    sensor_noise: FloatArray  # a square of NOISE_TEXTURE_SIZE


@kernel
def composite_tile(
    maps: PixelMaps, parameters: CompositingParameters, lens_material: LensMaterial,
    layer: FloatArray, layer_left: int, layer_top: int, left: int, top: int, right: int, bottom: int,
    output: Pixels, labels: Pixels,
) -> None:  # fmt: skip
    """Write the tile's affected pixels to `output`, which must start as a copy of the photo, and to `labels`.

    `layer` is the result of `shade_tile`, or is empty if no triangle overlaps the tile.
    """
    photo, refracted_photo, surface_depth, lens_depth, lens_y, lens_reflection, hair_masks = maps
    shadows, cell_size_px, absorption, lens_mask, lens_bottom_mm, lens_top_mm, black_level, sensor_noise = parameters
    top_transmittance, bottom_transmittance, lens_reflectance = lens_material
    left_cells = np.empty(right, np.uint64)
    right_cells = np.empty(right, np.uint64)
    right_weights = np.empty(right, np.float32)
    for x in range(left, right):
        left_cells[x], right_cells[x], right_weights[x] = _find_adjacent_cells(x, cell_size_px, shadows.shape[1])
    shadow_row = np.empty((shadows.shape[1], 2), np.float32)
    for y in range(np.uint64(top), np.uint64(bottom)):
        upper_row, lower_row, lower_weight = _find_adjacent_cells(y, cell_size_px, shadows.shape[0])
        for cell in range(left_cells[left], right_cells[right - 1] + np.uint64(1)):
            for c in range(2):
                shadow_row[cell, c] = _mix_values(
                    shadows[upper_row, cell, c], shadows[lower_row, cell, c], lower_weight
                )
        layer_y = np.uint64(np.int64(y) - layer_top)
        for x in range(np.uint64(left), np.uint64(right)):
            layer_x = np.uint64(np.int64(x) - layer_left)
            i = left_cells[x]
            j = right_cells[x]
            frame_shadow = _mix_values(shadow_row[i, FRAME_SHADOW], shadow_row[j, FRAME_SHADOW], right_weights[x])
            lens_shadow = _mix_values(shadow_row[i, LENS_SHADOW], shadow_row[j, LENS_SHADOW], right_weights[x])
            has_frame = len(layer) > 0 and layer[layer_y, layer_x, COVERAGE_CHANNEL] != 0
            if not (has_frame or lens_mask[y, x] or frame_shadow + lens_shadow > _MIN_VISIBLE_SHADOW):
                continue
            exposed_fraction = (_WHITE - np.float32(hair_masks[y, x, FRAME_HAIR])) / _WHITE
            frame_shadow *= exposed_fraction  # the shadows fall on the skin, behind the occluder
            lens_shadow *= exposed_fraction
            lens_alpha = gradient_position = _ZERO
            if lens_mask[y, x]:
                clearance_mm = lens_depth[y, x] - surface_depth[y, x]
                lens_alpha = _compute_lens_alpha(clearance_mm, lens_mask[y, x], hair_masks[y, x, FRAME_HAIR])
                gradient_position = _clamp_to_unit_range(
                    (lens_y[y, x] - lens_bottom_mm) / (lens_top_mm - lens_bottom_mm)
                )
            for c in range(3):
                black = black_level[c] * _WHITE
                mean_transmittance = (top_transmittance[c] + bottom_transmittance[c]) * _HALF
                gain = (_ONE - frame_shadow * absorption[c]) * (
                    _ONE - lens_shadow * (_ONE - mean_transmittance) * _HALF
                )
                value = _apply_gain(np.float32(photo[y, x, c]), black, gain)
                if lens_alpha > 0:
                    refracted_value = np.float32(refracted_photo[y, x, c])
                    pedestal = min(refracted_value, black)
                    signal = max(refracted_value - black, _ZERO)
                    gain *= _mix_values(bottom_transmittance[c], top_transmittance[c], gradient_position)
                    glare = np.float32(lens_reflection[y, x, c]) ** 2 * lens_reflectance[c] * np.float32(MAX_GLARE)
                    value = _mix_values(value, pedestal + np.sqrt(signal * signal * gain + glare), lens_alpha)
                if has_frame:
                    noise = sensor_noise[y % np.uint64(NOISE_TEXTURE_SIZE), x % np.uint64(NOISE_TEXTURE_SIZE)]
                    noise *= layer[layer_y, layer_x, ALPHA_CHANNEL + 1]
                    colour = (layer[layer_y, layer_x, COLOUR_CHANNEL + c] + noise) * _WHITE
                    value += colour - value * layer[layer_y, layer_x, ALPHA_CHANNEL + c]
                output[y, x, c] = np.uint8(min(max(value + _HALF, _ZERO), _WHITE))
            is_frame = has_frame and layer[layer_y, layer_x, COVERAGE_CHANNEL] > _MIN_FRAME_LABEL_COVERAGE
            labels[y, x] = FRAME_LABEL if is_frame else LENS_LABEL if lens_alpha > _HALF else BACKGROUND_LABEL


@inline
def _find_adjacent_cells(position_px: int, cell_size_px: int, cell_count: int) -> tuple[int, int, np.float32]:
    """Return the indices of the two cells that a pixel is interpolated from, and the weight of the second."""
    position = min(max((position_px + 0.5) / cell_size_px - 0.5, 0), cell_count - 1)
    return int(position), min(int(position) + 1, cell_count - 1), np.float32(position - int(position))


@inline
def _mix_values(start: np.float32, end: np.float32, weight: np.float32) -> np.float32:
    return start + (end - start) * weight


@inline
def _clamp_to_unit_range(value: float | np.float32) -> np.float32:
    return min(max(np.float32(value), _ZERO), _ONE)


@inline
def _compute_lens_alpha(clearance_mm: np.float32, coverage: np.uint8, hair_opacity: np.uint8) -> np.float32:
    """`clearance_mm` is the lens's distance in front of the head. `coverage` and `hair_opacity` are in [0, 255]."""
    visibility = _clamp_to_unit_range(clearance_mm + _LENS_DEPTH_BIAS_MM)
    return visibility * np.float32(coverage) * (_WHITE - np.float32(hair_opacity)) / (_WHITE * _WHITE)


@inline
def _apply_gain(value: np.float32, black: np.float32, gain: np.float32) -> np.float32:
    """Multiply the radiance of the pixel `value`, above the black level, by `gain`."""
    return value - max(value - black, _ZERO) * (_ONE - np.sqrt(gain))
