"""Cubature nodes that replace the draws, in rows where the posterior is concentrated.

A row depends on the draws only through its distribution parameters: its predictors and the
auxiliary parameters. Their mean and covariance follow from the draws' own, and a rule of degree
five integrates a smooth function of them. Each caller estimates the error in each row.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._kernels.family import Kernel
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._kernels.simd import cubature_moments
from bayesreg._regression.basis import dot_columns
from bayesreg._regression.data import RegressionData
from bayesreg._runtime.threads import split_range

MAX_PARAMETER_COUNT = 5
MIN_ROW_COUNT = 2000  # with fewer, using all draws is about as fast
BLOCK_ENTRIES = 2**15  # nodes times rows, which stay in cache
MAX_SKEWNESS = 0.6
NODE_SDS = math.sqrt(3)
PROBE_SDS = 4.5
MAX_ROW_ERROR = 2e-4  # of a row's error estimate


def orthonormalize(
    vectors: Sequence[ndarray], basis_size: int
) -> tuple[list[ndarray], list[list[ndarray]]]:
    """Modified Gram-Schmidt on ``vectors`` (coordinate, row), in all rows at once.

    Returns the first ``basis_size`` basis vectors, and each vector's loadings.
    """
    basis: list[ndarray] = []
    loadings = []
    for vector in vectors:
        row = []
        for unit in basis:
            row.append(dot_columns(unit, vector))
            vector = vector - unit * row[-1]
        loadings.append([*row, np.sqrt(dot_columns(vector, vector))])
        if len(basis) < basis_size:
            basis.append(vector / (loadings[-1][-1] + 1e-300))
    return basis, loadings


class Cubature:
    """Nodes: the centre, +-NODE_SDS on each axis, the corners, then probes of zero weight."""

    def __init__(self, draws: ndarray, n_predictors: int, n_auxiliary: int) -> None:
        """``draws`` is (draw, parameter): each predictor's coefficients, then log parameters."""
        self.n_predictors, self.n_auxiliary, self.n_draws = n_predictors, n_auxiliary, len(draws)
        self.mean = np.ones(len(draws)) @ draws / len(draws)
        # With the auxiliary parameters first, their nodes are the same in every row.
        order = np.roll(np.arange(draws.shape[1]), n_auxiliary)
        centered = draws.T[order]
        centered -= self.mean[order, None]
        self.factor = factorize_qr(centered.T) / math.sqrt(len(draws))
        squares = centered * centered
        variance = squares.mean(axis=1)
        skewness = np.einsum("kn,kn->k", squares, centered) / len(draws) / (variance**1.5 + 1e-300)
        skewness[centered.min(axis=1) == centered.max(axis=1)] = 0  # a fixed parameter
        self.skewness = max(np.abs(skewness).max(), math.sqrt(6 / len(draws)))

        c = n_predictors + n_auxiliary
        axes = np.vstack([np.eye(c), -np.eye(c)])
        corners = [a + b for a, b in itertools.combinations(axes, 2) if (a + b).any()]
        nodes = NODE_SDS * np.vstack([axes, *corners])
        self.nodes = np.vstack([np.zeros(c), nodes, PROBE_SDS * axes])
        weights = [1 + (c * c - 7 * c) / 18, (4 - c) / 18, 1 / 36]
        self.weights = np.repeat(weights, [1, 2 * c, len(corners)])

    @staticmethod
    def is_useful(n_predictors: int, n_auxiliary: int, n_rows: int) -> bool:
        return n_predictors + n_auxiliary <= MAX_PARAMETER_COUNT and n_rows >= MIN_ROW_COUNT

    @classmethod
    def build_if_near_normal(
        cls, draws: ndarray, n_predictors: int, n_auxiliary: int
    ) -> Cubature | None:
        if 4 * draws.shape[1] > len(draws):
            return None
        cubature = cls(draws, n_predictors, n_auxiliary)
        return cubature if cubature.skewness < MAX_SKEWNESS else None

    def compute_node_values(
        self, designs: Sequence[Any], offset: ndarray | None
    ) -> tuple[ndarray, ndarray]:
        """At each node, eta (node, predictor, row) and the log parameters (node, parameter)."""
        a, n = self.n_auxiliary, designs[0].shape[1]
        spans = list(itertools.pairwise(np.cumsum([0, *(design.shape[0] for design in designs)])))
        vectors = [self.factor[:, a + i : a + j] @ designs[k] for k, (i, j) in enumerate(spans)]
        loadings = orthonormalize([vector[a:] for vector in vectors], len(designs) - 1)[1]
        eta = np.empty((len(self.nodes), len(designs), n))
        for k, (start, stop) in enumerate(spans):
            center = self.mean[start:stop] @ designs[k]
            center = center + offset if k == 0 and offset is not None else center
            mixing = np.column_stack([self.nodes[:, : a + k + 1], np.ones(len(self.nodes))])
            np.matmul(mixing, np.array([*vectors[k][:a], *loadings[k], center]), out=eta[:, k])
        return eta, self.mean[len(self.mean) - a :] + self.nodes[:, :a] @ self.factor[:a, :a]

    def compute_row_moments(self, data: RegressionData, kernel: Kernel) -> tuple[ndarray, ndarray]:
        """``compute_moments`` of the rows' log densities, without their constants."""
        table = np.empty((4, len(data.y)))
        for block in split_range(len(data.y), BLOCK_ENTRIES // len(self.nodes)):
            subset = data.take(block)
            nodes = self.compute_node_values(subset.get_designs(kernel.n_predictors), subset.offset)
            values = subset.evaluate(kernel, *nodes)
            table[:3, block], table[3, block] = self.compute_moments(values)
        return table[:3], table[3]

    def compute_moments(self, values: ndarray) -> tuple[ndarray, ndarray]:
        """From log densities (node, row): lppd, mean and variance, and an error estimate."""
        table = cubature_moments.compute_node_moments(
            values, self.weights, NODE_SDS, PROBE_SDS, self.skewness
        )
        table[2] *= self.n_draws / (self.n_draws - 1)
        return table[:3], table[3]
