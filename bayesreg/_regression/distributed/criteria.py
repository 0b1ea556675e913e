"""The criteria of a fit on a cluster: exact totals, in a size that doesn't grow with the rows."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import MAX_RELIABLE_VARIANCE, Criteria
from bayesreg._inference.context import SamplerContext
from bayesreg._inputs.partitions import find_disk_shuffles
from bayesreg._regression.criteria import compute_regression_criteria
from bayesreg._regression.data import Chunks, RegressionData, sum_elementwise
from bayesreg._regression.distributed.chunks import ClusterChunks
from bayesreg._regression.family import Family
from bayesreg._regression.likelihood import Likelihood

MAX_POINTWISE_ROWS = 2**16  # rows up to which pointwise values are kept, as in a local fit
BIN_COUNT = 2**13


@dataclass(frozen=True)
class SketchedCriteria(Criteria):
    """Its entries are bins, with the rows' exact total and, to about 1%, their standard error.

    Each row goes into a bin with a sign determined by its index (a count sketch; Charikar, Chen
    and Farach-Colton, 2002). That is linear, so differences between two models stay paired.
    """

    n_rows: int
    size: float
    unreliable: int

    @property
    def n_observations(self) -> float:
        return self.size

    @property
    def n_unreliable(self) -> int:
        return self.unreliable

    def select_rows(self, selected: ndarray) -> Criteria:
        return self


def compute_cluster_criteria(likelihood: Likelihood, draws: ndarray, checksum: int) -> Criteria:
    """As ``compute_regression_criteria``, which each worker runs on its own rows."""
    chunks, n = likelihood.chunks, likelihood.row_count
    assert isinstance(chunks, ClusterChunks)
    if find_disk_shuffles(chunks.source.tasks[0]):
        # Each pass has its own row order, so `compare` must not pair these rows with another fit's.
        checksum = uuid.uuid4().int >> 65
    compute_totals = partial(likelihood.compute_log_densities, draws)
    arguments = likelihood.family, draws, n
    if n <= MAX_POINTWISE_ROWS:
        table = chunks.reduce(np.hstack, _compute_pointwise, *arguments)
        weights = table[4] if chunks.source.is_weighted else None
        return Criteria.from_moments(table[:3], table[3], compute_totals, checksum, weights)
    sums, bins, unreliable = chunks.reduce(sum_elementwise, _build_sketch, *arguments)
    bins = bins[:4] - sums[:4, None] / sums[4] * bins[4]  # as if the rows had been centred
    bins += (sums[:4] - bins.sum(axis=1))[:, None] / BIN_COUNT
    # Bins can't be paired with a local fit's rows, so their checksum must not match its.
    binned = Criteria.from_moments(bins[:3], bins[3], compute_totals, ~checksum)
    return SketchedCriteria(**vars(binned), n_rows=n, size=float(sums[4]), unreliable=unreliable)


def _compute_pointwise(
    items: Iterator[RegressionData], first_row: int, family: Family, draws: ndarray, n_rows: int
) -> ndarray:
    """Each row's lppd, mean, variance, log density at the posterior mean, and weight."""
    chunks = Chunks(items, SamplerContext(random_state=0))
    weights = np.concatenate([data.weights for data in chunks.items])
    criteria = compute_regression_criteria(Likelihood(family, chunks, n_rows), draws, 0, weights)
    return np.array([criteria.lppd, criteria.mean, criteria.variance, criteria.at_mean, weights])


def _build_sketch(
    items: Iterator[RegressionData], first_row: int, family: Family, draws: ndarray, n_rows: int
) -> tuple[ndarray, ndarray, int]:
    table = _compute_pointwise(items, first_row, family, draws, n_rows)
    weights, table[4] = table[4].copy(), 1
    rng = np.random.PCG64(0).advance(first_row)  # the same signs however the rows are split
    signs = np.where(rng.random_raw(len(weights)) & 1, 1.0, -1.0)
    indices, signed = (first_row + np.arange(len(weights))) % BIN_COUNT, signs * np.sqrt(weights)
    bins = np.array([np.bincount(indices, signed * values, BIN_COUNT) for values in table])
    return table @ weights, bins, int(np.count_nonzero(table[2] > MAX_RELIABLE_VARIANCE))
