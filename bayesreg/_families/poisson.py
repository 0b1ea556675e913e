"""The Poisson family, with or without group effects."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution, winsorize_draws
from bayesreg._base.estimator import define_estimator
from bayesreg._families.cdfs import compute_poisson_cdf
from bayesreg._families.counts import CountFamily, CountRegression, compute_rate, draw_poisson
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import poisson
from bayesreg._regression.approximations.likelihood_bounds import SmoothFamily
from bayesreg._regression.family import Family
from bayesreg._regression.terms.specification import build_preset_terms


@dataclass(frozen=True)
class PoissonDistribution(Distribution):
    rate: ndarray
    is_discrete = True

    def mean(self) -> ndarray:
        return self.rate

    def variance(self) -> ndarray:
        return self.rate

    def winsorize(self) -> Self:
        return replace(self, rate=winsorize_draws(self.rate))

    def cdf(self, y: ndarray) -> ndarray:
        return compute_poisson_cdf(y, self.rate)

    def sample(self, rng: Generator) -> ndarray:
        return draw_poisson(rng, self.rate)

    def compute_positive_probability(self) -> ndarray:
        return -np.expm1(-self.rate)

    def _draw_first_event(self, rng: Generator) -> ndarray:
        """The cumulative hazard at the first event, given that there is one."""
        return -np.log1p(-rng.random(self.rate.shape) * self.compute_positive_probability())

    def sample_positive(self, rng: Generator) -> ndarray:
        """Draw a count given that it is positive: its first event, and those that follow."""
        return 1 + draw_poisson(rng, np.maximum(self.rate - self._draw_first_event(rng), 0))


@dataclass(frozen=True)
class PoissonFamily(CountFamily, SmoothFamily):
    def build_kernel(self) -> Kernel:
        return poisson.PoissonKernel()

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        return PoissonDistribution(compute_rate(eta[0]))

    def compute_taylor_coefficients(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, radius: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        derivative = -compute_rate(eta)
        return derivative, derivative, compute_rate(eta + radius)


@define_estimator
class BayesianPoisson(CountRegression):
    """Poisson regression: y ~ Poisson(exposure * exp(eta)), with eta = intercept + X @ coef.

    $sampler

    Parameters
    ----------
    $exposure
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept`` and ``coef`` (n_features).
    $means
    $attributes

    Examples
    --------
    >>> from bayesreg import BayesianPoisson
    >>> urban, claims, policies = [[0], [0], [1], [1]], [98, 202, 310, 590], [1, 2, 1, 2]
    >>> model = BayesianPoisson(random_state=0).fit(urban, claims, exposure=policies)
    >>> model.predict([[0], [1]], exposure=1).round(-1)
    array([100., 300.])
    """

    def _build_family(self) -> Family:
        return PoissonFamily()


@define_estimator
class MultilevelPoisson(CountRegression):
    """Poisson regression with group effects: y ~ Poisson(exposure * exp(eta)).

    Here eta = intercept + X @ coef + group_effect[group], and the effects are Normal(0, group_sd).
    ``slopes`` lets coefficients vary by group as well. It is :class:`BayesianPoisson` with one
    group term in front of ``terms``; see :doc:`/groups`.

    Every method that predicts takes ``average_group=True``, for effects of zero.

    Parameters
    ----------
    $groups
    $exposure
    $predictor
    $terms
    $common

    Attributes
    ----------
    $group_attributes
    $means
    $attributes

    Examples
    --------
    >>> from bayesreg import MultilevelPoisson
    >>> towns, claims = [["a"], ["b"], ["c"], ["d"]], [200, 300, 800, 1000]
    >>> model = MultilevelPoisson(group=0, random_state=0).fit(towns, claims, exposure=[1, 1, 2, 2])
    >>> model.predict(towns, exposure=1).round(-1)
    array([200., 300., 400., 500.])
    """

    group: str | int | None = None
    slopes: Any = None
    group_sd_prior: Any = None
    group_corr_prior: Any = None

    _get_preset_terms = build_preset_terms

    def _build_family(self) -> Family:
        return PoissonFamily()
