"""A face's size in millimetres, from its irises and the population's pupillary distances."""

from typing import Literal, NamedTuple

import numpy as np

PdSource = Literal["given", "card", "iris", "average"]

MEAN_PD_MM = 63.0
PD_STD_MM = 3.8  # among adults (Dodgson 2004)
GIVEN_PD_ERROR_MM = 0.5
IRIS_DIAMETER_MM = 11.7
_IRIS_DIAMETER_STD_MM = 0.5
_IRIS_ERROR_PX = 0.4
_MIN_IRIS_DIAMETER_PX = 7.0
_ROTATION_CENTRE_BEHIND_PUPIL_MM = 10.0


class PdEstimate(NamedTuple):
    """A pupillary distance for distant vision."""

    value_mm: float
    error_mm: float  # one standard deviation
    source: PdSource


AVERAGE_PD = PdEstimate(MEAN_PD_MM, PD_STD_MM, "average")


def correct_convergence(near_pd: float, inverse_distance: float) -> float:
    """Return the distant-vision value of `near_pd`, for eyes that fixate a camera 1 / `inverse_distance` away."""
    return near_pd * (1 + _ROTATION_CENTRE_BEHIND_PUPIL_MM * inverse_distance)


def estimate_pd_from_iris(pd_px: float, pd_relative_error: float, iris_diameter_px: float) -> PdEstimate:
    """Combine the irises' scale with the population's distribution, each weighted by its inverse variance."""
    if iris_diameter_px < _MIN_IRIS_DIAMETER_PX:
        return AVERAGE_PD
    iris_error = np.hypot(_IRIS_DIAMETER_STD_MM / IRIS_DIAMETER_MM, pd_relative_error)
    errors_mm = np.array([MEAN_PD_MM * iris_error, PD_STD_MM])
    weights = errors_mm**-2 / (errors_mm**-2).sum()
    value_mm = weights @ [pd_px / iris_diameter_px * IRIS_DIAMETER_MM, MEAN_PD_MM]
    # The resolution widens the error but does not change the weights, so that a resized photo gives the same value.
    errors_mm[0] = np.hypot(errors_mm[0], MEAN_PD_MM * _IRIS_ERROR_PX / iris_diameter_px)
    return PdEstimate(float(value_mm), float(np.linalg.norm(weights * errors_mm)), "iris")
