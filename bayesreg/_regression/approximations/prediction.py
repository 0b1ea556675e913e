"""Predictions from cubature nodes instead of draws, in rows where the posterior is concentrated."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._analysis.distribution import Distribution
from bayesreg._regression.approximations.cubature import MAX_ROW_ERROR, Cubature
from bayesreg._runtime.threads import single_threaded_blas, split_range, thread_map
lazy from bayesreg._regression.predictive import RegressionPredictive

BLOCK_ROW_COUNT = 4096
MAX_MEAN_SHIFT_SDS = 1.5  # by which a probe may move a row's mean
NEGLIGIBLE_SKEWNESS = 0.1  # of the draws; the rule's error grows with it, so more lowers that limit
MAX_VARIANCE_RATIO = 3.0  # by which it may change the row's squared scale

Nodes = tuple[Cubature, ndarray, ndarray]  # a rule, and eta and the log parameters at its nodes
# From a slice of rows: the indices within it at which the nodes are accurate, and their results.
NodeFunction = Callable[[slice, Nodes], tuple[ndarray, ndarray]]


def map_rows(
    predictive: RegressionPredictive, from_nodes: NodeFunction, from_draws: Callable[[Any], ndarray]
) -> ndarray:
    """Each row's result ``from_nodes`` where that is accurate, and otherwise ``from_draws``."""
    cubature, offset = _build_cubature(predictive), predictive.inputs.offset
    if cubature is None:
        return predictive.map_blocks(from_draws)
    out = np.empty((predictive.n_rows, *from_draws(slice(0, 1)).shape[1:]))

    def fill_block(rows: slice) -> None:
        designs = [_build_design(each.X[rows]) for each in predictive.predictors]
        nodes = cubature.compute_node_values(designs, None if offset is None else offset[rows])
        approximated, values = from_nodes(rows, (cubature, *nodes))
        if len(approximated):
            out[rows.start + approximated] = values
        exact = np.delete(np.arange(rows.start, rows.stop), approximated)
        for block in split_range(len(exact), predictive.rows_per_block):
            out[exact[block]] = from_draws(exact[block])

    blocks = split_range(predictive.n_rows, BLOCK_ROW_COUNT)
    with single_threaded_blas():
        list(thread_map(fill_block, blocks, predictive.n_threads))
    return out


def apply_to_nodes(
    predictive: RegressionPredictive,
    function: Callable[[ndarray, Distribution], ndarray],
    rows: slice,
    nodes: Nodes,
) -> tuple[ndarray, ndarray]:
    cubature, eta, log_parameters = nodes
    eta, count = eta.swapaxes(0, 1), len(cubature.weights)
    at_nodes = predictive.build_distribution(eta, rows, log_parameters)
    indices = np.flatnonzero(_is_concentrated(at_nodes, cubature.skewness))
    eta, log_parameters = eta[:, :count, indices], log_parameters[:count]
    components = predictive.build_distribution(eta, rows.start + indices, log_parameters)
    return indices, function(cubature.weights, components) if len(indices) else indices


def integrate_density(
    predictive: RegressionPredictive, y: ndarray, rows: slice, nodes: Nodes
) -> tuple[ndarray, ndarray]:
    cubature, eta, log_parameters = nodes
    values = predictive.evaluate_log_density(y, rows, eta, log_parameters)
    moments, errors = cubature.compute_moments(values)
    indices = np.flatnonzero(errors < MAX_ROW_ERROR)
    return indices, moments[0, indices]


def _build_cubature(predictive: RegressionPredictive) -> Cubature | None:
    counts = len(predictive.predictors), predictive.log_parameters.shape[1]
    if predictive.groups or not Cubature.is_useful(*counts, predictive.n_rows):
        return None
    columns = [draws for each in predictive.predictors for draws in (each.intercept, each.coef)]
    draws = np.column_stack([*columns, predictive.log_parameters])
    return Cubature.build_if_near_normal(draws, *counts)


def _build_design(X: Any) -> Any:
    ones = np.ones((X.shape[0], 1))
    return (sparse.hstack([ones, X], "csr") if sparse.issparse(X) else np.hstack([ones, X])).T


@np.errstate(invalid="ignore", over="ignore")
def _is_concentrated(components: Distribution, skewness: float) -> ndarray:
    """The rows whose distribution changes little from the centre to any node or probe."""
    means, variances = components.mean(), components.squared_scale()
    max_shift = MAX_MEAN_SHIFT_SDS * min(NEGLIGIBLE_SKEWNESS / skewness, 1)
    is_close = (means - means[0]) ** 2 <= max_shift**2 * variances[0]
    is_close &= variances <= MAX_VARIANCE_RATIO * variances[0]
    is_close &= variances * MAX_VARIANCE_RATIO >= variances[0]
    return is_close.all(axis=0).reshape(is_close.shape[1], -1).all(axis=1)
