"""Element-wise functions in the style of GLSL. Vector components lie along the first axis."""

import numpy as np

from eyeseg.labels import Array


def dot(first: Array, second: Array) -> Array:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def normalize_vectors(vectors: Array) -> Array:
    return vectors / np.sqrt(dot(vectors, vectors))


def smoothstep(low: float | Array, high: float | Array, values: Array) -> Array:
    """Return 0 at `low`, 1 at `high`, and a cubic in between."""
    t = np.clip((values - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def compute_gaussian(values: Array, width: float) -> Array:
    """Return exp(-(`values` / `width`)^2). The exponent is clamped to avoid underflow."""
    return np.exp(-np.minimum(np.square(values / width), 40))
