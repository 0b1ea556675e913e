"""Distribution functions, to within 1e-6, where SciPy's would dominate a prediction's time."""

import numpy as np
from numpy import ndarray
from scipy import special

from bayesreg._kernels.simd import arrays

MAX_SUMMED_COUNT = 300  # counts up to which summing the probabilities is the fastest way
MIN_NORMAL_COUNT = 1e5  # counts from which cube roots are normal to that accuracy
MIN_EXPANSION_DF = 4


def _sum_probabilities(y: ndarray, *recurrence: ndarray) -> ndarray:
    counts = np.broadcast_to(y, recurrence[0].shape[1:]).astype(float)
    return np.minimum(arrays.compute_count_cdf(counts, *map(np.ascontiguousarray, recurrence)), 1)


def compute_poisson_cdf(y: ndarray, rate: ndarray) -> ndarray:
    """For one y a row, and rates (draw, row)."""
    if np.max(y) <= MAX_SUMMED_COUNT:
        return _sum_probabilities(y, np.exp(-rate), rate, np.zeros(rate.shape))
    a = np.abs(np.floor(y)) + 1
    cdf = special.gammaincc(np.minimum(a, MIN_NORMAL_COUNT), rate)
    if a.max() > MIN_NORMAL_COUNT:  # Wilson and Hilferty (1931)
        normal = arrays.ndtr((1 - 1 / (9 * a) - np.cbrt(rate / a)) * 3 * np.sqrt(a))
        cdf = np.where(a > MIN_NORMAL_COUNT, normal, cdf)
    return np.where(y < 0, 0.0, cdf)


def compute_negative_binomial_cdf(y: ndarray, rate: ndarray, shape: ndarray) -> ndarray:
    if np.max(y) <= MAX_SUMMED_COUNT:
        ratio = rate / (rate + shape)
        return _sum_probabilities(y, np.exp(-shape * np.log1p(rate / shape)), shape * ratio, ratio)
    # Above this shape the incomplete beta function loses more digits than the cap does.
    shape = np.minimum(shape, 1e8 * (1 + rate))
    return np.where(y < 0, 0.0, compute_beta_cdf(shape, np.abs(np.floor(y)) + 1, shape, rate))


def compute_student_t_cdf(t: ndarray, df: ndarray) -> ndarray:
    """By Hill's (1970) expansion of the normal score, except where ``df`` is small."""
    a = np.maximum(df, MIN_EXPANSION_DF) - 0.5
    b, y = 48 * a * a, a * np.log1p(np.square(np.clip(t, -1e8, 1e8)) / (a + 0.5))
    correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y * y + 100 + b) + y + 3
    out = arrays.ndtr(np.copysign((1 + correction / b) * np.sqrt(y), t))
    if (is_small := np.broadcast_to(df < MIN_EXPANSION_DF, t.shape)).any():
        out[is_small] = special.stdtr(np.broadcast_to(df, t.shape)[is_small], t[is_small])
    return out


def compute_beta_cdf(a: ndarray, b: ndarray, x: ndarray, remainder: ndarray) -> ndarray:
    """The Beta(a, b) distribution function at x / (x + remainder)."""
    is_large = np.minimum(a, b) > MIN_NORMAL_COUNT
    if not is_large.any():
        return special.betainc(a, b, x / (x + remainder))
    # Paulson (1942), for the ratio of two gamma variables.
    left, right = np.cbrt(x / a), np.cbrt(remainder / b)
    variance_a, variance_b = 1 / (9 * a), 1 / (9 * b)
    z = left * (1 - variance_b) - right * (1 - variance_a)
    normal = arrays.ndtr(z / np.sqrt(left**2 * variance_b + right**2 * variance_a))
    exact = special.betainc(np.where(is_large, 1, a), b, x / (x + remainder))
    return np.where(is_large, normal, exact)
