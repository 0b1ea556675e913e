"""The dynamic linear model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted

from bayesreg._analysis.distribution import Normal
from bayesreg._base.compaction import check_not_compact, drop_parameters
from bayesreg._base.estimator import FitResult, _check_prior_order, define_estimator
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.variance_components import sample_variance_components
from bayesreg._inputs.errors import warn_user
from bayesreg._inputs.table import Table
from bayesreg._models.dlm.arguments import drop_static_references, read_layout
from bayesreg._models.dlm.filtering import KalmanFilter, ParameterDraws, split_points
from bayesreg._models.dlm.gibbs import sample_gibbs
from bayesreg._models.dlm.harmonic_prior import fit_harmonic_prior
from bayesreg._models.dlm.naming import build_posterior, read_parameter_draws
from bayesreg._models.dlm.predictive import DLMForecast, predict_periods
from bayesreg._models.dlm.priors import DynamicModel, build_dynamic_model, build_initial_prior
from bayesreg._models.dlm.sampler import SdDensity, filter_draws, filter_posterior_mean
from bayesreg._models.dlm.seasons import read_periods
from bayesreg._models.dlm.smoother import Smoother
from bayesreg._models.time_series.estimator import SeriesEstimator
from bayesreg._models.time_series.periods import TimeSeries, find_label_before_skip
from bayesreg._runtime.limits import check_size
from bayesreg.priors import Beta, GaussianPrior, PositivePrior, ShrinkagePrior


@define_estimator
class DLM(SeriesEstimator):
    """Dynamic linear model: a trend, seasons, and regressors with drifting or constant effects.

    ::

        y[t]      ~ Normal(intercept or level[t] + season[t] + X[t] @ (coef[t], static_coef), sigma)
        coef[t]   ~ Normal(coef[t - 1], coef_sd)
        level[t]  ~ Normal(level[t - 1] + slope[t - 1], level_sd)
        slope[t]  ~ Normal(damping * slope[t - 1], slope_sd)
        season[t] ~ Normal(-season[t - 1] - ... - season[t - seasonal + 1], season_sd)

    The Kalman filter integrates the states out. Their paths are drawn exactly, by the simulation
    smoother of Durbin and Koopman (2002), when they are first read. NaN in ``y`` is integrated
    over. ``predict`` forecasts the periods right after the training data. The criteria use
    one-step-ahead densities, with all states and the intercept integrated out. Unless every initial
    state has an explicit prior of at most 5 sd(y), they omit the periods whose densities depend on
    the width of those priors. See :doc:`/dlm`.

    Parameters
    ----------
    trend : {"constant", "level", "linear", "damped"}, optional
        A fixed intercept, a drifting level, a level with a drifting slope, or one whose slope
        decays by the estimated factor ``damping``. By default "constant" with regressors and
        "level" without.
    seasonal : float or list of float, optional
        The number of periods in each seasonal cycle, such as 12 or ``[7, 365.25]``. One whole
        number gives the season above. Otherwise each season is a sum of harmonics: the first four
        of the shortest season drift by ``season_sd``, and the others are constant.
    harmonics : int or list of int, optional
        The number of harmonics of each season. By default the data select it, up to 50. If given,
        one whole-number season is a sum of harmonics too.
    drifting : list of str or int, optional
        The columns of X whose coefficients drift; all by default. The others are constant.
    noise : {"normal", "student_t"}, default="normal"
        The distribution of y around its mean. The t discounts outliers, such as holidays.
    df : float, optional
        The degrees of freedom of t noise; estimated by default.
    fit_intercept : bool, default=True
        If False, the "constant" trend is zero.
    intercept_prior : Normal, optional
        On the intercept or ``level[0]``. By default Normal(mean(y), 5 sd(y)) at the mean of X.
    coef_prior : Normal, MultivariateNormal or a shrinkage prior, optional
        On ``coef[0]`` and ``static_coef``, in the order of X's columns. By default wide, in the
        units of y over those of each column, and exchangeable over the categories of a categorical
        column. A shrinkage prior, such as ``Horseshoe``, is on the constant columns only.
    slope_prior : Normal, optional
        On ``slope[0]``. By default Normal(0, sd(y)), or on the scale of y's changes if damped.
    damping_prior : Beta, optional
        On ``damping``. The default is ``Beta(9, 1)``, with median 0.93.
    season_prior : Normal or MultivariateNormal, optional
        On ``season[0]`` and the ``seasonal - 2`` effects before it, latest first. By default all
        effects of a cycle are exchangeable, with a scale of 5 sd(y) and a sum of zero. With
        ``harmonics``, on their first coefficients: by season, then by harmonic, cosine before sine.
        By default the constant ones have sds that decay with the frequency, by empirical Bayes.
    state_sd_prior : prior on a positive parameter, optional
        On each of ``level_sd``, ``slope_sd``, ``coef_sd`` and ``season_sd`` that the model has,
        independently and in that order. By default half-Cauchy, scaled to sd(y) and to the
        length of the series.
    sigma_prior : prior on a positive parameter, optional
        By default Exponential(sd(y)). Truncated near 1e-10 sd(y), to keep an exact fit proper, or
        near 1e-6 of y's typical change with a damped trend.
    df_prior : prior on a positive parameter, optional
        For an estimated ``df``. The default is ``Gamma(2, 0.1)``, with mean 20.
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws (chain, draw, ...) of ``sigma`` and, where the model has them, of ``intercept``,
        ``damping``, ``df``, ``static_coef`` (n_constant) and its prior's scales, the paths
        ``level``, ``slope`` and ``season`` (n_periods) and ``coef`` (n_periods, n_drifting), and
        the matching ``level_sd``, ``slope_sd``, ``season_sd`` and ``coef_sd`` (n_drifting). With
        several seasons, ``season`` is (n_periods, n_seasons).
    static_coef_ : ndarray of shape (n_constant,)
        The constant coefficients' posterior means, if there are any.
    intercept_ : float
        The fixed intercept's posterior mean, if there is one.
    harmonics_ : list of int
        The number of harmonics of each season, if it has any.
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import DLM
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=100).cumsum() + rng.normal(size=100)
    >>> model = DLM(random_state=0).fit(y)
    >>> model.posterior_["level"].shape
    (4, 1000, 100)
    >>> model.forecast(3).shape, model.predict_interval(3).shape
    ((3,), (3, 2))
    """

    trend: str | None = None
    seasonal: float | Sequence[float] | None = None
    harmonics: int | Sequence[int] | None = None
    drifting: Any = None
    noise: str = "normal"
    df: float | None = None
    fit_intercept: bool = True
    intercept_prior: GaussianPrior | None = None
    coef_prior: GaussianPrior | ShrinkagePrior | None = None
    slope_prior: GaussianPrior | None = None
    damping_prior: Beta | None = None
    season_prior: GaussianPrior | None = None
    state_sd_prior: PositivePrior | None = None
    sigma_prior: PositivePrior | None = None
    df_prior: PositivePrior | None = None

    _symmetric_coding = True  # a reference category would have no drift of its own

    @cached_property
    def coef_(self) -> ndarray:  # type: ignore[override]
        """The drifting coefficients' posterior means, of shape (n_periods, n_drifting)."""
        smoother = self._get_smoother("coef_")
        if not smoother or not self._layout_.coef_count:
            raise AttributeError("No coefficient drifts, so there is no `coef_`. See `summary()`.")
        return smoother.without_paths.means["coef"].copy()

    @cached_property
    def fitted_values_(self) -> ndarray:  # type: ignore[override]
        """The smoothed mean of y in each training row, those with NaN too."""
        return self._get_smoother("fitted_values_").compute_fitted_values()

    def _get_smoother(self, attribute: str) -> Smoother:
        check_is_fitted(self)
        check_not_compact(self, f"`{attribute}`", AttributeError)
        return self._smoother_

    def _bound_fit_size(self, row_count: float, column_count: int) -> tuple[int, float]:
        period = int(sum(read_periods(self.seasonal)))
        # The filter stores period^2 covariances for each draw.
        return column_count + period, row_count * (column_count + 3) + period**2

    def _fit_table(self, X: Any, **special_columns: Any) -> Table:
        table, columns = super()._fit_table(X, **special_columns), self._columns_
        self._columns_ = drop_static_references(columns, self.drifting, bool(self.fit_intercept))
        return table if self._columns_ is columns else self._read_table(X)

    def _build_model(self, X: Any, y: Any, **fit_inputs: Any) -> DynamicModel:
        series = self._read_series(X, y)
        layout = read_layout(vars(self), self._columns_, len(series.observed))
        m, p, n = layout.state_count, layout.static_count, len(series.y)
        draw_count = max(self.n_draws, 32) * self.n_chains
        self._check_posterior_size(p + layout.has_student_noise * n // 4)
        size = m * (m * draw_count + 32 * n) + p * (4 * 32 * p + n)
        hint = "Lower `n_draws` or `seasonal`, set `harmonics`, or drop columns or periods."
        check_size(size, f"The filter for {m + p:,} states and coefficients", hint)
        if layout.season_count or layout.periods:
            self._check_seasonal_spacing(series.labels)
        _check_prior_order(self.coef_prior, "coef_prior", [self._columns_.names])
        return build_dynamic_model(series, layout, self._columns_, vars(self))

    def _sample(self, model: DynamicModel, context: SamplerContext) -> FitResult:
        if self.season_prior is None and not model.layout.harmonics.is_drifting.all():
            layout, sds = fit_harmonic_prior(model, context, self.harmonics is None)
            model = build_dynamic_model(model.series, layout, self._columns_, vars(self), sds)
        self._layout_, self._standardization_ = layout, scaling = model.layout, model.scaling
        if layout.static_count or layout.has_student_noise:
            result, draws, scales = sample_gibbs(model, context)
        else:
            result = sample_variance_components(SdDensity(model, context), context)
            log_sds, dampings = split_points(np.concatenate(result.draws), layout)
            scales = np.empty((len(log_sds), 0))
            draws = ParameterDraws(log_sds, scales, dampings)
        terminal, criteria = filter_draws(model, draws, context, self.criteria)
        self._terminal_state_ = terminal
        intercepts = terminal.draw_intercepts(context.rng) if layout.has_intercept else None
        self._smoother_ = Smoother(
            layout, scaling, model.filter.X, model.filter.y, model.series.row_periods,
            model.filter.prior, draws, intercepts, int(context.rng.integers(2**63)),
            context.n_threads,
        )  # fmt: skip
        posterior = build_posterior(model, self._smoother_, scales, self._columns_.names, context)
        if layout.static_columns:
            self.static_coef_ = posterior.mean("static_coef")
        if layout.periods:
            self.harmonics_ = list(layout.harmonic_counts)
        return FitResult(posterior, result, model.priors, criteria)

    def _store_result(self, result: FitResult, context: SamplerContext) -> None:
        """The base class reads every parameter, which would generate the paths."""
        stored = drop_parameters(result.posterior, self._layout_.sd_counts)
        super()._store_result(replace(result, posterior=stored), context)
        self.posterior_ = result.posterior

    def _get_default_summary_names(self) -> list[str]:
        return [name for name in self.posterior_ if name not in self._layout_.sd_counts]

    def _check_seasonal_spacing(self, labels: Any) -> None:
        periods = self._periods_
        if periods.last is None or periods.step is not None:
            return
        if (label := find_label_before_skip(labels)) is None:
            return
        message = (
            f"The index skips periods after {label} and has no clear frequency, so each row counts "
            f"as the next period of `seasonal`={self.seasonal}. If periods are absent, add them "
            "with NaN in `y`, by `asfreq` or `reindex`. If none are, pass arrays."
        )
        if periods.has_times:
            raise ValueError(message)
        warn_user(message)  # row numbers also skip after a filter that removes no period

    def _read_parameter_draws(self) -> ParameterDraws:
        harmonic_coefs = self._terminal_state_.harmonic_coefs
        layout, scaling = self._layout_, self._standardization_
        return read_parameter_draws(self.posterior_, layout, scaling, harmonic_coefs)

    def _get_terminal_states(self) -> ndarray:
        states = self._terminal_state_.states
        return self._smoother_.without_paths.states if states is None else states

    def _build_forecast(self, X: ndarray) -> DLMForecast:
        return DLMForecast(
            X, self._read_parameter_draws(), self._layout_, self._standardization_,
            self._terminal_state_, self._get_terminal_states, self._periods_.length,
            self._prediction_seed_,
        )  # fmt: skip

    def _predict_in_sample(self, series: TimeSeries, draws: slice) -> tuple[Normal, ndarray]:
        layout, scaling = self._layout_, self._standardization_
        parameters = self._smoother_.draws if self._smoother_ else self._read_parameter_draws()
        prior = build_initial_prior(self.priors_, layout, scaling)[0]
        kalman_filter = KalmanFilter(layout, *scaling.transform(series.X, series.y), prior)
        inputs = kalman_filter.build_inputs(parameters.take(draws))
        normal = predict_periods(kalman_filter, inputs, scaling, self._prediction_seed_)
        return normal, filter_posterior_mean(kalman_filter, parameters)[0]

    def _compact(self) -> None:
        super()._compact()
        terminal = replace(self._terminal_state_, states=self._get_terminal_states())
        self._terminal_state_ = terminal.pack()
        self.posterior_ = drop_parameters(self.posterior_, self._layout_.sd_counts)
        self._smoother_ = None  # type: ignore[assignment]
        self.__dict__.pop("coef_", None)
