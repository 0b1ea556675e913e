"""The parameters that all rows share, such as sigma."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.arguments import check_prior
from bayesreg.priors import PositivePrior


@dataclass(frozen=True)
class AuxiliaryParameter:
    name: str
    prior: PositivePrior | None  # None if the kernel's `evaluate_prior` has it
    start: float  # the exponential of the coordinate
    floor: float = 0.0  # the prior is multiplied by exp(-(floor / value)^2)
    ceiling: float = math.inf  # and by exp(-value / ceiling), for a precision

    @classmethod
    def resolve(
        cls,
        name: str,
        arguments: Mapping[str, Any],
        default: PositivePrior,
        start: float,
        floor: float = 0.0,
        ceiling: float = math.inf,
    ) -> AuxiliaryParameter:
        """Under the prior ``{name}_prior`` among the estimator's ``arguments``, or the default."""
        prior = arguments[argument := f"{name}_prior"]
        prior = default if prior is None else check_prior(prior, argument, PositivePrior)
        return cls(name, prior, start, floor, ceiling)


def compute_sigma_floor(location: float, scale: float, resolution: float = 1e-14) -> float:
    """The floor that keeps the posterior of an exact fit proper.

    It is y's rounding error, plus the fraction of y's ``scale`` that the sampler can resolve.
    """
    return resolution * scale + 1e-14 * abs(location)


def stack_prior_coefficients(parameters: Sequence[AuxiliaryParameter]) -> ndarray:
    """Return the log priors' coefficients (parameter, 5), as in ``_kernels/scale_prior.pxd``."""
    coefficients = np.zeros((len(parameters), 5))
    for row, each in zip(coefficients, parameters, strict=True):
        if each.prior is not None:
            row[:] = each.prior._build_coefficients(1, f"{each.name}_prior", each.floor)[0]
        row[2] += 1 / each.ceiling
    return coefficients


def rescale_prior_coefficients(coefficients: ndarray, scales: ndarray | float) -> ndarray:
    """Convert rows of ``PositivePrior._build_coefficients`` from sds to sds / ``scales``."""
    return coefficients * np.power.outer(scales, [0, 2, 1, -2, 2])


def compute_mean_and_sd(y: ndarray, weights: ndarray) -> tuple[float, float]:
    """The weighted mean and sd; for a constant y, its magnitude replaces the sd."""
    total = weights.sum()
    mean = y[0] + weights @ (y - y[0]) / total
    deviations = y - mean
    return mean, math.sqrt(weights @ (deviations * deviations) / total) or abs(mean) or 1.0
