"""DIC, WAIC and BIC, from three moments of each row's log density over the draws.

``compute_criteria`` takes the log density in blocks of rows, and ``merge_criteria`` in blocks of
draws. Moments have the shape (3, row): the log of the mean density (lppd), and the mean and
variance of the log density.
"""

import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.saved import serializable
from bayesreg._kernels.simd import moments as moments_kernel
from bayesreg._runtime.threads import split_range

CRITERIA_BLOCK_SIZE = 2**17  # rows times draws in memory at once
MAX_RELIABLE_VARIANCE = 0.4  # of a row's log density (Vehtari, Gelman and Gabry, 2017)

type PartialMoments = tuple[ndarray, ndarray]  # of a block of draws; each draw's log-likelihood


def compute_checksum(*outcomes: ndarray | None) -> int:
    """A checksum that tells whether two models were fitted to the same observations."""
    checksum = 0
    for values in outcomes:
        if values is not None:
            checksum = zlib.crc32(np.ascontiguousarray(values, float).data, checksum)
    return checksum


def compute_standard_error(values: ndarray, weights: ndarray) -> float:
    """The standard error of the sum of pointwise ``values``, with frequency ``weights``."""
    n = weights.sum()
    sum_of_squares = (values - values @ weights / n) ** 2 @ weights
    return math.sqrt(sum_of_squares * n / (n - 1)) if n > 1 else math.inf


