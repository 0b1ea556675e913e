"""What the survival models share, and the accelerated failure time families."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from numpy import ndarray
from scipy import special
from sklearn.utils.validation import check_is_fitted

from bayesreg._analysis.distribution import Distribution, winsorize_draws
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._analysis.quantiles import compute_mean, compute_mixture_quantiles
from bayesreg._base.estimator import define_estimator
from bayesreg._families.censored import CensoredFamily, CensoredRegression, Noise
from bayesreg._families.event_times import EventTime, LogTime, compute_log_time, exponentiate
from bayesreg._inputs.arguments import check_choice
from bayesreg._inputs.bounds import split_bounds
from bayesreg._inputs.errors import RowError, warn_user
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values, read_nonnegative
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import censored
from bayesreg._regression.approximations.sigma_points import map_sigma_points
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOG
from bayesreg._regression.predictive import RegressionPredictive
from bayesreg._runtime.limits import check_size
from bayesreg.priors import Exponential

NOISES = {"weibull": Noise.GUMBEL, "lognormal": Noise.NORMAL, "loglogistic": Noise.LOGISTIC}
NOISE_VARIANCES = {Noise.GUMBEL: math.pi**2 / 6, Noise.NORMAL: 1.0, Noise.LOGISTIC: math.pi**2 / 3}
SIGMA_FLOOR = 1e-8  # which the samplers can still resolve
MAX_ENTRY_FRACTION = 0.95  # of the last time; if every row enters later, the origin is suspect


def read_log_entry(row_values: ndarray) -> ndarray | None:
    """As (1, row), or None if no row enters late. See ``SurvivalRegression._read_inputs``."""
    is_delayed = row_values.ndim == 3 and row_values[..., 0].any()
    return compute_log_time(row_values[..., 0]) if is_delayed else None


@dataclass(frozen=True)
class AcceleratedLogTime(LogTime):
    loc: ndarray
    scale: ndarray
    noise: Noise

    @property
    def shape(self) -> tuple[int, ...]:
        return self.loc.shape

    def variance(self) -> ndarray:
        return np.broadcast_to(NOISE_VARIANCES[self.noise] * self.scale**2, self.shape)

    def compute_hazard(self, log_time: ndarray) -> ndarray:
        z = (log_time - self.loc) / self.scale
        if self.noise is Noise.GUMBEL:
            return np.exp(np.minimum(z, 700))
        z = np.clip(z, -1e100, 1e100)
        compute_cdf = arrays.ndtr if self.noise is Noise.NORMAL else arrays.expit
        if z.max(initial=0) < 30:  # much faster than SciPy
            return -np.log(compute_cdf(-z))
        return -(special.log_ndtr if self.noise is Noise.NORMAL else special.log_expit)(-z)

    @np.errstate(divide="ignore")
    def invert_hazard(self, hazard: ndarray) -> ndarray:
        if self.noise is Noise.GUMBEL:
            z = np.log(hazard)
        elif self.noise is Noise.LOGISTIC:
            z = hazard + np.log(-np.expm1(-hazard))
        else:
            z = -special.ndtri_exp(-hazard)
        return self.loc + self.scale * z

    def compute_time_moment(self, order: int) -> ndarray:
        power = order * self.scale
        if self.noise is Noise.LOGISTIC:
            finite = exponentiate(order * self.loc - np.log(np.sinc(np.where(power < 1, power, 0))))
            return np.where(power < 1, finite, np.inf)
        log_moment = special.gammaln(1 + power) if self.noise is Noise.GUMBEL else power**2 / 2
        return exponentiate(order * self.loc + log_moment)


class TimeFamily(CensoredFamily):
    def check_outcome(self, y: ndarray) -> None:
        lower, upper = split_bounds(y)
        is_valid = (lower >= 0) | ((lower == -np.inf) & (upper > 0))
        hint = "Use CensoredRegressor for an outcome that can be negative."
        check_values(is_valid, lower, "`y`", "a non-negative time", hint)


@dataclass(frozen=True)
class AcceleratedFamily(TimeFamily):
    """The response statistics are the logs of the bounds and of the entry time."""

    distribution: str

    link = LOG
    noise_power = 1.0

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("sigma",)

    def build_kernel(self) -> Kernel:
        return censored.CensoredKernel(NOISES[self.distribution], 0.0)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> EventTime:
        sigma, noise = np.exp(log_parameters[0]), NOISES[self.distribution]
        return EventTime(AcceleratedLogTime(read_log_entry(row_values), eta[0], sigma, noise))

    def check_outcome(self, y: ndarray) -> None:
        super().check_outcome(y)
        lower, upper = split_bounds(y)
        hint = "For an event before time t, give the bounds (0, t); or use BayesianCox."
        check_values(upper > 0, upper, "`y`", "a positive time", hint)
        hint = "Drop that row: censoring at time 0 says nothing about the outcome."
        check_values((lower > 0) | (upper < np.inf), lower, "`y`", "a positive time", hint)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return compute_log_time(self.describe_censoring(y, row_values))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        lower, upper, _ = response_statistics.T
        return np.where(lower == upper, -lower, 0)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return np.log(total)

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        mean, sd = data.derive(_take_logs).compute_mean_and_sd()
        sd *= self.compute_scale_inflation()
        scale = max(sd, 1.0)  # delayed entry or regular visits can hide the spread of the times
        sigma = AuxiliaryParameter.resolve("sigma", arguments, Exponential(scale), sd, SIGMA_FLOOR)
        return FamilyDefaults(np.array([mean]), scale, [sigma])


def _find_observed_period(data: RegressionData) -> tuple[list[float], list[float]]:
    """The first entry and the last time."""
    return [cast(ndarray, data.censoring)[:, 2].min(initial=np.inf)], [data.y.max(initial=0)]


def _take_logs(data: RegressionData) -> RegressionData:
    return replace(data, y=np.log(data.y))


@dataclass
class SurvivalPredictive(RegressionPredictive):
    """Quantiles are searched on the scale of log time, whose spread is always finite."""

    is_log_scale: bool = False

    def get_entry(self) -> ndarray:
        return cast(ndarray, self.inputs.family_values)[:, 0]

    def _replace(self, **changes: Any) -> SurvivalPredictive:
        predictive = replace(self, **changes)
        predictive.n_threads = self.n_threads
        return predictive

    def _with_unit_row_values(self) -> SurvivalPredictive:
        """From time zero, in each row's stratum."""
        if not self.get_entry().any():
            return self
        values = cast(ndarray, self.inputs.family_values) * [0, 1]
        return self._replace(inputs=replace(self.inputs, family_values=values))

    def build_distribution(
        self, eta: ndarray, rows: slice | ndarray, log_parameters: ndarray | None = None
    ) -> Distribution:
        time = cast(EventTime, super().build_distribution(eta, rows, log_parameters))
        return time.log_time if self.is_log_scale else time

    def compute_quantiles(self, levels: tuple[float, ...]) -> ndarray:
        search = partial(compute_mixture_quantiles, levels=levels)
        return exponentiate(
            map_sigma_points(self._replace(is_log_scale=True), search, np.transpose)
        )

    def compute_first_medians(self) -> ndarray:
        """Under the first draw, from time zero, and with effects of zero for unseen levels."""
        predictive = self._with_unit_row_values()._replace(is_log_scale=True)

        def compute_log_medians(rows: slice) -> ndarray:
            return predictive.build_distribution(self._compute_seen_eta(rows), rows).mean()[0]

        return exponentiate(self.map_blocks(compute_log_medians))

    def compute_survival(self, times: ndarray) -> ndarray:
        """The posterior mean of S(t), as (row, time)."""
        log_times = compute_log_time(times)[:, None]

        def average(weights: ndarray, log_time: Any) -> ndarray:
            hazards = map(log_time.compute_hazard, log_times)
            return np.column_stack([compute_mean(weights, np.exp(-each)) for each in hazards])

        predictive = self._with_unit_row_values()._replace(is_log_scale=True)
        return np.clip(map_sigma_points(predictive, average, lambda _: log_times), 0, 1)

    def compute_means(self, rows: slice) -> ndarray:
        means = self.build_distribution(self._sample_eta(rows, self.seed), rows).mean()
        if np.isinf(means).any():
            raise ValueError(
                "The mean of a log-logistic time is infinite in the draws with `sigma` >= 1. Use "
                "`predict` for the median, `predict_quantiles` or `predict_survival`."
            )
        return means

    def mean(self) -> ndarray:
        return self.map_blocks(lambda rows: winsorize_draws(self.compute_means(rows)).mean(axis=0))

    def decompose_variance(self, weights: ndarray) -> tuple[ndarray, ndarray]:
        self.compute_means(slice(0, 1))  # raises if they are infinite
        return super().decompose_variance(weights)

    def _compute_link_variance(self, weights: ndarray) -> ndarray | float:
        log_scale = self._replace(is_log_scale=True)
        return self.family.link.latent_variance or self.sum_rows(
            lambda rows: log_scale.get_distribution(rows).variance(), weights
        )


