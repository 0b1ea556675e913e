"""Finds variation that is too fine for a smooth's default basis, from neighbouring residuals.

The smooth then stays nearly straight, so its degrees of freedom don't show that the basis limits
it. This is the idea of mgcv's k-index (Wood, 2017, section 5.9).
"""

import math

import numpy as np
from numpy import ndarray
lazy from scipy.spatial import KDTree

from bayesreg._regression.data import RegressionData
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.terms.smooth import MAX_SATURATION
from bayesreg._regression.terms.smooth_basis import SmoothBasis

MIN_CORRELATION = 0.3
MIN_Z_SCORE = 5.0
MAX_SCORE_RATIO = 3.0  # to the mean absolute score, so that outliers don't dominate


def describe_limited_smooth(
    model: WorkingModel,
    draws: WorkingDraws,
    data: RegressionData,
    eta: ndarray,
    log_parameters: ndarray,
) -> str | None:
    """``eta`` (predictor, row) and ``log_parameters`` are posterior means, at ``data``."""
    scores = model.family.build_kernel().evaluate_pointwise(
        data.y, data.response_statistics, eta[None], log_parameters[None], True
    )[1][0]
    for smooth, values in zip(model.smooths, draws.smooths, strict=True):
        basis, saturation = smooth.basis, values.degrees_of_freedom / len(smooth.expansion)
        if not smooth.can_saturate or saturation > MAX_SATURATION:  # that has its own warning
            continue
        correlation, z_score = _correlate_neighbors(basis, data.X, scores[basis.predictor])
        if correlation > MIN_CORRELATION and z_score > MIN_Z_SCORE:
            return (
                f"The residuals of neighbouring rows of the smooth {basis.name!r} have a "
                f"correlation of {correlation:.2f}, so its basis may limit the fit. Give it a "
                "larger `n_basis`, or add a Spline with a `period`. If the noise is "
                "autocorrelated instead, the intervals are too narrow."
            )
    return None


def _correlate_neighbors(basis: SmoothBasis, X: ndarray, scores: ndarray) -> tuple[float, float]:
    """The correlation of the scores of nearest neighbours within a curve, and its z-score."""
    values = X[:, basis.columns] if basis.period is None else X[:, basis.columns] % basis.period
    positions = [
        np.interp(x, knots, np.linspace(0, 1, len(knots)))
        for x, knots in zip(values.T, basis.knots, strict=True)
    ]
    multipliers = basis.compute_multipliers(X)
    points = np.column_stack([*positions, 2 * multipliers.argmax(axis=1)])
    points, rows = np.unique(points, axis=0, return_index=True)  # no basis separates tied rows
    if len(rows) < MIN_Z_SCORE**2:
        return 0.0, 0.0
    scores = (scores * multipliers.sum(axis=1))[rows]
    limit = MAX_SCORE_RATIO * np.abs(scores).mean()
    scores = scores.clip(-limit, limit)
    scores -= scores.mean()
    neighbors, indices = KDTree(points).query(points, [2])[1][:, 0], np.arange(len(rows))
    is_new_pair = (neighbors[neighbors] != indices) | (indices < neighbors)
    first, second = scores[is_new_pair], scores[neighbors[is_new_pair]]
    total, products = first @ second, first * second
    return (
        total / (math.sqrt((first @ first) * (second @ second)) or 1),
        total / (math.sqrt(products @ products) or 1),
    )
