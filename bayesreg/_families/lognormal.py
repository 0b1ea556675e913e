"""The log-normal family, for the positive part of a hurdle model: log y ~ Normal(eta, sigma)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import (
    LOG_SQRT_2PI,
    MAX_MEDIAN_RATIO,
    Distribution,
    Normal,
    winsorize_draws,
)
from bayesreg._families.counts import MAX_LOG_RATE, compute_rate
from bayesreg._families.gamma import MIN_POSITIVE
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import gaussian, lognormal
from bayesreg._regression.auxiliary import AuxiliaryParameter, compute_sigma_floor
from bayesreg._regression.data import RegressionData
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOG
from bayesreg.priors import Exponential


@dataclass(frozen=True)
class LogNormalDistribution(Distribution):
    loc: ndarray
    scale: ndarray
    is_positive = True

    def mean(self) -> ndarray:
        return np.maximum(compute_rate(self.loc + self.scale**2 / 2), MIN_POSITIVE)

    def _compute_squared_cv(self) -> ndarray:
        return np.expm1(np.minimum(self.scale**2, MAX_LOG_RATE))

    def variance(self) -> ndarray:
        mean = self.mean()
        return mean * np.minimum(mean * self._compute_squared_cv(), 1e150)

    def winsorize(self) -> Self:
        variance = np.log1p(winsorize_draws(self._compute_squared_cv(), MAX_MEDIAN_RATIO**2))
        return type(self)(np.log(winsorize_draws(self.mean())) - variance / 2, np.sqrt(variance))

    def cdf(self, y: ndarray) -> ndarray:
        return Normal(self.loc, self.scale).cdf(np.log(np.maximum(y, MIN_POSITIVE))) * (y > 0)

    def sample(self, rng: Generator) -> ndarray:
        return np.exp(np.clip(Normal(self.loc, self.scale).sample(rng), -700, 700))


@dataclass(frozen=True)
class LogNormalFamily(Family):
    """The response statistic is log y."""

    link = LOG

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("sigma",)

    def build_kernel(self) -> Kernel:
        return lognormal.LogNormalKernel(gaussian.GaussianKernel(1, 1))

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        return LogNormalDistribution(eta[0], np.exp(np.clip(log_parameters[0], -100, 100)))

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return -response_statistics - LOG_SQRT_2PI

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        count, total, _ = data.sum(_sum_log_moments, 0.0)
        mean = total / count
        sd = math.sqrt(data.sum(_sum_log_moments, mean)[2] / count)
        sd = sd if sd > 1e-12 * abs(mean) else 1.0
        default = Exponential(sd if arguments["fit_intercept"] else math.hypot(mean, sd))
        floor = compute_sigma_floor(mean, sd, 1e-8)
        sigma = AuxiliaryParameter.resolve("sigma", arguments, default, sd, floor)
        return FamilyDefaults(np.array([mean]), max(sd, 1.0), [sigma])

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """Each coefficient's posterior sd is proportional to sigma."""
        return min(coef_count, 2 / 3 * observation_count)


def _sum_log_moments(data: RegressionData, center: float) -> tuple[float, float, float]:
    deviations = data.response_statistics - (0 if data.offset is None else data.offset) - center
    return data.weights.sum(), data.weights @ deviations, data.weights @ deviations**2
