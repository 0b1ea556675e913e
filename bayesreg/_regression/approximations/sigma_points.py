"""Sigma points that replace the draws, for a family with too many parameters for ``Cubature``.

They match the draws' mean and covariance with two points for each parameter.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import Distribution
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._regression.approximations.cubature import MAX_PARAMETER_COUNT, MIN_ROW_COUNT
from bayesreg._regression.predictive import MixtureFunction, RegressionPredictive
from bayesreg._runtime.threads import split_range

MIN_DRAWS_PER_POINT = 4
MAX_RELATIVE_RANGE = 2.0  # of a tail probability over the points, where they are accurate
NEGLIGIBLE_RANGE = 1e-9


def map_sigma_points(
    predictive: RegressionPredictive,
    function: MixtureFunction,
    list_outcomes: Callable[[ndarray], Iterable[ndarray]],
) -> ndarray:
    """As ``map_mixture``. A row's result needs its cdf at ``list_outcomes(results)``."""
    if (reduced := _reduce_draws(predictive)) is None:
        return predictive.map_mixture(function)

    def average(mixture: Distribution, count: int) -> ndarray:
        return function(np.full(count, 1 / count), mixture)

    def compute_block(rows: slice) -> ndarray:
        mixture = reduced.get_distribution(rows)
        results = average(mixture, reduced.n_draws)
        is_accurate = np.ones(len(results), bool)
        for cdf in map(mixture.cdf, list_outcomes(results)):
            tail = np.minimum(mean := cdf.mean(axis=0), 1 - mean)
            is_accurate &= np.ptp(cdf, axis=0) <= MAX_RELATIVE_RANGE * tail + NEGLIGIBLE_RANGE
        indices = np.flatnonzero(~is_accurate)
        for block in split_range(len(indices), predictive.rows_per_block):
            exact = predictive.get_distribution(rows.start + indices[block])
            results[indices[block]] = average(exact, predictive.n_draws)
        return results

    return reduced.map_blocks(compute_block)


def _reduce_draws(predictive: RegressionPredictive) -> RegressionPredictive | None:
    """The same rows under the sigma points, if those save time."""
    (main, *others), log_parameters = predictive.predictors, predictive.log_parameters
    if others or predictive.groups or predictive.n_rows < MIN_ROW_COUNT:
        return None
    draws = np.column_stack([main.intercept, main.coef, log_parameters])
    count, dim = draws.shape
    if log_parameters.shape[1] < MAX_PARAMETER_COUNT or 2 * dim * MIN_DRAWS_PER_POINT > count:
        return None
    mean, angles = draws.mean(axis=0), np.arange(0.5, dim)
    directions = np.cos(np.pi / dim * angles * angles[:, None])  # orthogonal, and dense
    steps = directions @ factorize_qr(draws - mean) * math.sqrt(2 / count)
    points, size = mean + np.vstack([steps, -steps]), 1 + main.coef.shape[1]
    main = main._replace(intercept=points[:, 0], coef=points[:, 1:size])
    reduced = replace(predictive, predictors=[main], log_parameters=points[:, size:].copy())
    reduced.n_threads = predictive.n_threads
    return reduced
