"""Guided upsampling: transfer coarse masks to a photo's pixels so that their edges follow its own."""

import cv2
import numpy as np

from eyebase.images.image_files import Pixels
from glasses.arrays import FloatArray
from glasses.jit import kernel

_RADIUS = 2  # of the neighbourhood to which a linear model is fitted, in pixels of the guide
_REGULARIZATION = 0.12  # the standard deviation of colour, relative to the mean, below which an edge is ignored
_OPACITY_RAMP = 0.25, 0.75  # filtered values map linearly to opacity between these
_EDGE_RANGE = 0.1, 0.9  # a mask is constant away from the values in this range


def upsample_masks(masks: list[FloatArray], guide: Pixels, pixels: Pixels, matrix: FloatArray) -> Pixels:
    """Map K float32 `masks` in [0, 1], each h x w, to H x W x K uint8 with a guided filter.

    `guide` is the h x w x 3 image that they describe, and `pixels` is H x W x 3. The 2 x 3 similarity `matrix` maps
    `pixels` to `guide`.
    """
    output = np.zeros((*pixels.shape[:2], len(masks)), np.uint8)
    index_matrix = np.c_[matrix[:, :2], matrix @ (0.5, 0.5, 1) - 0.5]
    box = np.ones((3, 3), np.uint8)
    for channel, mask in enumerate(masks):
        is_edge = (cv2.dilate(mask, box) > _EDGE_RANGE[0]) & (cv2.erode(mask, box) < _EDGE_RANGE[1])
        distances = np.asarray(cv2.distanceTransform((~is_edge).view(np.uint8), cv2.DIST_C, 3), np.float32)
        _filter_mask(mask, distances, guide, pixels, index_matrix, output, channel)
    return output


@kernel
def _filter_mask(
    mask: FloatArray, distances: FloatArray, guide: Pixels, pixels: Pixels, matrix: FloatArray, output: Pixels,
    channel: int,
) -> None:  # fmt: skip
    """Fill `output[..., channel]`. `distances` are to the nearest edge of `mask`, and `matrix` maps pixel indices."""
    height, width = mask.shape
    low, high = _OPACITY_RAMP
    models = np.empty((height, width, 4), np.float32)
    is_fitted = np.zeros((height, width), np.bool_)
    columns_per_cell = 1 / max(abs(matrix[0, 0]), abs(matrix[1, 0]))
    for row in range(output.shape[0]):
        column = 0
        while column < output.shape[1]:
            x = min(max(matrix[0, 0] * column + matrix[0, 1] * row + matrix[0, 2], 0.0), width - 1.001)
            y = min(max(matrix[1, 0] * column + matrix[1, 1] * row + matrix[1, 2], 0.0), height - 1.001)
            top = int(y)
            left = int(x)
            if distances[top, left] > 0:
                end = min(column + 1 + int((min(distances[top, left], width) - 1) * columns_per_cell), output.shape[1])
                if mask[top, left] > 0.5:
                    for filled_column in range(column, end):
                        output[row, filled_column, channel] = 255
                column = end
                continue
            red, green, blue = pixels[row, column, 0], pixels[row, column, 1], pixels[row, column, 2]
            value = 0.0
            for i in (top, top + 1):
                for j in (left, left + 1):
                    if not is_fitted[i, j]:
                        models[i, j, 0], models[i, j, 1], models[i, j, 2], models[i, j, 3] = _fit_model(
                            mask, guide, i, j
                        )
                        is_fitted[i, j] = True
                    prediction = models[i, j, 0] * red + models[i, j, 1] * green + models[i, j, 2] * blue
                    value += (1 - abs(y - i)) * (1 - abs(x - j)) * (prediction + models[i, j, 3])
            output[row, column, channel] = int(255 * min(max((value - low) / (high - low), 0.0), 1.0))
            column += 1


@kernel
def _fit_model(mask: FloatArray, guide: Pixels, row: int, column: int) -> tuple[float, float, float, float]:
    """Return the weights of red, green and blue, and the offset, that approximate `mask` around one pixel.

    The colours at an edge lie near a line, so the trace of their covariance replaces the full matrix.
    """
    count = mask_sum = squared_sum = 0.0
    red_sum = green_sum = blue_sum = 0.0
    red_moment = green_moment = blue_moment = 0.0
    for i in range(max(row - _RADIUS, 0), min(row + _RADIUS + 1, mask.shape[0])):
        for j in range(max(column - _RADIUS, 0), min(column + _RADIUS + 1, mask.shape[1])):
            red, green, blue = 1.0 * guide[i, j, 0], 1.0 * guide[i, j, 1], 1.0 * guide[i, j, 2]
            count += 1
            mask_sum += mask[i, j]
            squared_sum += red * red + green * green + blue * blue
            red_sum += red
            green_sum += green
            blue_sum += blue
            red_moment += red * mask[i, j]
            green_moment += green * mask[i, j]
            blue_moment += blue * mask[i, j]
    mask_mean = mask_sum / count
    scatter = squared_sum - (1 - _REGULARIZATION**2) * (red_sum**2 + green_sum**2 + blue_sum**2) / count + 30 * count
    red_weight = (red_moment - red_sum * mask_mean) / scatter
    green_weight = (green_moment - green_sum * mask_mean) / scatter
    blue_weight = (blue_moment - blue_sum * mask_mean) / scatter
    offset = mask_mean - (red_weight * red_sum + green_weight * green_sum + blue_weight * blue_sum) / count
    return red_weight, green_weight, blue_weight, offset
