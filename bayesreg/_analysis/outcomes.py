"""Quantities on the outcome's scale, computed from a ``Predictive``."""

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.intervals import compute_band, compute_equal_tailed, get_interval_method
from bayesreg._analysis.predictive import Predictive
from bayesreg._runtime.limits import check_size
from bayesreg._runtime.threads import single_threaded_blas


def compute_mean_intervals(predictive: Predictive, level: float, method: str) -> ndarray:
    """Of the regression function, as (row, ..., 2), without holding all its draws."""
    if method != "simultaneous":
        interval = get_interval_method(method)
        return predictive.map_blocks(lambda rows: interval(predictive.compute_means(rows), level))
    with single_threaded_blas():
        ends = compute_band(lambda: map(predictive.compute_means, predictive.get_blocks()), level)
    return ends.reshape(predictive.n_rows, *predictive.compute_means(slice(0, 1)).shape[2:], 2)


def sample_replicates(predictive: Predictive, n_replicates: int, rng: Generator) -> ndarray:
    """Data sets (replicate, row, ...) from that many of the draws."""
    n_draws, n_rows = predictive.n_draws, predictive.n_rows
    draws = rng.permutation(n_draws)[:n_replicates]
    has_fast_path = type(predictive).sample_replicates is not Predictive.sample_replicates
    if type(predictive).sample is not Predictive.sample and not has_fast_path:
        return predictive.sample(rng)[draws]  # its rows depend on each other
    check_size(len(draws) * n_rows, f"{len(draws):,} data sets", "Lower `n_replicates`.")
    blocks = predictive.get_blocks()
    return np.hstack([predictive.sample_replicates(rows, draws, rng) for rows in blocks])


def compute_exceedance(predictive: Predictive, thresholds: ndarray, level: float) -> ndarray:
    """P(outcome > threshold) and its interval, as (row, ..., 3). ``thresholds`` is (row, ...)."""

    def summarize_block(rows: slice) -> ndarray:
        distribution, threshold = predictive.get_distribution(rows), thresholds[rows]
        if distribution.is_discrete:
            cdf = np.where(threshold < 0, 0, distribution.cdf(np.floor(np.maximum(threshold, 0))))
        else:
            cdf = distribution.cdf(threshold)
        above = np.clip(1 - cdf, 0, 1)
        return np.insert(compute_equal_tailed(above, level), 0, above.mean(axis=0), axis=-1)

    return predictive.map_blocks(summarize_block)


def sum_mean_differences(before: Predictive, after: Predictive, weights: ndarray) -> ndarray:
    """The weighted sum over the rows of the change in the outcome's mean, as (draw, ...)."""
    return before.sum_rows(
        lambda rows: after.compute_means(rows) - before.compute_means(rows), weights
    )
