"""The regressors' term between the training data and later rows, where X is unknown.

The term is modelled as a stationary AR(1) with the moments that it had in the training data.
"""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator


def compute_regressor_statistics(X: ndarray, coef: ndarray) -> dict[str, Any]:
    mean = X.mean(axis=0)
    term = (X - mean) @ coef
    variance, mean_square_step = float(term.var()), float(np.mean(np.diff(term) ** 2))
    # Unlike the sample autocorrelation, this tends to 1 fast enough to interpolate a trend.
    correlation = 1 - mean_square_step / (2 * variance) if variance else 0.0
    correlation = min(max(correlation, -0.99), 1 - 1e-12)
    return {"mean": mean, "last": float(term[-1]), "variance": variance, "correlation": correlation}


def sample_gap_term(
    statistics: dict[str, Any], next_value: float, shape: tuple[int, int], rng: Generator
) -> ndarray:
    """Draw the centred term (draw, period), given its values right before and after the gap."""
    correlation, previous = statistics["correlation"], statistics["last"]
    step_variance, paths = 1 - correlation**2, rng.standard_normal(shape[::-1])
    for t, path in enumerate(paths):
        decay = correlation ** (len(paths) - t)  # from this period to `next_value`
        gain = decay * step_variance / (1 - (decay * correlation) ** 2)
        path *= np.sqrt(statistics["variance"] * step_variance * (1 - gain * decay))
        path += correlation * previous + gain * (next_value - decay * correlation * previous)
        previous = path
    return paths.T
