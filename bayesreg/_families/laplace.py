"""The Laplace family, whose eta is the median."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import Distribution
from bayesreg._base.estimator import define_estimator
from bayesreg._families.continuous import ContinuousRegression, LocationScaleFamily
from bayesreg._inference.density import Approximation, LikelihoodBound
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import laplace
from bayesreg._regression.approximations.likelihood_bounds import PiecewiseLinearBound
from bayesreg._regression.family import Family
from bayesreg._regression.likelihood import Likelihood


@dataclass(frozen=True)
class LaplaceDistribution(Distribution):
    loc: ndarray
    scale: ndarray

    def mean(self) -> ndarray:
        return self.loc

    def variance(self) -> ndarray:
        return np.broadcast_to(2 * self.scale**2, self.loc.shape)

    def cdf(self, y: ndarray) -> ndarray:
        tail = 0.5 * np.exp(-np.abs(y - self.loc) / self.scale)
        return np.where(y < self.loc, tail, 1 - tail)

    def sample(self, rng: Generator) -> ndarray:
        return rng.laplace(self.loc, self.scale)


@dataclass(frozen=True)
class LaplaceFamily(LocationScaleFamily):
    """A residual r has the loss (abs(r) + skew * r) / sigma."""

    @property
    def skew(self) -> float:
        return 0.0

    def build_kernel(self) -> Kernel:
        return laplace.LaplaceKernel(self.skew)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        return LaplaceDistribution(eta[0], np.exp(log_parameters[0]))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> float:
        return math.log((1 - self.skew**2) / 2)

    def compute_marginal_log_density(
        self,
        y: ndarray,
        row_values: ndarray | None,
        eta: ndarray,
        log_parameters: ndarray,
        effect_sd: ndarray,
    ) -> ndarray:
        """The normal-Laplace density (Reed, 2006)."""
        sigma = np.exp(log_parameters[:, :1])
        ratio = np.maximum(effect_sd / sigma, 1e-9)
        z = (y - eta[:, 0]) / (sigma * ratio)
        above, below = ratio * (1 + self.skew), ratio * (1 - self.skew)
        # Each side is the normal density at z times Mills' ratio at x.
        sides = [
            np.where(
                x > 0,
                np.log(special.erfcx(np.abs(x) / math.sqrt(2)) / 2) - z * z / 2,
                rate * (x - rate / 2) + special.log_ndtr(-x),
            )
            for rate, x in ((above, above - z), (below, below + z))
        ]
        return np.logaddexp(*sides) - np.log(2 * sigma / (1 - self.skew**2))

    def compute_derivatives(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, log_parameters: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        """The density is not twice differentiable, so eta gets its expected information."""
        values, gradients = self.build_kernel().evaluate_pointwise(
            y, response_statistics, eta[None], log_parameters[None], True
        )
        information = np.zeros((2, 2, len(y)))
        information[0, 0] = (1 - self.skew**2) * np.exp(-2 * max(log_parameters[0], -300))
        information[1, 1] = gradients[0, 1] + 1
        return values[0], gradients[0], information

    def build_likelihood_bound(
        self, likelihood: Likelihood, mode: Approximation
    ) -> LikelihoodBound | None:
        return PiecewiseLinearBound.build_if_useful(likelihood, mode, self.skew)


@define_estimator
class LaplaceRegressor(ContinuousRegression):
    """Laplace noise: y has the density exp(-abs(y - eta) / sigma) / (2 sigma).

    Here eta = intercept + X @ coef. sigma is the mean absolute residual, so one gross outlier in
    y inflates it and every interval; :class:`StudentTRegressor` discounts such rows.

    The intervals hold only if the noise is Laplace, with one scale in all rows. For median
    regression under any noise, use :class:`BayesianQuantileRegressor`.

    $sampler

    Parameters
    ----------
    $predictor
    $terms
    $sigma_prior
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
    >>> from bayesreg import LaplaceRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> y = 3 * X[:, 0] + rng.laplace(size=5000)
    >>> LaplaceRegressor(random_state=0).fit(X, y).coef_.round(1)
    array([3.])
    """

    sigma_prior: Any = None

    def _build_family(self) -> Family:
        return LaplaceFamily()
