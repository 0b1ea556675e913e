"""The criteria of a series with missing values, from its one-step-ahead densities."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from bayesreg._analysis import criteria
from bayesreg._families.gaussian import GaussianFamily
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.simd import autoregression_filter
from bayesreg._models.autoregression.incomplete import IncompleteRegression
from bayesreg._regression.criteria import compute_plug_in_point, compute_regression_criteria
from bayesreg._regression.data import Chunks, RegressionData, RowInputs
from bayesreg._regression.likelihood import Likelihood
from bayesreg._runtime.threads import split_range

BATCH_DRAWS = 128  # a multiple of the filter's lanes


def compute_incomplete_criteria(
    model: IncompleteRegression,
    draws: ndarray,
    y_scale: float,
    checksum: int,
    row_indices: ndarray,
    context: SamplerContext,
) -> criteria.Criteria:
    """Score the observed periods. Only those with a missing lag need the Kalman filter."""
    periods, complete = model.incomplete_periods, model.complete_periods
    rows, is_observed = model.build_rows(np.nan_to_num(model.y), periods), model.y == model.y
    is_scored = is_observed[periods]
    arguments = model.y, model.lags, periods, *model.initial_prior

    def compute_log_densities(points: ndarray) -> ndarray:
        means, ar = points[:, :-1] @ rows[:, :-1].T, points[:, : len(model.lags)].copy()
        autoregression_filter.OneStepFilter(*arguments).score(ar, np.exp(points[:, -1]), means)
        return means

    def compute_moments(block: slice) -> criteria.PartialMoments:
        return criteria.compute_partial_moments(compute_log_densities(draws[block]), mask=is_scored)

    batch_count = max(criteria.CRITERIA_BLOCK_SIZE // (BATCH_DRAWS * len(periods)), 1)
    blocks = split_range(len(draws), batch_count * BATCH_DRAWS)
    partials = list(context.map(compute_moments, blocks, "criteria"))
    plug_in_point = compute_plug_in_point(draws, GaussianFamily())
    at_mean = compute_log_densities(plug_in_point[None])[0, is_scored]
    parts = [(periods[is_scored], criteria.merge_criteria(partials, at_mean, checksum=0))]
    likelihood = _build_complete_likelihood(model, context)
    if len(complete):
        parts.append((complete, compute_regression_criteria(likelihood, draws, 0, None)))
    table = np.zeros((4, len(model.y)))
    for indices, part in parts:
        for k, values in enumerate([part.lppd, part.mean, part.variance, part.at_mean]):
            table[k][indices] = values
    is_observed[: model.lags[-1]] = False
    table = table.compress(is_observed, axis=1)
    table -= math.log(y_scale) * np.array([[1], [1], [0], [1]])
    totals = partial(_compute_totals, partials, likelihood, draws)
    return criteria.Criteria.from_moments(table[:3], table[3], totals, checksum, None, row_indices)


def _build_complete_likelihood(model: IncompleteRegression, context: SamplerContext) -> Likelihood:
    rows, family = model.complete_rows, GaussianFamily()
    data = RegressionData.from_inputs(rows[:, :-1], rows[:, -1], None, RowInputs(), family)[0]
    chunks = Chunks.split(replace(data, designs=(data.X.T,)), context)
    return Likelihood(family, chunks, len(rows))


def _compute_totals(
    partials: list[criteria.PartialMoments], likelihood: Likelihood, draws: ndarray
) -> ndarray:
    """Return each draw's log-likelihood, up to a constant."""
    totals = np.concatenate([block_totals for _, block_totals in partials])
    return totals + likelihood.compute_log_densities(draws) if likelihood.row_count else totals
