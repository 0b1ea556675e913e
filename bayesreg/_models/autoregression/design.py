"""The lags of an autoregression, and the rows of its regression on them."""

from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.arguments import check_count


def read_lags(lags: Any) -> range | list[int]:
    """Return the lags that the argument ``lags`` selects, in increasing order."""
    if isinstance(lags, str) or not isinstance(lags, Iterable) or getattr(lags, "ndim", 1) == 0:
        return range(1, check_count(lags, "lags") + 1)
    values = list(lags)
    is_valid = all(isinstance(x, Integral) and not isinstance(x, bool) for x in values)
    if not (is_valid and values and values[0] >= 1 and values == sorted(set(values))):
        raise ValueError(
            "`lags` must be an integer, or a list of distinct positive integers in increasing "
            f"order, such as [1, 2, 24]; got {lags!r}."
        )
    return [int(x) for x in values]


def build_lag_design(
    y: ndarray, X: ndarray, lags: Collection[int], periods: ndarray | slice
) -> ndarray:
    """Return the rows (y[t - lag] for each lag, X[t]) of ``periods``, or of t >= its start."""
    regressors = X[periods]
    design = np.empty((len(regressors), len(lags) + X.shape[1]), order="F")
    for j, lag in enumerate(lags):
        if isinstance(periods, slice):
            design[:, j] = y[periods.start - lag : -lag]
        else:
            design[:, j] = y[periods - lag]
    design[:, len(lags) :] = regressors
    return design


def interpolate_missing(y: ndarray) -> ndarray:
    """Interpolate NaN linearly. This only initializes the samplers and scales the default prior."""
    observed = np.flatnonzero(y == y)
    return np.interp(np.arange(len(y)), observed, y[observed])
