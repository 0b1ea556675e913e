"""Proposal distributions for independence Metropolis."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels import metropolis
from bayesreg._kernels.lapack import compute_log_determinant
from bayesreg._kernels.simd import variates


class Proposal(Protocol):
    def draw(self, chain_rngs: Sequence[Generator], n: int) -> tuple[ndarray, ndarray]:
        """Return ``n`` points per generator, stacked as (m, dim), and their log densities."""


class StudentProposal:
    """A multivariate t with the scale matrix ``factor @ factor.T``."""

    def __init__(self, center: ndarray, factor: ndarray, df: float) -> None:
        self.center, self.factor, self.df, self.dim = center, factor, df, len(center)
        log_gamma_ratio = math.lgamma(0.5 * (df + self.dim)) - math.lgamma(0.5 * df)
        log_standard_constant = log_gamma_ratio - 0.5 * self.dim * math.log(df * math.pi)
        self._log_constant = log_standard_constant - compute_log_determinant(factor)

    def draw(self, chain_rngs: Sequence[Generator], n: int) -> tuple[ndarray, ndarray]:
        standard, radii = np.empty((len(chain_rngs), n, self.dim)), np.empty((len(chain_rngs), n))
        for k, rng in enumerate(chain_rngs):
            variates.draw_student(rng, self.df, standard[k], radii[k])
        points = standard.reshape(-1, self.dim) @ self.factor.T
        points += self.center
        return points, self.compute_radial_log_density(radii.ravel())

    def compute_squared_radii(self, points: ndarray) -> ndarray:
        standard = np.linalg.inv(self.factor) @ (points - self.center).T
        return np.einsum("ij,ij->j", standard, standard)

    def compute_radial_log_density(self, squared_radii: ndarray) -> ndarray:
        """Return the log density at the given squared Mahalanobis distances."""
        return self._log_constant - 0.5 * (self.df + self.dim) * np.log1p(squared_radii / self.df)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self.compute_radial_log_density(self.compute_squared_radii(points))


class MixtureProposal:
    """A weighted sum of t distributions."""

    def __init__(self, components: Sequence[StudentProposal], weights: Sequence[float]) -> None:
        self.components, self.weights = list(components), np.divide(weights, np.sum(weights))

    def draw(self, chain_rngs: Sequence[Generator], n: int) -> tuple[ndarray, ndarray]:
        points = np.empty((len(chain_rngs), n, self.components[0].dim))
        for rng, out in zip(chain_rngs, points, strict=True):
            counts = rng.multinomial(n, self.weights)
            pairs = zip(self.components, counts, strict=True)
            samples = [component.draw([rng], count)[0] for component, count in pairs]
            out[rng.permutation(n)] = np.concatenate(samples)
        stacked = points.reshape(len(chain_rngs) * n, -1)
        return stacked, self.compute_log_densities(stacked)

    def compute_responsibilities(self, points: ndarray) -> tuple[ndarray, ndarray]:
        """Return each component's responsibility (component, m), and the log densities (m,)."""
        log_densities = np.array([each.compute_log_densities(points) for each in self.components])
        largest = log_densities.max(axis=0)
        densities = np.exp(log_densities - largest) * self.weights[:, None]
        total = densities.sum(axis=0)
        return densities / total, largest + np.log(total)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self.compute_responsibilities(points)[1]


class HistogramProposal:
    """A univariate piecewise constant density that approximates ``log_values`` at ``edges``."""

    def __init__(self, edges: ndarray, log_values: ndarray) -> None:
        densities = np.exp(np.fmax(log_values - np.fmax.reduce(log_values), -700))
        densities = densities[:-1] + densities[1:]
        self._table = edges, np.cumsum(densities * (edges[1:] - edges[:-1])), np.log(densities)

    def draw(self, chain_rngs: Sequence[Generator], n: int) -> tuple[ndarray, ndarray]:
        points, log_densities = np.empty((2, len(chain_rngs), n))
        for k, rng in enumerate(chain_rngs):
            metropolis.draw_from_histogram(rng, *self._table, points[k], log_densities[k])
        return points.reshape(-1, 1), log_densities.ravel()
