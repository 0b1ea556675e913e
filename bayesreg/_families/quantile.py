"""Quantile regression, by an asymmetric Laplace working likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution
from bayesreg._base.estimator import FitResult, define_estimator
from bayesreg._families.continuous import ContinuousRegression
from bayesreg._families.laplace import LaplaceFamily
from bayesreg._families.quantile_sampler import RESIDUAL_SCORES, AdjustedSampler
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.simd import arrays
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.fitting import fit_regression
from bayesreg._regression.model import RegressionModel


@dataclass(frozen=True)
class ResidualDistribution(Distribution):
    """``loc`` plus a residual, which is piecewise linear in a standard normal variable."""

    loc: ndarray
    knots: tuple[float, ...]  # the residual's values at RESIDUAL_SCORES

    def mean(self) -> ndarray:
        """The regression function, which here is the quantile."""
        return self.loc

    def variance(self) -> ndarray:
        variance = np.cov(self.knots, aweights=np.exp(-(RESIDUAL_SCORES**2) / 2), ddof=0)
        return np.broadcast_to(variance, self.loc.shape)

    def cdf(self, y: ndarray) -> ndarray:
        return arrays.ndtr(np.interp(y - self.loc, self.knots, RESIDUAL_SCORES))

    def sample(self, rng: Generator) -> ndarray:
        return self.loc + np.interp(
            rng.standard_normal(self.loc.shape), RESIDUAL_SCORES, self.knots
        )


@dataclass(frozen=True)
class QuantileFamily(LaplaceFamily):
    """sigma is a coordinate of the samplers, but ``fit`` fixes it, and sets the last two fields."""

    quantile: float
    sigma: float = 1.0  # twice the mean pinball loss, which maximises the working likelihood
    residual_knots: tuple[float, ...] = ()

    @property
    def skew(self) -> float:
        return 2 * self.quantile - 1

    @property
    def term_parameters(self) -> tuple[str, ...]:
        return ()

    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        return {}

    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        return np.full((*values["intercept"].shape, 1), math.log(self.sigma))

    def compute_plug_in(self, coordinates: ndarray) -> ndarray:
        return coordinates[0]

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        return ResidualDistribution(eta[0], self.residual_knots)

    def estimate_location_scale(
        self, data: Data, mean: float, sd: float, arguments: Mapping[str, Any]
    ) -> tuple[float, float, float]:
        _, scale, floor = super().estimate_location_scale(data, mean, sd, arguments)
        return float(np.quantile(data.sample_y(), self.quantile)), scale, floor

    def compute_defaults(
        self, data: Data, arguments: Mapping[str, Any], moments: tuple[float, float] | None = None
    ) -> FamilyDefaults:
        return super().compute_defaults(data, {**arguments, "sigma_prior": None}, moments)


@define_estimator
class BayesianQuantileRegressor(ContinuousRegression):
    """Quantile regression: the conditional ``quantile`` of y is eta = intercept + X @ coef.

    The draws are not an exact posterior. They come from an asymmetric Laplace working likelihood,
    and their covariance is then adjusted (Yang, Wang and He, 2016), so that the intervals of the
    coefficients and of the quantile keep their level under skewed and heteroscedastic noise.

    ``predict`` and ``sample_mean`` give the quantile. A new observation is that plus one of the
    training residuals, whose distribution is taken to be the same in all rows. Log densities and
    criteria are those of the working likelihood, and so compare fits of one quantile by their
    pinball loss. See :doc:`/amounts`.

    Parameters
    ----------
    quantile : float, default=0.5
        Strictly between 0 and 1.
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
    >>> import numpy as np
    >>> from bayesreg import BayesianQuantileRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(1, 5, size=(2000, 1))
    >>> y = X[:, 0] * rng.uniform(0, 10, 2000)
    >>> BayesianQuantileRegressor(quantile=0.9, random_state=0).fit(X, y).coef_.round()
    array([9.])
    """

    quantile: float = 0.5

    def _build_family(self) -> Family:
        if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise ValueError(
                f"`quantile` must lie strictly between 0 and 1, like 0.9; got {self.quantile!r}."
            )
        return QuantileFamily(float(self.quantile))

    def _sample_prior(self, *_: Any) -> ndarray:  # type: ignore[override]
        raise TypeError(
            "BayesianQuantileRegressor has only a working likelihood, so its priors define no "
            "outcomes. Check them with LaplaceRegressor's `sample_prior_predictive`."
        )

    def _sample(self, model: RegressionModel, context: SamplerContext) -> FitResult:
        self._check_posterior_size(model.parameter_count)
        family = cast(QuantileFamily, self._family_)
        sampler = AdjustedSampler(family.quantile)
        result = fit_regression(model, context, self.criteria, sampler.sample)
        self._family_ = replace(family, sigma=sampler.sigma, residual_knots=sampler.residual_knots)
        priors = {name: prior for name, prior in result.priors.items() if name != "sigma_prior"}
        return replace(result, priors=priors, warnings=())  # it assumes nothing of the noise
