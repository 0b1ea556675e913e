"""The gamma family: positive outcomes with a constant coefficient of variation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import (
    LOG_SQRT_2PI,
    MAX_MEDIAN_RATIO,
    Distribution,
    winsorize_draws,
)
from bayesreg._base.estimator import define_estimator
from bayesreg._families.continuous import ContinuousRegression
from bayesreg._families.counts import compute_rate
from bayesreg._inputs.vectors import check_values
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import gamma
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.family import Family
from bayesreg._regression.links import LOG
from bayesreg.priors import GammaPrecision

SHAPE_CEILING = 1e16  # a coefficient of variation of 1e-8, which the samplers can still resolve
MIN_POSITIVE = np.finfo(float).tiny


@dataclass(frozen=True)
class GammaDistribution(Distribution):
    expectation: ndarray
    shape: ndarray
    is_positive = True

    def mean(self) -> ndarray:
        return self.expectation

    def variance(self) -> ndarray:
        return self.expectation * np.minimum(self.expectation / self.shape, 1e150)

    def winsorize(self) -> Self:
        dispersion = winsorize_draws(1 / self.shape, MAX_MEDIAN_RATIO**2)
        return type(self)(winsorize_draws(self.expectation), 1 / dispersion)

    @np.errstate(over="ignore")
    def cdf(self, y: ndarray) -> ndarray:
        return special.gammainc(self.shape, np.maximum(y, 0) / self.expectation * self.shape)

    def sample(self, rng: Generator) -> ndarray:
        return np.maximum(rng.gamma(self.shape, self.expectation / self.shape), MIN_POSITIVE)


@dataclass(frozen=True)
class GammaFamily(Family):
    """The response statistic is log y."""

    link = LOG
    noise_power = -0.5

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("shape",)

    def build_kernel(self) -> Kernel:
        return gamma.GammaKernel(1, 1)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        shape = np.exp(np.clip(log_parameters[0], -300, 300))
        return GammaDistribution(np.maximum(compute_rate(eta[0]), MIN_POSITIVE), shape)

    def check_outcome(self, y: ndarray) -> None:
        hint = (
            "Correct that row. For amounts with exact zeros, use BayesianTweedie or "
            'HurdleRegressor(distribution="gamma").'
        )
        check_values(y > 0, y, "`y`", "positive", hint)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return np.log(y)

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return -response_statistics - LOG_SQRT_2PI

    def resolve_auxiliary(self, arguments: Mapping[str, Any]) -> list[AuxiliaryParameter]:
        default = GammaPrecision(0.25, 1e-4)
        return [AuxiliaryParameter.resolve("shape", arguments, default, 1.0, ceiling=SHAPE_CEILING)]

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """Each coefficient's posterior sd is proportional to 1 / sqrt(shape)."""
        return -0.5 * min(coef_count, 2 / 3 * observation_count)

    def compute_derivatives(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, log_parameters: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        """eta and the shape are orthogonal; at a huge shape, finite differences would deny it."""
        values, gradients, information = super().compute_derivatives(
            y, response_statistics, eta, log_parameters
        )
        information[0, 1] = information[1, 0] = 0
        return values, gradients, information


@define_estimator
class BayesianGamma(ContinuousRegression):
    """Gamma regression: y > 0 has the mean m = exp(eta) and the variance m^2 / shape.

    Here eta = intercept + X @ coef, so exp(coef) multiplies the mean of y itself. ``predict`` clips
    the draws of a row's mean at 10 times their median; see :ref:`point-predictions`.

    $sampler

    Parameters
    ----------
    shape_prior : prior on a positive parameter, optional
        The default is ``GammaPrecision(0.25, 1e-4)``, under which the coefficient of variation,
        1 / sqrt(shape), is flat from 0 to about 10. Every prior is multiplied by
        exp(-shape / 1e16), which keeps the posterior of an exact fit proper.
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``shape``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianGamma
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> y = rng.gamma(3, np.exp(2 + 0.5 * X[:, 0]) / 3)
    >>> model = BayesianGamma(random_state=0).fit(X, y)
    >>> model.coef_.round(1), round(model.posterior_.mean("shape"))
    (array([0.5]), 3)
    """

    shape_prior: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _build_family(self) -> Family:
        return GammaFamily()
