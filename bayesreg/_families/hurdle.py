"""Hurdle models: whether the outcome is zero, and a family for the positive outcomes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import define_estimator
from bayesreg._families.counts import CountFamily, count_positive_rows
from bayesreg._families.gamma import GammaFamily
from bayesreg._families.lognormal import LogNormalFamily
from bayesreg._families.negative_binomial import NegativeBinomialFamily
from bayesreg._families.poisson import PoissonDistribution, PoissonFamily
from bayesreg._families.saturation import MIN_SATURATED_NOISE_SD, limit_saturated_noise
from bayesreg._families.zero_part import ZeroPartFamily, ZeroPartRegression
from bayesreg._inputs.arguments import check_choice
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import zero_truncated
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import ZERO_EXPOSURE_OFFSET, RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.distributed.prediction import dispatch_dask
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.model import RegressionModel
from bayesreg._regression.terms.specification import Terms

MIN_TRUNCATED_LOG_RATE = -18.0  # below it a positive count is 1, and its cdf would lose its digits
# With no zeros in y, the log odds of a zero have the prior Normal(log(NO_ZEROS_ODDS / n), 1).
NO_ZEROS_ODDS = 0.002


@dataclass(frozen=True)
class ZeroTruncatedDistribution(Distribution):
    counts: PoissonDistribution
    is_discrete = True

    def mean(self) -> ndarray:
        return self.counts.rate / self.counts.compute_positive_probability()

    def variance(self) -> ndarray:
        rate, mean = self.counts.rate, self.mean()
        return mean * np.maximum(self.counts.variance() / rate + (rate - mean), 0)

    def winsorize(self) -> Self:
        return type(self)(self.counts.winsorize())

    def cdf(self, y: ndarray) -> ndarray:
        above = (1 - self.counts.cdf(y)) / self.counts.compute_positive_probability()
        return np.maximum(1 - above, 0) * (y >= 1)

    def sample(self, rng: Generator) -> ndarray:
        return self.counts.sample_positive(rng)


@dataclass(frozen=True)
class ZeroTruncatedFamily(CountFamily):
    """The family ``counts``, given that the count is positive."""

    counts: Family

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return self.counts.auxiliary_names

    def build_kernel(self) -> Kernel:
        return zero_truncated.ZeroTruncatedKernel(self.counts.build_kernel())

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        eta = np.maximum(eta, MIN_TRUNCATED_LOG_RATE)
        counts: Any = self.counts.build_distribution(eta, log_parameters, row_values)
        return ZeroTruncatedDistribution(counts)

    def resolve_auxiliary(self, arguments: Mapping[str, Any]) -> list[AuxiliaryParameter]:
        return self.counts.resolve_auxiliary(arguments)


POSITIVE_FAMILIES: dict[str, Family] = {
    "poisson": ZeroTruncatedFamily(PoissonFamily()),
    "negative_binomial": ZeroTruncatedFamily(NegativeBinomialFamily()),
    "gamma": GammaFamily(),
    "lognormal": LogNormalFamily(),
}


@dataclass(frozen=True)
class HurdleFamily(ZeroPartFamily):
    distribution: str

    excludes_zero = True

    @property
    def inner(self) -> Family:
        return POSITIVE_FAMILIES[self.distribution]

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.inner, CountFamily)

    @property
    def has_quadratic_variance(self) -> bool:
        return not self.is_discrete

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        count_positive_rows(data)  # raises if there is none
        return self.inner.compute_defaults(data.derive(_mask_zeros), arguments)

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        return self.inner.compute_mode_search_power(coef_count, observation_count)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return self.inner.estimate_eta(total + (total == 0), exposure)

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        """As eta falls, a truncated count tends to 1."""
        return (y > self.is_discrete)[None]


def _mask_zeros(data: RegressionData) -> RegressionData:
    return replace(data, weights=data.weights * (data.y > 0))


@define_estimator
class HurdleRegressor(ZeroPartRegression):
    """A hurdle model: one regression for whether y is zero, and one for its size if it is not.

    P(y = 0) = logistic(zero_intercept + Z @ zero_coef). A positive y follows ``distribution``, with
    eta = intercept + X @ coef + log(exposure). ``predict`` gives the mean of y, zeros included. y
    need not have zeros, so ``distribution="lognormal"`` also suits prices. See :doc:`/amounts`.

    $sampler

    Parameters
    ----------
    distribution : {"negative_binomial", "poisson", "gamma", "lognormal"}, \