@define_estimator
class SurvivalRegression(CensoredRegression):
    """Reads event times and delayed entry, and predicts survival."""

    entry: str | int | None = None

    _row_input_name = "entry"
    _predictive_class = SurvivalPredictive

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        """The family's values (row, 2) are the entry time and the index of the stratum."""
        entry, columns = self._read_row_input(table, "entry", values), np.zeros((table.n_rows, 2))
        columns[:, 0], columns[:, 1] = 0 if entry is None else entry, self._read_strata(table)
        return RowInputs(family_values=columns)

    def _read_strata(self, table: Table) -> ndarray | int:
        return 0

    def _read_observations(
        self, X: Any, y: Any, row_inputs: dict[str, Any]
    ) -> tuple[Predictive, ndarray]:
        observations = super()._read_observations(X, y, row_inputs)
        if self._has_row_input_ and self.entry is None and row_inputs.get("entry") is None:
            raise ValueError(
                "The model was fitted with `entry`, so this needs it. Pass `entry=`, which is 0 "
                "for rows that were followed from the start, or make it a column of `X`."
            )
        return observations

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        y = super()._encode_y(y, rows, inputs)
        lower, upper = split_bounds(y)
        lower, entry = np.maximum(lower, 0), cast(ndarray, inputs.family_values)[:, 0]
        if (is_late := entry > lower).any():
            row = int(is_late.argmax())
            suffix = f" has {entry[row]:.10g} and {lower[row]:.10g}. Measure both from one origin."
            raise RowError("`entry` must be at most `y`'s lower bound; row ", row, suffix)
        return y if y.ndim == 1 else np.column_stack([lower, upper])

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, entry: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples, 2) or (n_samples,)
            The lower and upper bounds of the event time: (t, t) for an event, and (t, inf) for a
            row that is censored at t. A vector holds event times, and a structured array of
            (event, time) is read as in scikit-survival.
        $sample_weight
        entry : array-like of shape (n_samples,), optional
            The time from which each row was under observation.

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight, entry=entry)

    @dispatch_dask
    def predict(self, X: Any, *, average_group: bool = False) -> ndarray:
        """Predict the median event time, from time zero, at the parameters' posterior mean.

        $parameters_X
        $average_group

        Returns
        -------
        ndarray of shape (n_samples,)
            The times. An unseen group has an effect of zero.
        """
        check_is_fitted(self)
        model, posterior = copy.copy(self), self.posterior_
        means = {name: np.asarray(posterior.mean(name))[None, None] for name in posterior}
        model.posterior_ = Posterior(means, posterior.dims, posterior.coords)
        predictive: Any = model._prepare_predictive(X, {"average_group": average_group})
        return predictive.compute_first_medians()

    @dispatch_dask
    def predict_survival(self, X: Any, times: Any, *, average_group: bool = False) -> ndarray:
        """Predict the posterior mean of the probability of surviving from time zero to each time.

        $parameters_X
        times : float or array-like of shape (n_times,)
            Non-negative times.
        $average_group

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The probabilities. :meth:`predict_exceedance` gives their intervals.
        """
        predictive: Any = self._prepare_predictive(X, {"average_group": average_group})
        times = np.atleast_1d(times)
        if not len(times := read_nonnegative(times, "`times`", len(times))):
            raise ValueError("`times` is empty. Give at least one time.")
        check_size(predictive.n_rows * len(times), "The survival curves", "Pass fewer `times`.")
        return predictive.compute_survival(times)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, entry: Any = None) -> float:
        """Return Harrell's concordance index of ``predict``.

        $parameters_X
        y : array-like of shape (n_samples, 2) or (n_samples,)
            Their event times, as in :meth:`fit`.
        $sample_weight
        entry : array-like of shape (n_samples,), optional
            As in :meth:`fit`. A row is compared only with the events after its entry.

        Returns
        -------
        float
            Of the pairs of rows whose order is known, the fraction that is predicted in order.
        """
        return self._score(X, y, sample_weight, entry=entry)


