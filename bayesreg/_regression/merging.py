"""Merges equal rows into one of their total weight, which gives the same posterior."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import Criteria
from bayesreg._regression.data import RegressionData
from bayesreg._regression.model import RegressionModel

MIN_MERGED_ROWS = 20_000
SAMPLE_SIZE = 4096
MAX_DISTINCT_FRACTION = 0.5


def merge_equal_rows(model: RegressionModel) -> tuple[RegressionModel, ndarray | None]:
    """Also returns each row's index among the merged ones; None if merging would save little."""
    data, count = model.data, model.data.shape[0]
    if not isinstance(data, RegressionData) or not isinstance(data.X, ndarray):
        return model, None
    if count < MIN_MERGED_ROWS:
        return model, None
    columns = [*data.X.T, data.y, *data.response_statistics.reshape(count, -1).T]
    columns += [x for x in (data.trials, data.offset) if x is not None]
    columns += [group.codes for group in model.groups]
    # Among u equally frequent rows, a sample of m has about m^2 / (2 u) repeats.
    sample = np.random.default_rng(0).choice(count, SAMPLE_SIZE, replace=False)
    repeat_count = SAMPLE_SIZE - len(np.unique(_hash_rows([x[sample] for x in columns])))
    if repeat_count < SAMPLE_SIZE**2 / (4 * count):
        return model, None
    _, first, inverse = np.unique(_hash_rows(columns), return_index=True, return_inverse=True)
    # With fewer rows than columns, the default prior would be a ridge.
    if not data.shape[1] <= len(first) <= MAX_DISTINCT_FRACTION * count:
        return model, None
    order = first.argsort()  # by first occurrence, so that the draws don't depend on the hash
    first, inverse = first[order], order.argsort()[inverse]
    if not all(np.array_equal(x[first][inverse], x) for x in columns):  # a collision
        return model, None
    checksum = data.compute_checksum() if model.checksum is None else model.checksum
    merged = replace(data.take(first), weights=np.bincount(inverse, data.weights))
    groups = [group.take(first) for group in model.groups]
    return replace(model, data=merged, groups=groups, checksum=checksum), inverse


def _hash_rows(columns: list[ndarray]) -> ndarray:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= (column + 0.0).view(np.uint64)
        hashes ^= hashes >> 29
        hashes *= 0x9E3779B97F4A7C15
    return hashes


def expand_criteria(criteria: Criteria, inverse: ndarray, weights: ndarray | None) -> Criteria:
    """From the merged rows to the original ones, which have those ``weights``."""
    names = "lppd", "mean", "variance", "at_mean"
    pointwise = {name: getattr(criteria, name)[inverse] for name in names}
    return replace(criteria, weights=None if weights is None else weights.copy(), **pointwise)
