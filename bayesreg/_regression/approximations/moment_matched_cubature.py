"""A grid of nodes that replaces the draws of a row's parameters, and matches four moments.

Unlike ``Cubature``, it follows the draws' sample skewness and kurtosis. So it also applies to rows
with a diffuse posterior, but only with one or two distribution parameters.
"""

import itertools
import math
from functools import cache

import numpy as np
from numpy import ndarray
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial

from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._regression.approximations.cubature import orthonormalize
from bayesreg._regression.basis import dot_columns
from bayesreg._regression.data import RegressionData
from bayesreg._runtime.threads import split_range

MAX_DIM = {1: 16, 2: 12}  # by the number of distribution parameters
MIN_ROW_COUNT = 250
MAX_ROW_RATIO = 600  # per parameter; past it, plain cubature serves nearly every row
AXIS_NODES = np.array([0, 1.2, -1.2, 2.4, -2.4, 4, -4])  # in sds
BLOCK_SIZE = 512  # draws, or rows times distribution parameters


class _Grid:
    """A function is expanded in Hermite polynomials. For standardised draws, the means of those of
    degree three and four are cumulants, which follow from the cumulants along a few ``directions``.
    """

    def __init__(self, size: int) -> None:
        self.nodes = np.array(list(itertools.product(AXIS_NODES, repeat=size)))
        degrees = np.array(list(itertools.product(range(len(AXIS_NODES)), repeat=size)))
        on_axis = np.linalg.inv(hermevander(AXIS_NODES, 6))
        to_hermite = on_axis if size == 1 else np.kron(on_axis, on_axis)
        angles = np.linspace(0, np.pi, 4 * size - 3, endpoint=False)
        self.directions = np.column_stack([np.cos(angles), np.sin(angles)])[:, :size]
        order, factorials = degrees.sum(axis=1), factorial(degrees).prod(axis=1)
        monomials = (self.directions[:, None] ** degrees).prod(axis=2)
        monomials = monomials * factorial(order) / factorials
        self.normal_weights = to_hermite[0, :, None]
        self.shape_weights = np.hstack(
            [to_hermite[order == k].T @ np.linalg.pinv(monomials[:, order == k]) for k in (3, 4)]
        )
        # The next terms, for orthonormal polynomials. Their means are taken as zero.
        self.neglected = (to_hermite * np.sqrt(factorials)[:, None])[np.isin(order, (5, 6))]


_get_grid = cache(_Grid)


class MomentMatchedCubature:
    def __init__(self, draws: ndarray) -> None:
        self.n_draws, self.mean = len(draws), np.ones(len(draws)) @ draws / len(draws)
        centered = draws.T.copy()
        centered -= self.mean[:, None]
        sd = np.sqrt(dot_columns(centered.T, centered.T) / len(draws))
        centered /= sd[:, None] + 1e-300
        variances, axes = np.linalg.eigh(centered @ centered.T / len(draws))
        axis_sd = np.sqrt(np.maximum(variances, 1e-12))
        self.factor = (axes * axis_sd).T * sd
        whitened = (axes / axis_sd).T @ centered
        self.third = self.fourth = np.zeros(1)
        for block in split_range(len(draws), BLOCK_SIZE):  # the pairs of a block stay in cache
            pairs = arrays.compute_pair_products(subset := whitened[:, block].copy())
            self.third = self.third + subset @ pairs.T / len(draws)
            self.fourth = self.fourth + pairs @ pairs.T / len(draws)

    @staticmethod
    def supports(kernel: Kernel, draws: ndarray) -> bool:
        n_draws, dim = draws.shape
        return dim <= MAX_DIM.get(kernel.n_predictors + kernel.n_auxiliary, 0) and n_draws >= 1000

    @classmethod
    def is_useful(cls, kernel: Kernel, draws: ndarray, n_rows: int) -> bool:
        """Whether to use it for all rows, rather than to refine ``Cubature``."""
        dim, size = draws.shape[1], kernel.n_predictors + kernel.n_auxiliary
        is_in_range = max(MIN_ROW_COUNT, 40 * dim) <= n_rows <= MAX_ROW_RATIO * dim / size
        return is_in_range and cls.supports(kernel, draws)

    def compute_row_moments(self, data: RegressionData, kernel: Kernel) -> tuple[ndarray, ndarray]:
        """As ``Cubature.compute_row_moments``."""
        grid = _get_grid(kernel.n_predictors + kernel.n_auxiliary)
        designs = data.get_designs(kernel.n_predictors)
        factors = np.split(self.factor, np.cumsum([x.shape[0] for x in designs]), axis=1)
        vectors = [factor @ x for factor, x in zip(factors, designs, strict=False)]
        # With the auxiliary parameter first, its nodes are the same in every row.
        shared = [factors[-1].repeat(len(data.y), axis=1)] * kernel.n_auxiliary
        basis = np.array(orthonormalize(shared + vectors, grid.nodes.shape[1])[0])
        loadings = np.array([np.einsum("ckn,kn->cn", basis, v) for v in vectors])
        center = data.compute_eta(self.mean, kernel.n_predictors)
        deviations = grid.nodes[:, : kernel.n_auxiliary] * np.linalg.norm(factors[-1])
        log_parameters = self.mean[len(self.mean) - kernel.n_auxiliary :] + deviations
        table = np.empty((4, len(data.y)))
        for block in split_range(len(data.y), BLOCK_SIZE // grid.nodes.shape[1]):
            eta = np.stack([grid.nodes @ x for x in loadings[..., block]], axis=1)
            eta += center[:, block]
            values = kernel.evaluate_pointwise(
                data.y[block], data.response_statistics[block], eta, log_parameters
            )[0]
            shapes = self._compute_shapes(grid, basis[..., block])
            table[:, block] = self._integrate(grid, values, shapes)
        return table[:3], table[3]

    def _compute_shapes(self, grid: _Grid, basis: ndarray) -> ndarray:
        """The draws' skewness, then their excess kurtosis, as (2 * direction, row)."""
        projected = (grid.directions @ basis.swapaxes(0, 1)).reshape(len(self.mean), -1)
        pairs = arrays.compute_pair_products(projected)
        skewness = dot_columns(self.third @ pairs, projected)
        kurtosis = dot_columns(self.fourth @ pairs, pairs) - 3
        return np.reshape([skewness, kurtosis], (-1, basis.shape[-1]))

    @np.errstate(all="ignore")
    def _integrate(self, grid: _Grid, values: ndarray, shapes: ndarray) -> ndarray:
        weights, differences = grid.normal_weights + grid.shape_weights @ shapes, values - values[0]
        shift = dot_columns(weights, differences)
        squares, densities = (differences - shift) ** 2, np.exp(differences)
        variance = dot_columns(weights, squares) * (self.n_draws / (self.n_draws - 1))
        density = dot_columns(weights, densities)
        waic_error = np.abs(grid.neglected @ (densities / density - squares)).sum(axis=0)
        dic_error = 2 * np.abs(grid.neglected @ differences).sum(axis=0)
        non_normality = 2 * np.abs(shapes).max(axis=0) + 15 / math.sqrt(self.n_draws)
        error = non_normality * np.maximum(waic_error, dic_error)
        error[~((density > 0) & (error == error))] = np.inf
        return np.array([values[0] + np.log(density), values[0] + shift, variance, error])
