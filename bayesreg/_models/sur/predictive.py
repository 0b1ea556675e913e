"""Predictions for several outcomes with correlated normal errors."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.criteria import Criteria, compute_checksum, compute_criteria
from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.simd import sur_density
from bayesreg._runtime.threads import split_range

CRITERIA_BLOCK_ROWS = 1024  # between two checks for Ctrl-C


class SurPredictive(Predictive):
    """Predictions for ``X``. ``mask`` (outcome, column) marks each equation's columns."""

    def __init__(self, X: ndarray, posterior: Posterior, mask: ndarray, is_vector: bool) -> None:
        """With ``is_vector`` there is one outcome, and results have no outcome axis."""
        self.intercept, self.coef, self.cov = map(posterior.stacked, ("intercept", "coef", "cov"))
        super().__init__(len(X), len(self.cov), len(mask))
        self.X, self.mask, self.posterior = X, mask, posterior
        self.outcomes: int | slice = 0 if is_vector else slice(None)

    def get_distribution(self, rows: slice) -> Normal:
        loc = np.empty((self.n_draws, len(self.X[rows]), self.width))
        for k in range(self.width):
            loc[..., k] = self.coef[:, k] @ self.X[rows].T + self.intercept[:, k, None]
        return Normal(loc[..., self.outcomes], self._sd[:, None, self.outcomes])

    @cached_property
    def _sd(self) -> ndarray:
        return np.sqrt(self.cov.diagonal(axis1=1, axis2=2))

    def mean(self) -> ndarray:
        means = self.X @ self.posterior.mean("coef").T + self.posterior.mean("intercept")
        return means[:, self.outcomes]

    def sample(self, rng: Generator) -> ndarray:
        factors = np.linalg.cholesky(self.cov).mT

        def sample_block(rows: slice) -> ndarray:
            loc = self.compute_means(rows)
            noise = rng.standard_normal((*loc.shape[:2], self.width)) @ factors
            return loc + noise[..., self.outcomes]

        return self.collect_draws(sample_block, threads=False)

    def _build_density(self, intercept: ndarray, coef: ndarray, cov: ndarray) -> Any:
        """Return the density kernel for the design of ``_build_design``."""
        equation, column = np.nonzero(np.column_stack([np.ones(self.width, bool), self.mask]))
        packed = np.empty((len(cov), len(column)))
        packed[:, column == 0], packed[:, column > 0] = intercept, coef[:, self.mask]
        bounds = equation.searchsorted(np.arange(self.width + 1))
        return sur_density.SurDensity(bounds, column.copy(), packed, cov)

    @cached_property
    def _density(self) -> Any:
        return self._build_density(self.intercept, self.coef, self.cov)

    def _build_design(self, rows: slice | ndarray) -> ndarray:
        X = self.X[rows]
        return np.column_stack([np.ones(len(X)), X])

    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        values = self._density.evaluate(self._build_design(rows), y[rows], False)
        values[:, np.isnan(y[rows]).all(axis=1)] = np.nan
        return values

    def compute_criteria(self, y: ndarray, weights: ndarray, context: SamplerContext) -> Criteria:
        """For the training rows, each of which has an observed outcome."""
        order = np.lexsort(np.isnan(y).T)  # rows of one pattern share a factorisation
        density, moments = self._density, np.empty((3, self.n_rows))

        def compute_moments(block: slice) -> None:
            indices = order[block]
            moments[:, indices] = density.evaluate(self._build_design(indices), y[indices], True)

        blocks = split_range(self.n_rows, CRITERIA_BLOCK_ROWS)
        list(context.map(compute_moments, blocks, "criteria"))
        means = (self.posterior.mean(name)[None] for name in ("intercept", "coef", "cov"))
        at_mean = self._build_density(*means).evaluate(self._build_design(slice(None)), y, False)[0]
        frequencies = None if (weights == 1).all() else weights
        log_density, checksum = partial(self.log_density, y), compute_checksum(y, frequencies)
        return compute_criteria(
            log_density, at_mean, context, checksum=checksum, weights=frequencies, moments=moments
        )
