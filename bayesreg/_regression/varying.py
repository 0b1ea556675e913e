"""Linear predictors for auxiliary parameters, such as sigma, in any family."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, override

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.posterior import Posterior
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import varying
from bayesreg._regression.family import Family
from bayesreg._regression.links import IDENTITY, Link
from bayesreg._regression.predictive import LinearPredictor

MAX_LOG_VALUE = 300.0  # its square is still finite


@serializable
@dataclass(frozen=True)
class VaryingParameter:
    """What a fitted model keeps of an auxiliary parameter that has a predictor."""

    name: str
    prefix: str  # of the key of its coefficients
    columns: list[int]
    lower: float  # the limits of its log, which keep the likelihood bounded in every row
    upper: float

    def build_predictor(self, X: Any, posterior: Posterior) -> LinearPredictor:
        """Its auxiliary coordinate is the intercept."""
        coef = posterior.stacked(f"{self.prefix}coef")
        return LinearPredictor(X[:, self.columns], np.zeros(len(coef)), coef)


@dataclass(frozen=True)
class VaryingFamily(Family):
    """``base``, with a last predictor for each of ``parameters`` that adds to its log."""

    base: Family
    parameters: Sequence[VaryingParameter]  # in the order of the auxiliary coordinates

    @property
    def link(self) -> Link:  # type: ignore[override]
        return self.base.link

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return self.base.auxiliary_names

    @property
    def has_quadratic_variance(self) -> bool:
        return self.base.has_quadratic_variance

    @property
    def has_mean_per_trial(self) -> bool:
        return self.base.has_mean_per_trial

    @property
    def indices(self) -> list[int]:
        return [self.auxiliary_names.index(each.name) for each in self.parameters]

    @property
    def _is_scale(self) -> bool:
        """Whether only the scale of y - eta varies, and the kernel reads nothing else of a row."""
        is_plain = self.base.build_kernel().n_statistics == len(self.base.predictor_names) == 1
        return self.link is IDENTITY and self.indices == [0] and is_plain

    def rescale_sigma(self, unit: float, floor: float) -> VaryingFamily:
        """The family of y / ``unit``, in which sigma also stays above ``floor``."""
        sigma, *others = self.parameters
        lower = max(sigma.lower, math.log(floor)) - math.log(unit)
        return replace(self, parameters=[replace(sigma, lower=lower), *others])

    @override
    def build_kernel(self) -> Kernel:
        limits = np.array([[each.lower, each.upper] for each in self.parameters])
        indices = np.array(self.indices, np.intp)
        return varying.VaryingKernel(self.base.build_kernel(), indices, limits, self._is_scale)

    @override
    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        count, logs = len(eta) - len(self.parameters), list(log_parameters)
        for index, each, change in zip(self.indices, self.parameters, eta[count:], strict=True):
            logs[index] = np.clip(logs[index] + change, each.lower, each.upper)
        stacked = np.array(np.broadcast_arrays(*logs))
        return self.base.build_distribution(eta[:count], stacked, row_values)

    @override
    def compute_derivatives(
        self, y: ndarray, response_statistics: ndarray, eta: ndarray, log_parameters: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        if not self._is_scale:
            return super().compute_derivatives(y, response_statistics, eta, log_parameters)
        (sigma,), zeros = self.parameters, np.zeros(len(y))
        log_sigma = np.clip(unclipped := log_parameters[0] + eta[1], sigma.lower, sigma.upper)
        factors = np.ones((len(log_parameters) + 2, len(y)))
        factors[0], factors[1:3] = np.exp(-log_sigma), log_sigma == unclipped
        values, gradients, curvatures = self.base.compute_derivatives(
            zeros, zeros, (eta[:1] - y) * factors[0], np.append(0.0, log_parameters[1:])
        )
        order = np.insert(np.arange(len(gradients)), 1, 1)  # sigma's predictor and its intercept
        curvatures = curvatures[order][:, order] * factors * factors[:, None]
        return values - log_sigma, gradients[order] * factors, curvatures

    @override
    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        """Far from the data, as at the year zero, only the log of a parameter is representable."""
        pairs, units = zip(self.parameters, self.indices, strict=True), self._get_units(coordinates)
        logs = {
            f"{x.name}_intercept": coordinates[..., k] + np.log(units[x.name]) for x, k in pairs
        }
        return logs | self.base.report_auxiliary(coordinates.clip(-MAX_LOG_VALUE, MAX_LOG_VALUE))

    @override
    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        coordinates = self.base.recover_auxiliary(values)
        units = self._get_units(coordinates)
        for each, index in zip(self.parameters, self.indices, strict=True):
            coordinates[..., index] = values[f"{each.name}_intercept"] - np.log(units[each.name])
        return coordinates

    def _get_units(self, coordinates: ndarray) -> dict[str, ndarray]:
        """The reported values where the varying coordinates are zero; in most families, one."""
        zeroed = coordinates.clip(-MAX_LOG_VALUE, MAX_LOG_VALUE)
        zeroed[..., self.indices] = 0
        return self.base.report_auxiliary(zeroed)

    def compute_plug_in(self, coordinates: ndarray) -> ndarray:
        return self.base.compute_plug_in(coordinates)

    def describe_auxiliary_axes(self) -> dict[str, dict[str, Any]]:
        return self.base.describe_auxiliary_axes()

    def describe_priors(self) -> dict[str, Any]:
        return self.base.describe_priors()

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray | float:
        return self.base.compute_log_constant(y, response_statistics)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return self.base.compute_response_statistics(y, row_values)

    def summarize_outcome(self, y: ndarray) -> ndarray:
        return self.base.summarize_outcome(y)

    def rescale_statistics(self, response_statistics: ndarray, unit: float) -> ndarray:
        return self.base.rescale_statistics(response_statistics, unit)

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return self.base.estimate_eta(total, exposure)

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        return self.base.compute_mode_search_power(coef_count, observation_count)
