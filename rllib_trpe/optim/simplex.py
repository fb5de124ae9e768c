"""Staying among probability vectors."""

import numpy as np
from numpy.typing import NDArray


def project(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The nearest probability vector to each of `points`, along the last axis."""
    # It is max(point − τ, 0), and of the τ that would suit the k largest entries, τ is the largest.
    totals = np.sort(points)[..., ::-1].cumsum(axis=-1)
    shift = ((totals - 1) / np.arange(1, points.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.maximum(points - shift, 0.0)
