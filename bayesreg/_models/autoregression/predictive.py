"""The predictive distribution of an autoregression."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import PREDICTION_BLOCK_SIZE
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.autoregression import MissingValues
from bayesreg._kernels.simd import autoregression_filter
from bayesreg._models.autoregression.design import build_lag_design, interpolate_missing
from bayesreg._models.time_series.forecast import Forecast
from bayesreg._runtime.threads import split_range

MAX_VALUE = 1e140  # explosive paths are clipped here


@dataclass(frozen=True)
class AutoregressionDraws:
    """Draws of the parameters, with the draw on the first axis."""

    intercept: ndarray
    ar: ndarray
    coef: ndarray
    sigma: ndarray
    lags: ndarray  # the same for all draws

    @classmethod
    def from_posterior(cls, posterior: Posterior) -> AutoregressionDraws:
        intercept, ar, sigma = map(posterior.stacked, ("intercept", "ar", "sigma"))
        coef = posterior.stacked("coef") if "coef" in posterior else ar[:, :0]
        return cls(intercept, ar, coef, sigma, np.array(posterior.coords["lag"]))

    def _map_draws(self, function: Callable[[ndarray], ndarray]) -> AutoregressionDraws:
        intercept, ar, coef, sigma = map(function, (self.intercept, self.ar, self.coef, self.sigma))
        return AutoregressionDraws(intercept, ar, coef, sigma, self.lags)

    def take(self, draws: slice) -> AutoregressionDraws:
        return self._map_draws(lambda values: values[draws].copy())

    def mean(self) -> AutoregressionDraws:
        weights = np.full((1, len(self.sigma)), 1 / len(self.sigma))
        return self._map_draws(lambda values: weights @ values)

    def compute_eta(self, X: ndarray) -> ndarray:
        eta = self.coef @ X.T
        eta += self.intercept[:, None]
        return eta

    def add_lag_term(self, eta: ndarray, y: ndarray, periods: ndarray | slice) -> ndarray:
        """Add the lags' term of ``periods`` to ``eta`` (draw, period), in place."""
        eta += self.ar @ build_lag_design(y, np.empty((len(y), 0)), self.lags, periods).T
        return eta

    def predict_one_step(self, eta: ndarray, y: ndarray, prior: tuple[float, float]) -> Normal:
        """Overwrite ``eta``. ``y`` starts max(lags) periods earlier, where NaN has ``prior``."""
        order, is_missing = self.lags[-1], np.isnan(y)
        if not is_missing.any():
            return Normal(self.add_lag_term(eta, y, slice(order, None)), self.sigma[:, None])
        means = self.add_lag_term(eta, np.where(is_missing, 0, y), slice(order, None))
        needs_filter = is_missing[order:].copy()
        for lag in self.lags:
            needs_filter |= is_missing[order - lag : -lag]
        if not len(rows := np.flatnonzero(needs_filter)):
            return Normal(means, self.sigma[:, None])
        kalman = autoregression_filter.OneStepFilter(y, self.lags, order + rows, *prior)
        if len(rows) == len(needs_filter):  # as in a forecast
            return Normal(means, kalman.run(self.ar, self.sigma, means))
        subset, sds = means.take(rows, axis=1), np.repeat(self.sigma[:, None], len(y) - order, 1)
        sds[:, rows] = kalman.run(self.ar, self.sigma, subset)
        means[:, rows] = subset
        return Normal(means, sds)

    def impute(self, X: ndarray, y: ndarray, prior: tuple[float, float], rng: Generator) -> ndarray:
        """Return the last max(lags) values of ``y`` (draw or 1, period), with NaN drawn."""
        order, missing = self.lags[-1], np.flatnonzero(np.isnan(y))
        is_recent = missing >= len(y) - order
        if not is_recent.any():
            return y[None, -order:].copy()
        filled = interpolate_missing(y)
        imputation = MissingValues(filled, missing, self.lags, *prior)
        periods, last_values = imputation.periods, np.tile(y[-order:], (len(self.sigma), 1))
        for block in split_range(len(self.sigma), max(PREDICTION_BLOCK_SIZE // len(y), 64)):
            draws = self.take(block)
            means = draws.add_lag_term(draws.compute_eta(X[periods - order]), filled, periods)
            values = rng.standard_normal((len(means), len(missing)))
            imputation.integrate(draws.ar, draws.sigma, filled[periods] - means, values)
            last_values[block, missing[is_recent] - len(y)] = values[:, is_recent]
        return last_values


@serializable
@dataclass(frozen=True)
class ForecastHistory:
    """The end of a series, from its last run of max(lags) consecutive observed values."""

    X: ndarray
    y: ndarray  # starts max(lags) periods before X
    initial_prior: tuple[float, float]  # the mean and sd of NaN in the series' first periods
    last_values: ndarray  # (draw or 1, max(lags)): up to the last observed value, with NaN imputed
    trailing_count: int  # the number of periods after that


def build_history(
    X: ndarray, y: ndarray, prior: tuple[float, float], draws: AutoregressionDraws, rng: Generator
) -> ForecastHistory:
    order = draws.lags[-1]
    if not np.isnan(last_values := y[-order:].copy()).any():
        return ForecastHistory(X[:0].copy(), last_values, prior, last_values[None].copy(), 0)
    nan_counts = np.concatenate([[0], np.cumsum(y != y)])
    start = np.flatnonzero(nan_counts[order:] == nan_counts[:-order]).max(initial=0)
    X, y = X[start:].copy(), y[start:].copy()
    stop = int(np.flatnonzero(y == y)[-1]) + 1
    return ForecastHistory(X, y, prior, draws.impute(X, y[:stop], prior, rng), len(y) - stop)


class AutoregressionForecast(Forecast):
    offsets: ndarray | None = None  # (draw, period): added to eta in the first periods

    def __init__(self, X: ndarray, draws: AutoregressionDraws, history: ForecastHistory) -> None:
        super().__init__(len(X), len(draws.sigma))
        self.X, self.draws, self.history = np.vstack([history.X, X]), draws, history

    def _compute_eta(self, history_count: int) -> ndarray:
        """Return eta in the last ``history_count`` training periods, and in the forecast's."""
        eta = self.draws.compute_eta(self.X[-history_count - self.n_rows :])
        if self.offsets is not None:
            eta[:, history_count : history_count + self.offsets.shape[1]] += self.offsets
        return eta

    def predict_one_step(self, y: ndarray) -> Normal:
        eta, y = self._compute_eta(len(self.history.X)), np.concatenate([self.history.y, y])
        normal = self.draws.predict_one_step(eta, y, self.history.initial_prior)
        return normal.take(slice(-self.n_rows, None))

    def mean(self) -> ndarray:
        """The median over the draws, since a few explosive ones dominate the mean."""
        return self.compute_mean_quantiles((0.5,))[:, 0]

    def sd(self) -> ndarray:
        """Cap the sd, which a few explosive draws can dominate, by a quantile over the draws."""
        rms_errors = np.hypot(self._marginals.scale, self._marginals.loc - self.mean())
        return np.minimum(super().sd(), 2 * np.quantile(rms_errors, 0.9, axis=0))

    def sample(self, rng: Generator) -> ndarray:
        draws, order = self.draws, self.draws.lags[-1]
        eta = self._compute_eta(self.history.trailing_count)
        path, weights = np.empty((order + eta.shape[1], self.n_draws)), draws.ar.T[::-1].copy()
        path[:order] = self.history.last_values.T
        rows = slice(order) if len(weights) == order else order - draws.lags[::-1]
        for t, mean in enumerate(eta.T):
            mean += np.einsum("jd,jd->d", weights, path[t:][rows])
            path[order + t] = Normal(mean, draws.sigma).sample(rng).clip(-MAX_VALUE, MAX_VALUE)
        return np.ascontiguousarray(path[-self.n_rows :].T)
