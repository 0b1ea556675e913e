"""A regression's information criteria, in one streaming pass."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import Criteria
from bayesreg._kernels.family import Kernel
from bayesreg._regression.approximations.cubature import MAX_ROW_ERROR, Cubature
from bayesreg._regression.approximations.moment_matched_cubature import MomentMatchedCubature
from bayesreg._regression.data import RegressionData
from bayesreg._regression.family import Family
from bayesreg._regression.likelihood import Likelihood

MAX_UNAUDITED_ERROR = 0.015  # of the summed estimates; the actual error is up to about 0.6 of it
MAX_CRITERION_ERROR = 0.005  # in DIC and in WAIC
AUDITED_ROWS = 96
# From this many rows, both limits grow as the criteria's Monte Carlo error, 0.045 sqrt(parameters).
MIN_SCALED_ERROR_ROWS = 50_000


def compute_regression_criteria(
    likelihood: Likelihood, draws: ndarray, checksum: int, weights: ndarray | None
) -> Criteria:
    """``draws`` is (draw, parameter) in working coordinates."""
    family, kernel = likelihood.family, likelihood.family.build_kernel()
    mean = compute_plug_in_point(draws, family)
    rule = _select_cubature(kernel, draws, likelihood.row_count)
    chunks = likelihood.chunks if rule else likelihood.chunks.split_for_threads()
    is_refinable = isinstance(rule, Cubature) and MomentMatchedCubature.supports(kernel, draws)
    build_finer = cache(lambda: MomentMatchedCubature(draws)) if is_refinable else None
    arguments = family, draws, mean, rule, build_finer, likelihood.row_count
    table = np.hstack(list(chunks.map(_compute_row_moments, *arguments, stage="criteria")))
    compute_totals = partial(likelihood.compute_log_densities, draws)
    return Criteria.from_moments(table[:3], table[3], compute_totals, checksum, weights)


def compute_plug_in_point(draws: ndarray, family: Family) -> ndarray:
    """The posterior mean, with the log of the mean of sigma rather than the mean of its log."""
    mean = np.ones(len(draws)) @ draws / len(draws)
    if count := len(family.auxiliary_names):
        mean[-count:] = family.compute_plug_in(draws[:, -count:])
    return mean


def _select_cubature(
    kernel: Kernel, draws: ndarray, row_count: int
) -> Cubature | MomentMatchedCubature | None:
    """The cubature rule that replaces the draws, if one saves time."""
    if MomentMatchedCubature.is_useful(kernel, draws, row_count):
        return MomentMatchedCubature(draws)
    counts = kernel.n_predictors, kernel.n_auxiliary
    # With few rows for each parameter, hardly any row has a concentrated posterior.
    if Cubature.is_useful(*counts, row_count) and row_count > 50 * draws.shape[1]:
        return Cubature.build_if_near_normal(draws, *counts)
    return None


def _compute_row_moments(
    data: RegressionData,
    family: Family,
    draws: ndarray,
    mean: ndarray,
    rule: Cubature | MomentMatchedCubature | None,
    build_finer: Callable[[], MomentMatchedCubature] | None,
    row_count: int,
) -> ndarray:
    """Each row's lppd, the mean and variance of its log density, and its value at ``mean``."""
    kernel, table = family.build_kernel(), np.empty((4, len(data.y)))
    if rule is None:
        table[:3] = _compute_exact_moments(data, kernel, draws)
    else:
        table[:3], estimates = rule.compute_row_moments(data, kernel)
        estimates *= data.weights
        fraction = len(estimates) / row_count
        fraction *= math.sqrt(len(mean)) if row_count >= MIN_SCALED_ERROR_ROWS else 1
        budget = MAX_UNAUDITED_ERROR * fraction
        # Either step costs about as much as the exact moments of the audited rows.
        uncertain = _find_worst_rows(_mask_large(estimates), budget)
        if build_finer and len(uncertain) > AUDITED_ROWS:
            subset = data.take(uncertain)
            table[:3, uncertain], refined = build_finer().compute_row_moments(subset, kernel)
            estimates[uncertain] = refined * subset.weights
            uncertain = _find_worst_rows(_mask_large(estimates), budget)
        if len(uncertain) > AUDITED_ROWS:
            ratio = _measure_error_ratio(data, kernel, draws, table, _mask_large(estimates))
            budget = MAX_CRITERION_ERROR * fraction / ratio
        if len(exact := _find_worst_rows(estimates, budget)):
            table[:3, exact] = _compute_exact_moments(data.take(exact), kernel, draws)
    eta = data.compute_eta(mean, kernel.n_predictors)[None]
    table[3] = data.evaluate(kernel, eta, mean[None, len(mean) - kernel.n_auxiliary :])[0]
    constant = family.compute_log_constant(data.y, data.response_statistics)
    table[:2] += constant
    table[3] += constant
    return table


def _compute_exact_moments(data: RegressionData, kernel: Kernel, draws: ndarray) -> ndarray:
    return data.build_likelihood(kernel).compute_moments(draws)


def _mask_large(estimates: ndarray) -> ndarray:
    """Zero for the rows that always get exact moments."""
    return np.where(estimates < MAX_ROW_ERROR, estimates, 0)


def _measure_error_ratio(
    data: RegressionData, kernel: Kernel, draws: ndarray, table: ndarray, estimates: ndarray
) -> float:
    """An upper estimate of actual / estimated error, from the exact moments of a sample.

    The rows' errors may accumulate or cancel, which the estimates do not show.
    """
    cumulative = np.cumsum(estimates)
    quantiles = (np.arange(AUDITED_ROWS) + 0.5) / AUDITED_ROWS * cumulative[-1]
    sample = data.take(indices := cumulative.searchsorted(quantiles))
    errors = _compute_exact_moments(sample, kernel, draws) - table[:3, indices]
    ratios = np.array([[0, 4, 0], [2, 0, -2]]) @ errors * (sample.weights / estimates[indices])
    return np.max(np.abs(ratios.mean(axis=1)) + 2 * ratios.std(axis=1) / AUDITED_ROWS**0.5) + 1e-3


def _find_worst_rows(estimates: ndarray, budget: float) -> ndarray:
    """The fewest rows whose removal brings the sum of ``estimates`` within ``budget``."""
    if estimates.sum() < budget and estimates.max() < MAX_ROW_ERROR:
        return np.empty(0, int)
    ordered = np.sort(estimates)
    index = min(int(np.cumsum(ordered).searchsorted(budget)), len(estimates) - 1)
    return np.flatnonzero(estimates >= min(ordered[index], MAX_ROW_ERROR))
