"""A dynamic linear model's posterior with the states integrated out, and its criteria."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis import criteria
from bayesreg._analysis.distribution import LOG_SQRT_2PI
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.density import Density
from bayesreg._kernels.scale_prior import compute_log_prior_gradients
from bayesreg._models.dlm.filtering import KalmanFilter, ParameterDraws
from bayesreg._models.dlm.priors import DynamicModel
from bayesreg._models.dlm.terminal import TerminalState

# The criteria omit a period if doubling the initial prior's sds scales its forecast sd by this.
MAX_PRIOR_SENSITIVITY = 1.1
DAMPING_STEP = 1e-6  # of the finite difference
START_DAMPING_LOG_ODDS = -2.0


class SdDensity(Density):
    """The posterior of the log sds and the damping, given one draw of the other parameters."""

    has_gradient = True

    def __init__(
        self, model: DynamicModel, context: SamplerContext, given: ParameterDraws | None = None
    ) -> None:
        self.model, self.context, self.filter = model, context, model.filter
        sd_count = len(model.sd_priors)
        given = given or ParameterDraws(np.zeros((1, sd_count)), model.static_mean[None])
        self.inputs = self.filter.build_inputs(given)
        # Start at the best point of a grid, since a small sd may have a minor mode of its own.
        changes = np.diff(self.filter.y[model.series.observed])
        log_sd = np.log(math.sqrt(changes @ changes / (len(changes) + 1)) or 1.0)
        noise, drift = np.divmod(np.arange(32), 8)
        starts = np.tile(log_sd - 0.8 * drift[:, None], sd_count + model.layout.is_damped)
        starts[:, 0], starts[:, sd_count:] = log_sd - noise**2 / 2, START_DAMPING_LOG_ODDS
        super().__init__(starts[np.fmax(self.compute_log_densities(starts), -np.inf).argmax()], 0.3)

    def _evaluate(self, points: ndarray, with_gradient: bool) -> tuple[ndarray, ndarray]:
        """Return the log densities, and the log-likelihood's gradients in the kernel's log sds."""

        def evaluate_block(block: slice) -> tuple[ndarray, ndarray]:
            inputs = self.filter.move_inputs(self.inputs, points[block])
            return self.filter.space.compute_log_likelihoods(inputs, with_gradient)

        if len(blocks := self.filter.split_draws(len(points), holds_periods=False)) == 1:
            values, gradients = evaluate_block(blocks[0])
        else:
            results = self.context.map(evaluate_block, blocks, "sampling")
            values, gradients = map(np.concatenate, zip(*results, strict=True))
        return values + self.model.compute_log_priors(points), gradients

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self._evaluate(points, False)[0]

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        values, gradients = self._evaluate(points, True)
        priors = self.model.sd_priors
        gradients = np.add.reduceat(gradients, np.arange(len(priors)), axis=1)  # for shared sds
        gradients += compute_log_prior_gradients(priors, points[:, : len(priors)].copy())
        if not self.model.layout.is_damped:
            return values, gradients
        moved = self.compute_log_densities(points + DAMPING_STEP * np.eye(self.dim)[-1])
        with np.errstate(invalid="ignore"):
            return values, np.column_stack([gradients, (moved - values) / DAMPING_STEP])


def filter_draws(
    model: DynamicModel, draws: ParameterDraws, context: SamplerContext, with_criteria: bool
) -> tuple[TerminalState, Callable[[], criteria.Criteria]]:
    """One pass of the filter for each draw serves both the forecasts and the criteria."""
    kalman_filter, series = model.filter, model.series
    n, m, period_count = len(draws.log_sds), model.layout.state_count, len(series.y)
    means, covs = np.empty((n, m)), np.empty((n, m, m))
    if with_criteria:
        is_determined, at_mean = filter_posterior_mean(kalman_filter, draws)
        is_scored = is_determined[series.observed]
        # Score every period under informative priors, or if too few determine the states.
        is_scored |= not (model.is_diffuse and is_scored.any())

    def filter_block(block: slice) -> Any:
        inputs = kalman_filter.build_inputs(draws.take(block))
        logs = np.empty((len(inputs.log_sds), period_count)) if with_criteria else None
        inputs = inputs if with_criteria else replace(inputs, dfs=None)  # skips the quadrature
        kalman_filter.space.forecast(inputs, logs, None, means[block], covs[block])
        if logs is None:
            return None
        logs = logs if len(series.observed) == period_count else logs.take(series.observed, axis=1)
        return criteria.compute_partial_moments(logs, mask=is_scored)

    partials = list(context.map(filter_block, kalman_filter.split_draws(n), "filtering"))

    def compute_criteria() -> criteria.Criteria:
        offset, rows = -LOG_SQRT_2PI - math.log(model.scaling.y_scale), series.observed[is_scored]
        checksum = criteria.compute_checksum(series.y)
        return criteria.merge_criteria(
            partials, at_mean[rows] + offset, checksum=checksum, row_indices=rows, offset=offset
        )

    directions = kalman_filter.space.get_unobserved_directions()
    harmonic_coefs = draws.static_coefs[:, len(model.layout.static_columns) :].copy()
    return TerminalState(None, means, covs, directions, harmonic_coefs), compute_criteria


def filter_posterior_mean(
    kalman_filter: KalmanFilter, draws: ParameterDraws
) -> tuple[ndarray, ndarray]:
    """Return whether the periods before each determine its forecast, and its log density."""
    prior, y = kalman_filter.prior, kalman_filter.y
    inputs = kalman_filter.build_inputs(draws.compute_mean())
    logs, moments = np.empty((1, len(y))), np.empty((2, 2, 1, len(y)))
    kalman_filter.space.forecast(inputs, logs, moments[0])
    wide = replace(prior, directions=2 * prior.directions, slope_sd=2 * prior.slope_sd)
    wide_filter = KalmanFilter(kalman_filter.layout, kalman_filter.X, y, wide)
    wide_filter.space.forecast(inputs, None, moments[1])
    variances, wide_variances = moments[:, 1, 0] + np.exp(2 * inputs.log_sds[0, 0])
    return wide_variances < MAX_PRIOR_SENSITIVITY**2 * variances, logs[0]
