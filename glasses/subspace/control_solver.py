"""Solves the named controls inside a fitted subspace, and labels its eigen-axes by measurement.

Coordinates are in standard deviations. A property vector holds each of `PROPERTIES` divided by its perceptual scale.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import least_squares

from eyebase.progress import Progress, ProgressCallback
from glasses.arrays import FloatArray, normalize_vectors
from glasses.design.controls import CONTROLS, KNOTS, PROPERTIES

MeasureFunction = Callable[[FloatArray], dict[str, float]]  # maps coordinates to frame properties

_PROPERTY_SCALES = np.array([scale for _, scale in PROPERTIES.values()])

# Nonlinear solver. The weights are relative to one standard deviation along the first axis. The high weight on the gap
# keeps the lenses apart for every combination of controls.
_PROPERTY_WEIGHTS = np.array([45.0 if name in (*CONTROLS, "gap") else 4.0 for name in PROPERTIES])
_TARGET_WEIGHT = 1000.0
_MAX_PROPERTY_ERROR = 0.14  # in perceptual scales
_MAX_PATH_NORM = 12.0  # standard deviations; a longer path extrapolates too far from the templates

# Linear solver. Properties measured on generated images are too noisy for the weights above, and a generator's frames
# degrade much closer to the mean. It keeps the lenses apart by itself; a high weight on the gap would only thin the
# rim of a larger frame.
_LINEAR_PROPERTY_WEIGHTS = np.array([15.0 if name in CONTROLS else 1.3 for name in PROPERTIES])
_FINITE_DIFFERENCE_STEP = 1.5  # standard deviations
_MAX_LINEAR_PATH_NORM = 3.5  # standard deviations


def solve_controls(measure: MeasureFunction, spread: FloatArray) -> dict[str, FloatArray]:
    """Return the path (knots x axes) of each control that the subspace supports.

    Properties are not linear in the latent, so each knot is a least-squares problem: find the frame nearest to the
    mean that has the control's property at its target and the other properties unchanged. `spread` is the standard
    deviation along each axis.
    """

    def measure_vector(coordinates: FloatArray) -> FloatArray:
        return _to_property_vector(measure(coordinates))

    # The last axes add high-frequency noise to the outline, so they are regularized more strongly.
    regularization = (spread[0] / spread) ** 0.35

    def compute_residuals(coordinates: FloatArray, target: FloatArray, weights: FloatArray) -> FloatArray:
        return np.r_[(measure_vector(coordinates) - target) * weights, coordinates * regularization]

    mean = measure_vector(0 * spread)
    centre_knot = len(KNOTS) // 2
    paths: dict[str, FloatArray] = {}
    for index, (name, control) in enumerate(CONTROLS.items()):
        targets = np.tile(mean, (len(KNOTS), 1))
        path = np.zeros((len(KNOTS), len(spread)))
        targets[:, index] = control.compute_targets(mean[index] * _PROPERTY_SCALES[index]) / _PROPERTY_SCALES[index]
        weights = np.where(np.arange(len(mean)) == index, _TARGET_WEIGHT, _PROPERTY_WEIGHTS)
        if name == "squareness":  # a hexagon also fills less of its bounding box, but -1 should give an oval
            corners_index = list(PROPERTIES).index("corners")
            targets[:, corners_index] *= 1 + 0.6 * KNOTS
            weights[corners_index] = _PROPERTY_WEIGHTS[0] / 2
        for sign in (-1, 1):
            for knot in centre_knot + sign * np.arange(1, centre_knot + 1):
                initial = path[knot - sign]
                path[knot] = least_squares(compute_residuals, initial, args=(targets[knot], weights), ftol=1e-3).x
        error = np.abs([measure_vector(coordinates) for coordinates in path] - targets)[:, : len(CONTROLS)].max()
        if error < _MAX_PROPERTY_ERROR and np.linalg.norm(path, axis=1).max() < _MAX_PATH_NORM:
            paths[name] = path
    return paths


def linearize_measurement(
    measures: Sequence[MeasureFunction], axis_count: int, on_progress: ProgressCallback
) -> MeasureFunction:
    """Return a linear approximation of `measures` (one for each face), by central differences averaged over the faces.

    It is for engines where each measurement costs a generator pass.
    """
    samples = np.full((axis_count, len(measures), 2, len(PROPERTIES)), np.nan)
    for axis, step in enumerate(_FINITE_DIFFERENCE_STEP * np.eye(axis_count)):
        samples[axis] = [
            [_to_property_vector(measure(-step)), _to_property_vector(measure(step))] for measure in measures
        ]
        on_progress(Progress(axis + 1, axis_count))
    is_valid = np.isfinite(samples).all((2, 3))  # axes x faces: the generator drew glasses at both steps
    samples[~is_valid] = 0
    mean = samples.mean(2).sum((0, 1)) / max(is_valid.sum(), 1)
    differences = (samples[:, :, 1] - samples[:, :, 0]).sum(1)
    slopes = differences / (2 * _FINITE_DIFFERENCE_STEP * np.maximum(is_valid.sum(1), 1))[:, None]
    return lambda point: dict(zip(PROPERTIES, ((mean + point @ slopes) * _PROPERTY_SCALES).tolist(), strict=True))


def solve_linear_controls(measure: MeasureFunction, spread: FloatArray) -> dict[str, FloatArray]:
    """Return a straight path (knots x axes) for each control, given a linear `measure`.

    A path ends at its target or at `_MAX_LINEAR_PATH_NORM`. The caller must validate the paths on generated images.
    """
    mean = _to_property_vector(measure(0 * spread))
    slopes = np.array([_to_property_vector(measure(step)) - mean for step in np.eye(len(spread))])
    weighted_slopes = slopes * _LINEAR_PROPERTY_WEIGHTS
    directions = np.linalg.solve(weighted_slopes @ weighted_slopes.T + np.eye(len(spread)), weighted_slopes).T
    max_steps = _MAX_LINEAR_PATH_NORM * np.abs(KNOTS)
    paths = {}
    for index, (name, control) in enumerate(CONTROLS.items()):
        direction = normalize_vectors(directions[index])
        gain = direction @ slopes[:, index]
        if gain > 0:
            targets = control.compute_targets(mean[index] * _PROPERTY_SCALES[index]) / _PROPERTY_SCALES[index]
            paths[name] = np.outer(np.clip((targets - mean[index]) / gain, -max_steps, max_steps), direction)
    return paths


def label_axis(measure: MeasureFunction, direction: FloatArray) -> tuple[str, float]:
    """Return a label that names the properties that `direction` changes most, and the sign that increases the first."""
    positive = measure(direction)
    negative = measure(-direction)
    changes = {name: (positive[name] - negative[name]) / scale for name, (_, scale) in PROPERTIES.items()}
    primary, secondary = sorted(changes, key=lambda name: -abs(changes[name]))[:2]
    sign = 1.0 if changes[primary] >= 0 else -1.0
    label = PROPERTIES[primary][0].capitalize()
    if abs(changes[secondary]) > 0.5 * abs(changes[primary]):
        label += f", {'more' if changes[secondary] * sign > 0 else 'less'} {PROPERTIES[secondary][0]}"
    return label, sign


def compute_control_values(measure: MeasureFunction, coordinates: FloatArray) -> FloatArray:
    """Return the value in [-1, 1] of each of `CONTROLS` for the frame at `coordinates`."""
    mean = measure(0 * coordinates)
    properties = measure(coordinates)
    return np.array(
        [np.interp(properties[name], control.compute_targets(mean[name]), KNOTS) for name, control in CONTROLS.items()]
    )


def _to_property_vector(properties: dict[str, float]) -> FloatArray:
    return np.array([properties[name] for name in PROPERTIES]) / _PROPERTY_SCALES
