"""Scoring predictions, with outcomes that are read as in ``fit`` and may be missing."""

from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.metrics import r2_score

from bayesreg._analysis.predictive import Predictive
from bayesreg._inputs.vectors import read_weights
lazy from bayesreg._base.estimator import BayesianEstimator


def compute_observed_r2(Y: ndarray, predictive: Predictive, sample_weight: Any) -> float:
    """The mean over the outcomes (row, outcome) of R² in the rows where each is observed."""
    weights = read_weights(sample_weight, predictive.n_rows, predictive.index)
    means, scores = predictive.mean().reshape(Y.shape), []
    for y, mean in zip(Y.T, means.T, strict=True):
        if (rows := ~np.isnan(y)).any():
            row_weights = None if weights is None else weights[rows]
            scores.append(r2_score(y[rows], mean[rows], sample_weight=row_weights))
    if not scores:
        raise ValueError("`y` has no observed value: it is NaN in every row. Score other rows.")
    return float(np.mean(scores))


def score(self: BayesianEstimator, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    """Return the coefficient of determination of ``predict``.

    $parameters_X
    y : array-like of shape (n_samples,)
        Their outcomes. Where the model allows NaN in them, those rows are skipped.
    $sample_weight

    $returns_r2
    """
    predictive, outcome = self._read_observations(X, y, {})
    return compute_observed_r2(outcome[:, None], predictive, sample_weight)
