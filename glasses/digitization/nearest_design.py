"""Project a measured lens outline and rim onto a subspace."""

import numpy as np

from glasses.arrays import FloatArray
from glasses.design.design import Design
from glasses.design.shape import OUTLINE_POINTS, Shape
from glasses.subspace.control_solver import compute_control_values
from glasses.subspace.styles import create_design_from_coordinates
from glasses.subspace.subspace import Subspace

# Ranges of a shape vector.
_LENS = slice(0, 2 * OUTLINE_POINTS)
_RIM = slice(2 * OUTLINE_POINTS, 3 * OUTLINE_POINTS)
_RIM_WEIGHT = 0.5
_RIDGE_WEIGHT = 0.6  # the outline error in mm that costs as much as one standard deviation along an axis


def find_nearest_design(shape: Shape, subspace: Subspace) -> Design:
    """Fit subspace coordinates to `shape` by ridge regression.

    An image gives neither the frame's scale nor its height on the face, so both are taken from the mean frame.
    """
    mean = Shape.from_vector(subspace.mean)
    scale = mean.lens[:, 0].max() / shape.lens[:, 0].max()
    lens = _resample_outline(shape.lens * scale)
    lens[:, 1] += mean.lens[:, 1].mean() - lens[:, 1].mean()
    axes = (subspace.basis * subspace.spread[:, None]).T
    matrix = np.vstack([axes[_LENS], _RIM_WEIGHT * axes[_RIM], _RIDGE_WEIGHT * np.eye(len(subspace.spread))])
    targets = np.r_[(lens - mean.lens).ravel(), _RIM_WEIGHT * (shape.rim * scale - mean.rim), 0 * subspace.spread]
    coordinates = np.linalg.lstsq(matrix, targets)[0]

    def measure_properties(point: FloatArray) -> dict[str, float]:
        return Shape.from_vector(subspace.edit(0.0, 1.0, point)).measure_properties()

    controls = compute_control_values(measure_properties, coordinates)
    return create_design_from_coordinates(subspace, coordinates, controls)


def _resample_outline(outline: FloatArray) -> FloatArray:
    """Resample `outline` as templates are traced: at equal angles about the centre of its normalized bounding box."""
    x, y = ((outline - (outline.min(0) + outline.max(0)) / 2) / np.ptp(outline, axis=0)).T
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
    return np.column_stack([np.interp(angles, np.arctan2(y, x), values, period=2 * np.pi) for values in outline.T])
