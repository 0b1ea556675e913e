"""Detect an explosive autoregression from the draws of its coefficients."""

import numpy as np
from numpy import ndarray

MAX_TESTED_DRAWS = 400
SCREENED_DRAWS = 32
MIN_EXPLOSIVE_RADIUS = 1 + 1e-6  # excludes an exact linear trend, whose radius is 1
MAX_GROWTH_FACTOR = 3  # over the length of the series; a random walk's estimate rarely exceeds it


def is_explosive(ar: ndarray, lags: ndarray, period_count: int) -> bool:
    """Whether the spectral radius of ``ar`` (draw, lag) is surely above 1, or likely far above."""
    subset = ar[:: max(len(ar) // MAX_TESTED_DRAWS, 1)]
    if 2 * np.count_nonzero(np.abs(subset).sum(axis=1) < 1) > len(subset):  # implies stationarity
        return False
    ar = np.zeros((len(subset), lags[-1]))
    ar[:, lags - 1] = subset
    if not exceeds_radius(ar[:: max(len(ar) // SCREENED_DRAWS, 1)], MIN_EXPLOSIVE_RADIUS).any():
        return False
    probability = exceeds_radius(ar, MIN_EXPLOSIVE_RADIUS).mean()
    if not 0.5 < probability < 0.99:
        return bool(probability > 0.5)
    return bool(exceeds_radius(ar, MAX_GROWTH_FACTOR ** (1 / period_count)).mean() > 0.5)


@np.errstate(all="ignore")  # a draw's coefficients may overflow once its result is known
def exceeds_radius(ar: ndarray, radius: float) -> ndarray:
    """Whether each draw has a characteristic root beyond ``radius``, by the Schur-Cohn test."""
    coefs = ar.T / radius ** np.arange(1, ar.shape[1] + 1)[:, None]
    exceeds = np.zeros(len(ar), bool)
    while len(coefs):
        reflection, coefs = coefs[-1], coefs[:-1]
        exceeds |= np.abs(reflection) >= 1
        coefs = (coefs + reflection * coefs[::-1]) / (1 - reflection**2)
    return exceeds
