"""A normal prior on a predictor's coefficients, in the user's units."""

from typing import Self

import numpy as np
from numpy import ndarray

from bayesreg._regression.naming import NamedDraws
from bayesreg.priors import GaussianPrior


class CoefficientPrior:
    """coef ~ Normal(mean, variance * L L'), where L = sd[:, None] * mixing."""

    variance = 1.0

    def __init__(self, mean: ndarray, sd: ndarray, mixing: ndarray | None = None) -> None:
        self.mean, self.sd, self.mixing = mean, sd, mixing

    @classmethod
    def from_argument(cls, prior: GaussianPrior, size: int, name: str) -> Self:
        mean, factor = prior._get_mean_and_factor(size, name)
        if factor.ndim == 1:
            return cls(mean, factor)
        sd = np.linalg.norm(factor, axis=1)
        return cls(mean, sd, factor / sd[:, None])

    def whiten(self, coef: ndarray) -> ndarray:
        """Multiply each row by the inverse of L."""
        scaled = coef / self.sd
        return scaled if self.mixing is None else np.linalg.solve(self.mixing, scaled.T).T

    def unwhiten(self, whitened: ndarray) -> ndarray:
        return (whitened if self.mixing is None else whitened @ self.mixing.T) * self.sd

    def name_scales(self, named: NamedDraws, records: ndarray) -> ndarray:
        """Add any sampled scales, which begin ``records`` (chain, draw, ...). Return the rest."""
        return records
