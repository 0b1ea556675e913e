"""The autoregression."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._analysis.distribution import Normal
from bayesreg._base.estimator import FitResult, define_estimator
from bayesreg._families.gaussian import GaussianFamily
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.errors import warn_user
from bayesreg._models.autoregression import predictive, sampler
from bayesreg._models.autoregression.design import build_lag_design, interpolate_missing, read_lags
from bayesreg._models.autoregression.gap import compute_regressor_statistics, sample_gap_term
from bayesreg._models.autoregression.stability import is_explosive
from bayesreg._models.time_series.estimator import SeriesEstimator
from bayesreg._models.time_series.forecast import Forecast
from bayesreg._models.time_series.periods import TimeSeries
from bayesreg._regression.auxiliary import compute_mean_and_sd
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.model import Features, build_regression_model
from bayesreg._runtime.limits import check_factorization_size, check_size
from bayesreg.priors import GaussianPrior, PositivePrior


@define_estimator
class AutoRegressor(SeriesEstimator):
    """Autoregression with optional regressors, given the values before its longest lag.

    ::

        y[t] ~ Normal(eta[t] + ar[0] y[t - lags[0]] + ar[1] y[t - lags[1]] + ..., sigma)

    Here eta = intercept + X @ coef. Stationarity is not imposed, so the model includes the random
    walk. A complete series is a linear regression on its lags, and is sampled directly. NaN in
    ``y`` is integrated over. The series starts at its first observed value; NaN among the first
    max(lags) values is Normal(mean(y), sd(y)).

    ``predict`` forecasts the periods right after the training data. The point forecast is the
    posterior median of the conditional mean, since a few explosive draws dominate the mean. For
    the same reason the standard deviation is at most twice the 90th percentile of the draws' root
    mean squared errors. ``fit`` warns if the autoregression itself is explosive.

    Parameters
    ----------
    lags : int or list of int, default=1
        The order p, for the lags 1 to p; or the lags in increasing order, such as [1, 2, 24, 168].
    ar_prior : Normal or MultivariateNormal, optional
        On the lags' coefficients. The default treats the lags like further columns of X.
    $normal_predictor
    $sigma_prior
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``ar`` (n_lags), ``sigma`` and, with X, ``coef`` (n_features).
        The entries of ``ar`` are labelled by lag, as in ``"ar[24]"``.
    ar_ : ndarray of shape (n_lags,)
        The posterior mean of the lags' coefficients.
    $means
    fitted_values_ : ndarray of shape (n_samples,)
        Each row's one-step-ahead forecast at the posterior mean; NaN for the first max(lags).
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import AutoRegressor
    >>> y = np.random.default_rng(0).normal(size=2000).cumsum()
    >>> model = AutoRegressor(random_state=0).fit(y)
    >>> model.ar_.round(1)
    array([1.])
    >>> model.forecast(3).shape, model.predict_interval(3).shape
    ((3,), (3, 2))
    """

    lags: int | Sequence[int] = 1
    ar_prior: GaussianPrior | None = None
    fit_intercept: bool = True
    intercept_prior: GaussianPrior | None = None
    coef_prior: GaussianPrior | None = None
    sigma_prior: PositivePrior | None = None

    _has_lagged_effects: ClassVar[bool] = True

    def _bound_fit_size(self, row_count: float, column_count: int) -> tuple[int, float]:
        column_count += len(read_lags(self.lags))
        return column_count, 2 * (column_count + 1)

    def _build_model(self, X: Any, y: Any, **fit_inputs: Any) -> sampler.AutoregressionModel:
        self._resolve_prior("intercept_prior", GaussianPrior, None)
        series, lags, names = self._read_series(X, y), read_lags(self.lags), self._columns_.names
        observed, order, count = series.observed, lags[-1], len(lags)
        span, width = slice(int(observed[0]), int(observed[-1]) + 1), count + series.X.shape[1]
        X, y, scored = series.X[span], series.y[span], observed[observed >= span.start + order]
        if len(y) <= order:
            raise ValueError(
                f"`y` must be longer than `lags`={self.lags}, but from its first observed value to "
                f"its last it has {len(y)} sample(s). Give more than {order} periods, or lower "
                "`lags`."
            )
        check_size(len(y) * width, "The lagged series", "Use fewer `lags` or columns.")
        check_factorization_size(len(y), width)
        self._check_posterior_size(width + 2 + order)
        if len(observed) < len(y):
            design = build_lag_design(interpolate_missing(y), X, lags, scored - span.start)
        else:
            design = build_lag_design(y, X, lags, slice(order, None))
        eps = np.empty(width)
        eps[:count], eps[count:] = 2.0**-52, series.eps
        shifted = [
            replace(b, start=b.start + count) for b in self._columns_.find_indicator_blocks()
        ]
        features = Features([f"lag {lag}" for lag in lags] + names, eps, shifted)
        family, arguments = GaussianFamily(), vars(self) | {"coef_prior": None}
        data = RegressionData.from_inputs(design, series.y[scored], None, RowInputs(), family)[0]
        moments = compute_mean_and_sd(series.y[observed], np.ones(len(observed)))
        defaults = family.compute_defaults(data, arguments, moments)
        regression = build_regression_model(family, data, features, arguments, defaults)
        regression = replace(regression, checksum=compute_checksum(series.y))
        blocks: Any = {
            name: (self._resolve_prior(name, GaussianPrior, None), columns)
            for name, columns in [("ar_prior", range(count)), ("coef_prior", range(count, width))]
            if columns
        }
        return sampler.AutoregressionModel(
            series, lags, span, scored, moments, regression, blocks, names
        )

    def _sample(self, model: sampler.AutoregressionModel, context: SamplerContext) -> FitResult:
        fit, series = sampler.sample_autoregression(model, context, self.criteria), model.series
        span, start = model.span, model.span.start + model.lags[-1]
        X, y, prior = series.X[start:], series.y[span.start :], model.initial_prior
        draws = predictive.AutoregressionDraws.from_posterior(fit.posterior)
        self._history_ = predictive.build_history(X, y, prior, draws, context.rng)
        mean = draws.mean()
        fitted = mean.predict_one_step(mean.compute_eta(X), y, prior).loc[0]
        self.ar_ = mean.ar[0]
        self.fitted_values_ = np.concatenate([[np.nan] * start, fitted])[series.row_periods]
        self._regressor_statistics_ = (
            compute_regressor_statistics(series.X, mean.coef[0]) if X.shape[1] else None
        )
        if is_explosive(draws.ar, draws.lags, span.stop - span.start):
            warn_user(
                f"Most posterior draws of `ar` (`lags`={self.lags}) are explosive, so the "
                "forecasts grow exponentially. Fit the logarithm or the differences of `y`, lower "
                "`lags`, or use DLM(trend='linear')."
            )
        return fit

    def _predict_in_sample(self, series: TimeSeries, draws: slice) -> tuple[Normal, ndarray]:
        subset = predictive.AutoregressionDraws.from_posterior(self.posterior_).take(draws)
        first = int(series.observed[0])
        start, prior = first + subset.lags[-1], self._history_.initial_prior
        normal = subset.predict_one_step(
            subset.compute_eta(series.X[start:]), series.y[first:], prior
        )
        arrays = np.broadcast_arrays(normal.loc, normal.scale)
        loc, scale = (np.pad(values, [(0, 0), (start, 0)], "edge") for values in arrays)
        return Normal(loc, scale), np.arange(len(series.y)) >= start

    def _build_forecast(self, X: ndarray) -> predictive.AutoregressionForecast:
        draws = predictive.AutoregressionDraws.from_posterior(self.posterior_)
        return predictive.AutoregressionForecast(X, draws, self._history_)

    def _build_forecast_with_gap(self, X: ndarray, gap: int) -> Forecast:
        if not self.n_features_in_:
            return self._build_forecast(X)
        if (statistics := self._regressor_statistics_) is None:
            raise ValueError(
                f"`X` has no rows for the first {gap} period(s) after the training data, and this "
                "saved model lacks the statistics to integrate over them. Add them, or refit."
            )
        rng = np.random.default_rng([self._prediction_seed_, gap])  # unlike the innovations' seed
        X[:gap], next_value = statistics["mean"], (X[gap] - statistics["mean"]) @ self.coef_
        forecast = self._build_forecast(X)
        forecast.offsets = sample_gap_term(statistics, next_value, (forecast.n_draws, gap), rng)
        return forecast
