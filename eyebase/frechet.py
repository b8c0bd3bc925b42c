"""The Fréchet distance between two samples of features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_frechet_distance(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return |m1 - m2|² + tr(C1 + C2 - 2 (C1 C2)^½) of two N x D samples (Heusel et al. 2017).

    With C = AᵀA, the trace of the square root is the nuclear norm of A1 A2ᵀ, which is exact even if N < D.
    """
    samples = [sample.astype(np.float64) for sample in (first, second)]
    means = [sample.mean(axis=0) for sample in samples]
    a, b = ((sample - sample.mean(axis=0)) / max(len(sample) - 1, 1) ** 0.5 for sample in samples)
    covariance_term = np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")
    return float(np.square(means[0] - means[1]).sum() + covariance_term)