default="negative_binomial"
        The first two are counts, truncated at zero, whose mean before truncation is exp(eta). The
        gamma has that mean, and the log-normal has log y ~ Normal(eta, sigma).
    shape_prior : prior on a positive parameter, optional
        As in :class:`NegativeBinomialRegressor` or :class:`BayesianGamma`.
    sigma_prior : prior on a positive parameter, optional
        For the log-normal. The default is exponential, with the sd of log y as its mean.
    $zero_part
    $exposure
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef``, ``zero_intercept`` and ``zero_coef``, and of the
        distribution's ``shape`` or ``sigma``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import HurdleRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> spend = rng.lognormal(3 + 0.5 * X[:, 0]) * (rng.random(2000) > 0.3)
    >>> model = HurdleRegressor(distribution="lognormal", random_state=0).fit(X, spend)
    >>> model.coef_.round(1), model.predict_zero_probability([[0.0]]).round(1)
    (array([0.5]), array([0.3]))
    """

    distribution: str = "negative_binomial"
    shape_prior: Any = None
    sigma_prior: Any = None

    @property
    def _is_discrete(self) -> bool:  # type: ignore[override]
        return self._family_.is_discrete  # type: ignore[attr-defined]

    def _build_family(self) -> Family:
        family = HurdleFamily(check_choice(self.distribution, "distribution", POSITIVE_FAMILIES))
        for name in {"shape", "sigma"}.difference(family.auxiliary_names):
            if getattr(self, f"{name}_prior") is not None:
                raise ValueError(
                    f"`{name}_prior` is set, but distribution={self.distribution!r} has no "
                    f"`{name}`. Remove it, or choose another `distribution`."
                )
        return family

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        inputs = super()._read_inputs(table, values)
        if inputs.offset is not None:
            hint = "Drop that row: a hurdle model's P(y = 0) does not depend on the exposure."
            is_positive = inputs.offset > ZERO_EXPOSURE_OFFSET
            check_values(is_positive, np.exp(inputs.offset), "`exposure`", "positive", hint)
        return inputs

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        y = super()._encode_y(y, rows, inputs)
        if self._is_discrete:
            hint = 'For amounts, set distribution="gamma" or "lognormal".'
            check_values((y == 0) | (y > 1 - 1e-9), y, "`y`", "a count: 0, or at least 1", hint)
        return y

    def _select_zero_columns(self, terms: Terms, data: Data) -> list[int] | None:
        """Without zeros, coefficients would only follow their prior, and invent some."""
        is_default = self.zero_features is None and self.zero_coef_prior is None
        is_default &= not any(term.parameter == "zero" for term in terms)
        if is_default and not count_positive_rows(data)[1]:
            return []
        return super()._select_zero_columns(terms, data)

    def _compute_zero_intercept_prior(self, data: Data) -> tuple[float, float]:
        """Without zeros, a wide prior would predict more of them than the data suggest."""
        positive_count, zero_count = count_positive_rows(data)
        if not zero_count:
            return math.log(NO_ZEROS_ODDS / positive_count), 1.0
        return math.log((zero_count + 0.5) / (positive_count + 0.5)), 10.0  # as in BayesianLogit

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        model, sd = super()._specify_model(table, data), MIN_SATURATED_NOISE_SD
        if self._is_discrete:
            return model
        limit = {"ceiling": sd**-2} if self.distribution == "gamma" else {"floor": sd}
        return limit_saturated_noise(model, vars(self), count_positive_rows(data)[0], **limit)

    @dispatch_dask
    def predict_zero_probability(self, X: Any) -> ndarray:
        """Give the probability that y is zero.

        $parameters_X

        Returns
        -------
        ndarray of shape (n_samples,)
            The probability, averaged over the posterior.
        """
        return self._predict_zero_weight(X)