def compute_criteria(
    log_density: Callable[[slice], ndarray],
    at_mean: ndarray,
    context: SamplerContext,
    *,
    checksum: int,
    weights: ndarray | None = None,
    row_indices: ndarray | None = None,
    moments: ndarray | None = None,
) -> Criteria:
    """From ``log_density(rows)``, of shape (draw, row). A fast path can supply the ``moments``."""
    block_size = max(CRITERIA_BLOCK_SIZE // (context.n_draws * context.n_chains), 8)
    blocks = split_range(len(at_mean), block_size)

    def compute_block_moments(rows: slice) -> ndarray:
        return moments_kernel.compute_row_moments(np.ascontiguousarray(log_density(rows)))

    def compute_totals() -> ndarray:
        counts = np.ones(len(at_mean)) if weights is None else weights
        return sum((log_density(rows) @ counts[rows] for rows in blocks), np.zeros(1))

    if moments is None:
        moments = np.hstack(list(context.map(compute_block_moments, blocks, "criteria")))
    return Criteria.from_moments(moments, at_mean, compute_totals, checksum, weights, row_indices)


def compute_partial_moments(
    log_densities: ndarray, weights: ndarray | None = None, mask: ndarray | None = None
) -> PartialMoments:
    """Reduce ``log_densities`` (draw, row) of a block of draws, for the rows in ``mask``."""
    moments = moments_kernel.compute_row_moments(np.ascontiguousarray(log_densities))
    weights = np.ones(log_densities.shape[1]) if weights is None else weights
    if mask is None:
        return moments, log_densities @ weights
    return moments[:, mask], log_densities @ (weights * mask)


def merge_criteria(
    partials: Iterable[PartialMoments],
    at_mean: ndarray,
    *,
    checksum: int,
    weights: ndarray | None = None,
    row_indices: ndarray | None = None,
    offset: float = 0.0,
) -> Criteria:
    """Merge blocks of draws, one at a time. ``offset`` is added to their log densities."""
    log_sum, mean, sum_of_squares = np.zeros((3, len(at_mean))) - [[np.inf], [0], [0]]
    totals, count = [], 0
    for (block_lppd, block_mean, block_variance), block_totals in partials:
        totals.append(block_totals)
        size, difference = len(block_totals), block_mean - mean
        count += size
        log_sum = np.logaddexp(log_sum, block_lppd + math.log(size))
        mean += difference * (size / count)
        sum_of_squares += block_variance * (size - 1) + difference**2 * (size - size**2 / count)
    lppd, variance = log_sum - math.log(count), sum_of_squares / (count - 1)
    moments = np.array([lppd + offset, mean + offset, variance])
    return Criteria.from_moments(
        moments, at_mean, lambda: np.concatenate(totals), checksum, weights, row_indices
    )


@serializable
@dataclass(frozen=True)
class Criteria:
    """Each observation's contribution to the criteria; a row of weight w counts w times."""

    lppd: ndarray  # the log of the posterior mean density
    mean: ndarray  # the posterior mean of the log density
    variance: ndarray  # and its variance
    at_mean: ndarray  # the log density at the posterior mean
    weights: ndarray | None
    checksum: int
    row_indices: ndarray | None  # into the checksummed data, if some rows are excluded
    p_dic: float

    @classmethod
    def from_moments(
        cls,
        moments: ndarray,
        at_mean: ndarray,
        compute_totals: Callable[[], ndarray],
        checksum: int,
        weights: ndarray | None = None,
        row_indices: ndarray | None = None,
    ) -> Criteria:
        """``compute_totals`` returns each draw's log-likelihood, and is rarely called."""
        lppd, mean, variance = moments
        differences = at_mean - mean
        p_dic = 2 * float(differences.sum() if weights is None else differences @ weights)
        if not p_dic >= 0:  # the posterior mean is a poor point estimate
            p_dic = 2 * float(np.var(compute_totals(), ddof=1))
        weights = None if weights is None else weights.copy()
        return cls(lppd, mean, variance, at_mean, weights, checksum, row_indices, p_dic)

    def sum_rows(self, values: ndarray) -> float:
        return float(values.sum() if self.weights is None else values @ self.weights)

    @property
    def n_observations(self) -> float:
        return float(len(self.lppd) if self.weights is None else self.weights.sum())

    @property
    def frequency_weights(self) -> ndarray:
        return np.ones(len(self.lppd)) if self.weights is None else self.weights

    @property
    def scored_indices(self) -> ndarray:
        """The indices, into the checksummed data, of the rows with a positive weight."""
        indices = np.arange(len(self.lppd)) if self.row_indices is None else self.row_indices
        return indices[self.frequency_weights > 0]

    def select_rows(self, selected: ndarray) -> Criteria:
        """The criteria of the rows with the ``selected`` indices, in ascending order."""
        indices = np.arange(len(self.lppd)) if self.row_indices is None else self.row_indices
        kept = np.intersect1d(indices, selected, assume_unique=True, return_indices=True)[1]
        pointwise = self.lppd, self.mean, self.variance, self.at_mean, self.frequency_weights
        lppd, mean, variance, at_mean, weights = (values[kept] for values in pointwise)
        subset = Criteria(
            lppd, mean, variance, at_mean, weights, self.checksum, indices[kept], self.p_dic
        )
        full_p_dic, p_dic = (2 * x.sum_rows(x.at_mean - x.mean) for x in (self, subset))
        # The variance form of the penalty is not a sum over rows, so it is kept as it is.
        return replace(subset, p_dic=p_dic) if full_p_dic >= 0 and p_dic >= 0 else subset

    @property
    def dic(self) -> float:
        return -2 * self.sum_rows(self.mean) + self.p_dic

    @property
    def bic(self) -> float:
        return -2 * self.sum_rows(self.at_mean) + math.log(self.n_observations) * self.p_dic

    @property
    def p_waic(self) -> float:
        return self.sum_rows(self.variance)

    @property
    def pointwise_waic(self) -> ndarray:
        return -2 * (self.lppd - self.variance)

    @property
    def waic(self) -> float:
        return self.sum_rows(self.pointwise_waic)

    @property
    def p_waic1(self) -> float:
        return 2 * self.sum_rows(self.lppd - self.mean)

    @property
    def waic1(self) -> float:
        return -2 * (self.sum_rows(self.lppd) - self.p_waic1)

    @property
    def waic_se(self) -> float:
        return compute_standard_error(self.pointwise_waic, self.frequency_weights)

    @property
    def n_unreliable(self) -> int:
        """The number of rows that are too influential for WAIC's approximation."""
        is_unreliable = self.variance > MAX_RELIABLE_VARIANCE
        return int(np.count_nonzero(is_unreliable & (self.frequency_weights > 0)))
