"""The negative binomial family: overdispersed counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import MAX_MEDIAN_RATIO, Distribution, winsorize_draws
from bayesreg._base.estimator import define_estimator
from bayesreg._families.cdfs import compute_negative_binomial_cdf
from bayesreg._families.counts import CountFamily, CountRegression, compute_rate, draw_poisson
from bayesreg._families.poisson import PoissonDistribution
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import negative_binomial
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.family import Family
from bayesreg.priors import HalfCauchy


@dataclass(frozen=True)
class NegativeBinomialDistribution(PoissonDistribution):
    shape: ndarray

    def variance(self) -> ndarray:
        return self.rate + self.rate * np.minimum(self.rate / self.shape, 1e150)

    def winsorize(self) -> Self:
        dispersion = winsorize_draws(1 / self.shape, MAX_MEDIAN_RATIO**2)
        return replace(super().winsorize(), shape=1 / dispersion)

    def cdf(self, y: ndarray) -> ndarray:
        return compute_negative_binomial_cdf(y, self.rate, self.shape)

    def sample(self, rng: Generator) -> ndarray:
        mixing = rng.standard_gamma(self.shape, self.rate.shape) / self.shape
        return draw_poisson(rng, self.rate * mixing)

    def compute_positive_probability(self) -> ndarray:
        return -np.expm1(-self.shape * np.log1p(self.rate / self.shape))

    def sample_positive(self, rng: Generator) -> ndarray:
        elapsed = self.shape * np.expm1(self._draw_first_event(rng) / self.shape)  # rate * time
        mixing = rng.standard_gamma(self.shape + 1, self.rate.shape) / (self.shape + elapsed)
        return 1 + draw_poisson(rng, np.maximum(self.rate - elapsed, 0) * mixing)


@dataclass(frozen=True)
class NegativeBinomialFamily(CountFamily):
    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("shape",)

    def build_kernel(self) -> Kernel:
        return negative_binomial.NegativeBinomialKernel(1, 1)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        shape = np.exp(np.clip(log_parameters[0], -300, 300))
        return NegativeBinomialDistribution(compute_rate(eta[0]), shape)

    def resolve_auxiliary(self, arguments: Mapping[str, Any]) -> list[AuxiliaryParameter]:
        return [AuxiliaryParameter.resolve("shape", arguments, HalfCauchy(3.0), 1.0)]


@define_estimator
class NegativeBinomialRegressor(CountRegression):
    """Overdispersed counts, with the mean m = exposure * exp(eta) and variance m + m^2 / shape.

    Here eta = intercept + X @ coef. On Poisson data the posterior of ``shape`` has a long right
    tail: read its lower bound, not its mean.

    $sampler

    Parameters
    ----------
    shape_prior : prior on a positive parameter, optional
        The default is ``HalfCauchy(3)``, under which 1 / shape is flat near zero, the Poisson.
    $exposure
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
    >>> from bayesreg import NegativeBinomialRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = rng.poisson(np.exp(2 + 0.5 * X[:, 0]) * rng.gamma(2, 1 / 2, 2000))
    >>> model = NegativeBinomialRegressor(random_state=0).fit(X, y)
    >>> round(model.posterior_.mean("shape"))
    2
    """

    shape_prior: Any = None

    def _build_family(self) -> Family:
        return NegativeBinomialFamily()