@define_estimator
class SurvivalRegressor(SurvivalRegression):
    """Accelerated failure time regression: log T = eta + sigma * e, for a censored time T.

    Here eta = intercept + X @ coef, so exp(coef) multiplies the time. See :doc:`/survival`.

    $sampler

    Parameters
    ----------
    distribution : {"weibull", "lognormal", "loglogistic"}, default="weibull"
        Of T. The noise e is then minimum-Gumbel, normal or logistic. A Weibull's shape is
        1 / sigma.
    $entry
    sigma_prior : prior on a positive parameter, optional
        The default is exponential. Its mean is an estimate of the sd of log T, and at least 1.
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``sigma``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import SurvivalRegressor
    >>> from bayesreg.datasets import load_lung
    >>> lung = load_lung()
    >>> y = np.column_stack([lung.time, np.where(lung.died, lung.time, np.inf)])
    >>> model = SurvivalRegressor(random_state=0).fit(lung[["sex"]], y)
    >>> model.predict_survival(lung.loc[[0], ["sex"]], [100, 450]).round(1)
    array([[0.8, 0.3]])
    """

    distribution: str = "weibull"
    sigma_prior: Any = None

    def _build_family(self) -> Family:
        return AcceleratedFamily(check_choice(self.distribution, "distribution", tuple(NOISES)))

    def _fit_family(self, data: Data) -> Data:
        entries, times = data.sum(_find_observed_period)
        if min(entries) > MAX_ENTRY_FRACTION * max(times):
            warn_user(
                f"`entry` and `y` span only {min(entries):.10g} to {max(times):.10g}, so `sigma` "
                "is barely identified and sampling is slow. exp(coef) multiplies the time since "
                "0: for calendar times, subtract each row's start from both, or use BayesianCox."
            )
        return super()._fit_family(data)
