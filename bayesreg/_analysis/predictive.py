"""The posterior predictive distribution of given rows, evaluated in blocks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.quantiles import compute_mean, compute_mixture_quantiles, compute_variance
from bayesreg._kernels.simd import moments
from bayesreg._runtime.limits import check_size
from bayesreg._runtime.threads import single_threaded_blas, split_range, thread_map

PREDICTION_BLOCK_SIZE = 2**18  # values in one array of a block


class Predictive(ABC):
    """The outcomes of ``n_rows`` rows, given each of ``n_draws`` draws (all chains together).

    A model implements ``get_distribution`` and ``log_density``, deterministic and thread-safe. It
    overrides other methods only as a fast path, or where rows depend on each other.
    """

    n_threads = 1
    index = None  # the rows' pandas index, if they have one

    def __init__(self, n_rows: int, n_draws: int, width: int = 1) -> None:
        """``width`` is the number of values for one row and one draw."""
        self.n_rows, self.n_draws, self.width = n_rows, n_draws, width

    @abstractmethod
    def get_distribution(self, rows: slice) -> Distribution:
        """The outcome's distribution in those rows, for each draw."""

    @abstractmethod
    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        """Of ``y[rows]``, as (draw, row), with all constants; NaN for an unobserved outcome."""

    @property
    def rows_per_block(self) -> int:
        return max(PREDICTION_BLOCK_SIZE // (self.n_draws * self.width), 1)

    def get_blocks(self) -> list[slice]:
        return split_range(self.n_rows, self.rows_per_block)

    def map_blocks(self, function: Callable[[slice], ndarray]) -> ndarray:
        """The results for all blocks, each with its rows first, joined."""
        with single_threaded_blas():
            return np.concatenate(list(thread_map(function, self.get_blocks(), self.n_threads)))

    def map_mixture(self, function: Callable[[ndarray, Distribution], ndarray]) -> ndarray:
        """``function(weights, mixture)`` of each row's posterior predictive mixture."""
        weights = np.full(self.n_draws, 1 / self.n_draws)
        return self.map_blocks(lambda rows: function(weights, self.get_distribution(rows)))

    def collect_draws(self, function: Callable[[slice], ndarray], threads: bool = True) -> ndarray:
        """The results (draw, row, ...) for all blocks, in one array."""
        blocks, out = self.get_blocks(), None
        with single_threaded_blas():
            results = thread_map(function, blocks, self.n_threads if threads else 1)
            for rows, result in zip(blocks, results, strict=True):
                if out is None:
                    subject = f"{self.n_draws:,} draws for each of {self.n_rows:,} rows"
                    check_size(result[:, 0].size * self.n_rows, subject, "Pass fewer rows at once.")
                    out = np.empty((self.n_draws, self.n_rows, *result.shape[2:]), result.dtype)
                out[:, rows] = result
        assert out is not None
        return out

    def map_winsorized(self, function: Callable[[ndarray, Distribution], ndarray]) -> ndarray:
        """As ``map_mixture``, for a ``function`` of the first two moments only."""
        return self.map_mixture(lambda weights, mixture: function(weights, mixture.winsorize()))

    def mean(self) -> ndarray:
        return self.map_winsorized(lambda weights, mixture: compute_mean(weights, mixture.mean()))

    def sd(self) -> ndarray:
        def compute_total_variance(weights: ndarray, mixture: Distribution) -> ndarray:
            within = compute_mean(weights, mixture.variance())
            return within + compute_variance(weights, mixture.mean())

        return np.sqrt(self.map_winsorized(compute_total_variance))

    def sum_rows(self, function: Callable[[slice], ndarray], weights: ndarray) -> ndarray:
        """The weighted sum over axis 1 of ``function(rows)``. Rows of weight 0 may be infinite."""
        total = np.zeros(1)
        with single_threaded_blas():
            for rows in self.get_blocks():
                values, is_counted = np.moveaxis(function(rows), 1, -1), weights[rows] != 0
                values = values if is_counted.all() else values[..., is_counted]
                total = total + values @ weights[rows][is_counted]
        return total

    def decompose_variance(self, weights: ndarray) -> tuple[ndarray, ndarray]:
        """Each draw's explained and residual variance over the rows. ``weights`` sum to 1."""
        return self._decompose_variance(self.get_distribution, weights)

    def _decompose_variance(
        self, get_distribution: Callable[[slice], Distribution], weights: ndarray
    ) -> tuple[ndarray, ndarray]:
        index = int(weights.argmax())
        origin = get_distribution(slice(index, index + 1)).mean()  # prevents cancellation

        def compute_moments(rows: slice) -> ndarray:
            distribution = get_distribution(rows)
            shifted = distribution.mean() - origin
            return np.concatenate(np.broadcast_arrays(shifted, shifted**2, distribution.variance()))

        mean, mean_square, residual = np.split(self.sum_rows(compute_moments, weights), 3)
        return np.maximum(mean_square - mean**2, 0), residual

    def compute_quantiles(self, levels: tuple[float, ...]) -> ndarray:
        """Of a new observation, as (row, ..., level)."""
        return self.map_mixture(partial(compute_mixture_quantiles, levels=levels))

    def compute_mean_quantiles(self, levels: tuple[float, ...]) -> ndarray:
        """Of the regression function, as (row, ..., level)."""
        lower, fraction = np.divmod(np.multiply(levels, self.n_draws - 1), 1)
        below = lower.astype(int)
        above = np.minimum(below + 1, self.n_draws - 1)

        def compute_block_quantiles(rows: slice) -> ndarray:
            means = np.moveaxis(self.compute_means(rows), 0, -1).copy()
            means.sort()  # vectorised, and so faster than np.quantile's selection
            return means[..., below] * (1 - fraction) + means[..., above] * fraction

        return self.map_blocks(compute_block_quantiles)

    def compute_means(self, rows: slice) -> ndarray:
        """Draws of the regression function, as (draw, row, ...)."""
        return self.get_distribution(rows).mean()

    def sample(self, rng: Generator) -> ndarray:
        """One new observation for each draw and row."""
        return self.collect_draws(
            lambda rows: self.get_distribution(rows).sample(rng), threads=False
        )

    def sample_replicates(self, rows: slice, draws: ndarray, rng: Generator) -> ndarray:
        """One new observation for each of some rows, under each of some draws."""
        return self.get_distribution(rows).sample(rng)[draws]

    def compute_log_predictive(self, y: ndarray) -> ndarray:
        """Each row's log posterior predictive density; NaN for an unobserved outcome."""
        return self.map_blocks(lambda rows: self.compute_log_mean_density(y, rows))

    def compute_log_mean_density(self, y: ndarray, rows: slice) -> ndarray:
        values = np.ascontiguousarray(self.log_density(y, rows))
        maximum = values.max(axis=0)
        return np.where(np.isfinite(maximum), moments.compute_row_moments(values)[0], maximum)
