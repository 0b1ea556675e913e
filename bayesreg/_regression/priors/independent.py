"""Bounded and other non-normal priors on single coefficients, as the transport kernel reads them.

Each is a prior for a positive parameter, on the distance from ``loc``, between two bounds. A row
holds that prior's five coefficients, then ``loc``, ``lower`` and ``upper``.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._regression.auxiliary import rescale_prior_coefficients
from bayesreg.priors import (
    Exponential,
    HalfNormal,
    HalfStudentT,
    Laplace,
    PositivePrior,
    StudentT,
    TruncatedNormal,
)

INDEPENDENT_PRIORS = (PositivePrior, TruncatedNormal, StudentT, Laplace)


def tabulate_prior(prior: Any, size: int, argument: str) -> ndarray:
    """Return the validated rows of one of ``INDEPENDENT_PRIORS``, in the user's units."""
    limits, distance_prior = np.full((3, size), [[0], [-np.inf], [np.inf]]), prior
    if isinstance(prior, PositivePrior):
        limits[1] = 0
    elif isinstance(prior, TruncatedNormal):
        limits[0], scale, limits[1], limits[2] = prior._get_parameters(size, argument)
        distance_prior = HalfNormal(scale)
    else:
        limits[0] = prior._read_array("loc", (size,), argument)
        is_student = isinstance(prior, StudentT)
        distance_prior = (
            HalfStudentT(prior.df, prior.scale) if is_student else Exponential(prior.scale)
        )
    return np.hstack([distance_prior._build_coefficients(size, argument), limits.T])


def convert_row(row: ndarray, scale: float, shift: float = 0.0) -> ndarray:
    """From a coefficient to ``(coefficient - shift) * scale``."""
    return np.append(rescale_prior_coefficients(row[:5], 1 / scale), (row[5:] - shift) * scale)
